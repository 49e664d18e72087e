//! A table's delivery loop: wait, read a batch, deliver it, release the journal.

mod reading;
mod round;
mod way;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use weir_upstream::TableInfo;

use self::reading::{Ahead, Reading, census};
use self::way::Way;
use crate::budget::Share;
use crate::context::Context;
use crate::fault::Fault;
use crate::pace::{batch_delay, retry_pause};
use crate::table::{Progress, Signals};
use crate::unkeyed::Unkeyed;
use crate::views::ViewWatch;
use crate::{Fatal, Table, Trouble};

pub struct Worker {
    context: Arc<Context>,
    signals: Arc<Signals>,
    progress: watch::Sender<Progress>,
    way: Way,
    /// Present for a keyed table too, whose outbox may hold blocks from before it had a key.
    unkeyed: Unkeyed,
    views: ViewWatch,
    reading: Reading,
    ahead: Ahead,
    share: Share,
    /// When the journal was last read to its end. `None` while there is a backlog.
    caught_up: Option<Instant>,
    /// The parts of the fullest partition and the replication queue, and when they were counted.
    strain: (u64, u64),
    parts_counted: Option<Instant>,
    table: Option<Arc<TableInfo>>,
    /// Rounds in a row that left rows waiting.
    failures: u32,
    /// Whether the last round settled anything.
    moved: bool,
}

impl Worker {
    pub(crate) fn new(
        table: &Table,
        progress: watch::Sender<Progress>,
        (unkeyed, views): (Unkeyed, ViewWatch),
        share: Share,
    ) -> Self {
        let next = table.context.journal.released();
        Self {
            context: table.context.clone(),
            signals: table.signals.clone(),
            progress,
            way: Way::default(),
            unkeyed,
            views,
            reading: Reading { next, ..Reading::default() },
            ahead: Ahead::default(),
            share,
            caught_up: (next == table.end()).then(Instant::now),
            strain: (0, 0),
            parts_counted: None,
            table: None,
            failures: 0,
            moved: false,
        }
    }

    /// Runs until [`Table::stop`]. It may be dropped at any point, which is the same as a crash.
    pub async fn run(mut self) -> Result<(), Fatal> {
        let recovered = self.recover().await;
        self.publish(recovered)?;
        let mut counting = JoinSet::new();
        counting.spawn(census(self.context.clone()));
        let signals = self.signals.clone();
        let mut stopping = signals.stopping.subscribe();
        loop {
            self.share.end(self.kept_bytes());
            tokio::select! {
                biased;
                _ = stopping.wait_for(|stopping| *stopping) => break,
                () = self.await_start() => {}
            }
            let _round = signals.round.lock().await;
            if !*signals.paused.borrow() {
                let outcome = self.round().await;
                self.context.note_strays(false);
                let released = self.release().await;
                self.publish(released.and(outcome))?;
            }
        }
        self.context.journal.close().await;
        self.unkeyed.outbox.close().await;
        self.unkeyed.ledger.close().await;
        Ok(())
    }

    async fn recover(&mut self) -> Result<(), Fault> {
        self.unkeyed.outbox.recover().await?;
        if let Some(sealed) = &self.unkeyed.outbox.sealed {
            if sealed.journal_id == self.context.journal.id() {
                self.reading.next = self.reading.next.max(sealed.through);
            }
            self.context.books().carry(sealed.rows(), sealed.reach.clone(), self.reading.next);
        }
        self.unkeyed.ledger.recover().await
    }

    /// A round needs a reason, no pause, and memory.
    async fn await_start(&mut self) {
        self.await_round().await;
        let _ = self.signals.paused.subscribe().wait_for(|paused| !*paused).await;
        let unread = usize::try_from(self.context.journal.pending_bytes()).unwrap_or(usize::MAX);
        let wanted = unread.saturating_mul(2).min(self.context.policy().max_bytes);
        self.share.begin(wanted.max(self.kept_bytes())).await;
    }

    fn kept_bytes(&self) -> usize {
        let sealed = self.unkeyed.outbox.sealed.as_ref().map_or(0, |sealed| sealed.byte_size());
        self.reading.batch.byte_size() + sealed + self.ahead.bytes
    }

    async fn await_round(&self) {
        let mut end = self.context.journal.end();
        let retrying = self.failures > 0 || self.has_leftovers();
        let mut since = self.caught_up;
        if !retrying && *end.borrow() <= self.reading.next {
            let _ = end.wait_for(|end| *end > self.reading.next).await;
            since = Some(Instant::now());
        }
        let retry_due = Instant::now() + retry_pause(self.failures);
        // Where some rows wait and others flow, the table keeps its usual pace.
        let paced = !retrying || (self.moved && *end.borrow() > self.reading.next);
        let due = || match since {
            _ if !paced => retry_due,
            Some(since) => since + self.delay(),
            None => Instant::now(),
        };
        if retrying && !self.moved {
            // However many callers are waiting, a failing server is not hammered.
            sleep(retry_pause(0)).await;
        }
        while retrying || !self.is_urgent() {
            tokio::select! {
                biased;
                () = sleep_until(due()) => return,
                () = self.signals.wake.notified() => if retrying { return },
            }
        }
    }

    fn delay(&self) -> Duration {
        batch_delay(self.context.policy().max_delay, self.strain.0, self.strain.1)
    }

    fn has_leftovers(&self) -> bool {
        !self.reading.batch.rows.is_empty() || self.unkeyed.outbox.sealed.is_some()
    }

    fn is_urgent(&self) -> bool {
        self.signals.urgent.load(Ordering::Relaxed) > self.reading.next
            || self.signals.fullness.is_full()
    }

    fn publish(&mut self, outcome: Result<(), Fault>) -> Result<(), Fatal> {
        let trouble = match outcome {
            Ok(()) => None,
            Err(Fault::Trouble(trouble)) => Some(trouble),
            Err(Fault::Fatal(fatal)) => {
                return Err(Fatal(format!("{}: {fatal}", self.context.name())));
            }
        };
        self.failures = if trouble.is_some() { self.failures.saturating_add(1) } else { 0 };
        self.log(trouble.as_ref());
        let (mut read, mut done) = (self.reading.next, self.context.journal.released());
        if let Some(sealed) = &self.unkeyed.outbox.sealed {
            // A later record with no row in a parcel may be a repeat of one that has.
            read =
                sealed.parcels.iter().flat_map(|parcel| &parcel.seqs).fold(read, |a, b| a.min(*b));
            done = self.progress.borrow().done;
        } else {
            self.context.books().release(done);
        }
        let (open, table) = (self.reading.batch.seqs(), self.table.clone());
        self.progress.send_replace(Progress { read, open, done, recovered: true, trouble, table });
        Ok(())
    }

    fn log(&self, trouble: Option<&Trouble>) {
        let table = self.context.name();
        self.context.metrics.failures.inc_by(trouble.is_some().into());
        match trouble {
            _ if self.progress.borrow().trouble.as_ref() == trouble => {}
            Some(Trouble { message, held: true, .. }) => {
                tracing::error!(%table, "rows are held: {message}")
            }
            Some(Trouble { message, .. }) => tracing::warn!(%table, "rows wait: {message}"),
            None => tracing::info!(%table, "rows flow again"),
        }
    }
}
