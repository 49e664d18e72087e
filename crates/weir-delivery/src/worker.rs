//! A table's delivery loop: wait, read a batch, deliver it, release the journal.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use weir_journal::Seq;
use weir_upstream::{Error, Pinned, TableInfo};

use crate::batch::Batch;
use crate::conform::conform;
use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::keyed::Keyed;
use crate::pace::{batch_delay, retry_pause};
use crate::table::{Progress, Signals};
use crate::unkeyed::Unkeyed;
use crate::views::ViewWatch;
use crate::{Entry, Fatal, Table, Trouble};

const READ_BYTES: usize = 1 << 20;
const PARTS_INTERVAL: Duration = Duration::from_secs(2);

pub struct Worker {
    context: Arc<Context>,
    signals: Arc<Signals>,
    progress: watch::Sender<Progress>,
    keyed: Option<Keyed>,
    /// Present for a keyed table too, whose outbox may hold blocks from before it had a key.
    unkeyed: Unkeyed,
    views: ViewWatch,
    batch: Batch,
    /// The first record that has not been read.
    read: Seq,
    /// When the journal was last read to its end. `None` while there is a backlog.
    caught_up: Option<Instant>,
    delay: Duration,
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
        keyed: Option<Keyed>,
        unkeyed: Unkeyed,
        views: ViewWatch,
    ) -> Self {
        let read = table.context.journal.released();
        Self {
            context: table.context.clone(),
            signals: table.signals.clone(),
            progress,
            keyed,
            unkeyed,
            views,
            batch: Batch::default(),
            read,
            caught_up: (read == table.end()).then(Instant::now),
            delay: table.context.policy.max_delay,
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
        let mut stopping = self.signals.stopping.subscribe();
        loop {
            tokio::select! {
                biased;
                _ = stopping.wait_for(|stopping| *stopping) => break,
                () = self.await_round() => {}
            }
            let outcome = self.round().await;
            let released = self.release().await;
            self.publish(released.and(outcome))?;
        }
        self.context.journal.close().await;
        self.unkeyed.outbox.close().await;
        self.unkeyed.ledger.close().await;
        Ok(())
    }

    async fn recover(&mut self) -> Result<(), Fault> {
        self.unkeyed.outbox.recover().await?;
        if let Some(sealed) = &self.unkeyed.outbox.sealed
            && sealed.journal_id == self.context.journal.id()
        {
            self.read = self.read.max(sealed.through);
        }
        self.unkeyed.ledger.recover().await
    }

    async fn await_round(&self) {
        let mut end = self.context.journal.end();
        let retrying = self.failures > 0 || self.has_leftovers();
        let mut since = self.caught_up;
        if !retrying && *end.borrow() <= self.read {
            let _ = end.wait_for(|end| *end > self.read).await;
            since = Some(Instant::now());
        }
        let batch_due = since.map_or_else(Instant::now, |since| since + self.delay);
        let retry_due = Instant::now() + retry_pause(self.failures);
        let due = match (retrying, self.moved) {
            (false, _) => batch_due,
            // Some rows wait and others flow, so the table keeps its usual pace.
            (true, true) if *end.borrow() > self.read => batch_due,
            (true, _) => retry_due,
        };
        if retrying && !self.moved {
            // However many callers are waiting, a failing server is not hammered.
            sleep(retry_pause(0)).await;
        }
        while retrying || !self.is_urgent() {
            tokio::select! {
                biased;
                () = sleep_until(due) => return,
                () = self.signals.wake.notified() => if retrying { return },
            }
        }
    }

    fn has_leftovers(&self) -> bool {
        !self.batch.rows.is_empty() || self.unkeyed.outbox.sealed.is_some()
    }

    fn is_urgent(&self) -> bool {
        self.signals.urgent.load(Ordering::Relaxed) > self.read
            || self.signals.rows.load(Ordering::Relaxed) >= self.context.policy.max_rows
    }

    /// The journal is read only once a replica has answered, so a backlog stays on disk.
    async fn round(&mut self) -> Result<(), Fault> {
        self.moved = false;
        let context = self.context.clone();
        let mut pinned = context.replicas.pinned().await?;
        self.table = Some(pinned.table.clone());
        if !pinned.table.is_merge_tree() {
            return Err(Fault::held("the table is no longer of the MergeTree family"));
        }
        self.adjust_delay(&mut pinned).await?;
        if self.unkeyed.outbox.sealed.is_some() {
            self.unkeyed.drain(&context, &mut pinned, &mut self.views).await?;
        }
        self.read_batch().await?;
        if self.batch.rows.is_empty() {
            return Ok(());
        }
        self.batch.shapes.iter_mut().try_for_each(|shape| conform(shape, &pinned.table))?;
        let Some(keyed) = &mut self.keyed else {
            let bounds = (self.read, self.signals.changed_ms.load(Ordering::Relaxed));
            self.unkeyed.seal(&context, &mut pinned, &mut self.batch, bounds).await?;
            return self.unkeyed.drain(&context, &mut pinned, &mut self.views).await;
        };
        keyed.deliver(&context, &mut pinned, &mut self.batch, &mut self.views).await
    }

    async fn adjust_delay(&mut self, pinned: &mut Pinned) -> Result<(), Fault> {
        if self.parts_counted.is_some_and(|when| when.elapsed() < PARTS_INTERVAL) {
            return Ok(());
        }
        self.parts_counted = Some(Instant::now());
        let parts = match pinned.session.parts(self.context.name()).await {
            // Without the grant on system.parts, the pace stays as configured.
            Err(Error::Refused(_)) => pinned.session.ping().await.map(|()| 0)?,
            parts => parts?,
        };
        let queue = pinned.status.as_ref().map_or(0, |status| status.queue);
        self.delay = batch_delay(self.context.policy.max_delay, parts, queue);
        Ok(())
    }

    /// Adds up to one batch of records, unless the rows that wait already fill one.
    async fn read_batch(&mut self) -> Result<(), Fault> {
        let Context { journal, policy, .. } = &*self.context;
        let (rows, bytes) = (self.batch.rows.len(), self.batch.byte_size());
        // Repeats wait for the batches of other instances. If waiting batches grew, two of them
        // could come to wait for each other.
        let closed = self.keyed.is_none() && rows > 0;
        if closed || rows >= policy.max_rows || bytes >= policy.max_bytes {
            return Ok(());
        }
        self.signals.rows.store(0, Ordering::Relaxed);
        let (end, cut) = (*journal.end().borrow(), Instant::now());
        self.caught_up = None;
        while self.read < end {
            let records = journal.read(self.read, READ_BYTES).await?;
            if self.batch.byte_size() - bytes >= policy.max_bytes {
                return Ok(());
            }
            let full = blocking(|| {
                for record in records {
                    let entry = Entry::decode(&record.payload).map_err(|error| {
                        Fault::fatal(format!("journal record {}: {error}", record.seq))
                    })?;
                    let taken = self.batch.rows.len() - rows;
                    if taken > 0 && taken + entry.rows.count() > policy.max_rows {
                        return Ok(true);
                    }
                    self.batch.push(record.seq, entry);
                    self.read = record.seq + 1;
                }
                Ok::<_, Fault>(false)
            })?;
            if full {
                return Ok(());
            }
        }
        self.caught_up = Some(cut);
        Ok(())
    }

    /// Releases the records before the first that has a row waiting. After a crash the later ones
    /// come back, and their rows are found in the table.
    async fn release(&mut self) -> Result<(), Fault> {
        let rows = self.batch.rows.len();
        blocking(|| self.batch.drop_settled());
        self.moved = self.batch.rows.len() < rows;
        let first_open = self.batch.rows.first().map_or(self.read, |row| row.seq);
        if first_open > self.context.journal.released() {
            self.context.journal.release(first_open).await?;
        }
        Ok(())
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
        let (mut read, mut done) = (self.read, self.context.journal.released());
        if let Some(sealed) = &self.unkeyed.outbox.sealed {
            // A later record with no row in a parcel may be a repeat of one that has.
            read =
                sealed.parcels.iter().flat_map(|parcel| &parcel.seqs).fold(read, |a, b| a.min(*b));
            done = self.progress.borrow().done;
        }
        let (open, table) = (self.batch.seqs(), self.table.clone());
        self.progress.send_replace(Progress { read, open, done, trouble, table });
        Ok(())
    }

    fn log(&self, trouble: Option<&Trouble>) {
        let table = self.context.name();
        self.context.metrics.failures.inc_by(trouble.is_some().into());
        match trouble {
            _ if self.progress.borrow().trouble.as_ref() == trouble => {}
            Some(Trouble { message, held: true }) => {
                tracing::error!(%table, "rows are held: {message}")
            }
            Some(Trouble { message, .. }) => tracing::warn!(%table, "rows wait: {message}"),
            None => tracing::info!(%table, "rows flow again"),
        }
    }
}
