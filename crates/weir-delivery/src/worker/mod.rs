//! A table's delivery loop: wait, read a batch, deliver it, release the journal.

mod group_commit;
mod holding;
mod mending;
mod mode;
mod reading;
mod reports;
mod retracting;
mod round;
mod schedule;
mod upserting;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use weir_journal::Seq;
use weir_upstream::TableInfo;
use weir_wire::Code;

use self::group_commit::GroupCommit;
use self::mode::ActiveMode;
use self::reading::{Ahead, Reading, count_backlog};
use self::schedule::Schedule;
use crate::budget::Share;
use crate::context::{Context, blocking};
use crate::fault::{Cause, DeliveryError, Fatal, Fault};
use crate::held::{FOREIGN, Held};
use crate::pace::{batch_delay, retry_pause};
use crate::table::{Progress, Signals, Table};
use crate::unkeyed::Unkeyed;
use crate::views::ViewWatch;

/// How often held rows are looked at when nothing else starts a round.
const HELD_INTERVAL: Duration = Duration::from_secs(1);
/// A read stops waiting for a row once the replicas have kept it waiting for this long.
const READ_PATIENCE: Duration = Duration::from_secs(2);

pub struct Worker {
    context: Arc<Context>,
    signals: Arc<Signals>,
    progress: watch::Sender<Progress>,
    mode: ActiveMode,
    /// Present for a keyed table too, whose outbox may hold blocks from before it had a key.
    unkeyed: Unkeyed,
    views: ViewWatch,
    schedule: Schedule,
    group_commit: GroupCommit,
    held: Held,
    reading: Reading,
    ahead: Ahead,
    share: Share,
    /// When the journal was last read to its end. `None` while there is a backlog.
    caught_up: Option<Instant>,
    /// The parts of the fullest partition and the replication queue, and when they were counted.
    load: (u64, u64),
    parts_counted: Option<Instant>,
    table: Option<Arc<TableInfo>>,
    /// Rounds in a row that left rows waiting.
    failures: u32,
    /// Whether the last round settled anything.
    moved: bool,
    /// Whether an heir could deliver rows again that the last round has settled.
    is_copy_behind: bool,
    /// When an INSERT last ended without its quorum.
    quorum_missed: Option<Instant>,
    /// For each record that has outlasted a round, since when.
    waiting_since: BTreeMap<Seq, Instant>,
}

impl Worker {
    pub(crate) fn new(
        table: &Table,
        progress: watch::Sender<Progress>,
        unkeyed: Unkeyed,
        views: ViewWatch,
        held: Held,
        share: Share,
    ) -> Self {
        let next = table.context.journal.released();
        Self {
            context: table.context.clone(),
            signals: table.signals.clone(),
            progress,
            mode: ActiveMode::default(),
            unkeyed,
            views,
            schedule: Schedule::default(),
            group_commit: GroupCommit::default(),
            held,
            reading: Reading { next, ..Reading::default() },
            ahead: Ahead::default(),
            share,
            caught_up: (next == table.end()).then(Instant::now),
            load: (0, 0),
            parts_counted: None,
            table: None,
            failures: 0,
            moved: false,
            is_copy_behind: false,
            quorum_missed: None,
            waiting_since: BTreeMap::new(),
        }
    }

    /// Runs until [`Table::stop`]. It may be dropped at any point, which is the same as a crash.
    pub async fn run(mut self) -> Result<(), Fatal> {
        let recovered = self.recover().await;
        self.publish(recovered)?;
        let mut tasks = JoinSet::new();
        tasks.spawn(count_backlog(self.context.clone()));
        if self.context.copier.is_some() {
            tasks.spawn(keep_copy(self.context.clone(), self.signals.clone()));
        }
        let signals = self.signals.clone();
        let mut stopping = signals.stopping.subscribe();
        loop {
            self.share.end(self.kept_bytes());
            tokio::select! {
                biased;
                _ = stopping.wait_for(|stopping| *stopping) => break,
                () = self.await_start() => {}
            }
            let permitted = self.ask_peers().await;
            let _round = signals.round.lock().await;
            if !*signals.paused.borrow() {
                self.run_round(permitted).await?;
            }
        }
        tasks.shutdown().await;
        self.context.journal.close().await;
        self.unkeyed.outbox.close().await;
        self.unkeyed.token_cache.close().await;
        Ok(())
    }

    async fn ask_peers(&self) -> Result<(), Fault> {
        let Some(peers) = &self.context.peers else { return Ok(()) };
        peers
            .permit(self.context.name(), &self.context.policy())
            .await
            .map_err(Fault::DeliveryError)
    }

    async fn run_round(&mut self, permitted: Result<(), Fault>) -> Result<(), Fatal> {
        let started = Instant::now();
        self.moved = false;
        let outcome = if permitted.is_ok() { self.round().await } else { permitted };
        self.context.note_unanswered_inserts(false);
        let released = self.release().await;
        let copied = self.context.checkpoint().await;
        self.is_copy_behind = copied.is_err();
        self.group_commit.note_round(started, self.signals.awaited_records.load(Ordering::Relaxed));
        self.publish(released.and(outcome).and(copied))
    }

    async fn recover(&mut self) -> Result<(), Fault> {
        self.unkeyed.outbox.recover().await?;
        let sealed = self.unkeyed.outbox.sealed.as_ref();
        let batch = Some(&mut self.reading.batch).filter(|_| sealed.is_none());
        let waiting = blocking(|| self.held.recover(&self.context, batch)).map_err(Fault::fatal)?;
        let own = sealed.filter(|sealed| sealed.journal_id == self.context.journal.id());
        self.reading.next = self.reading.next.max(waiting).max(own.map_or(0, |file| file.through));
        let (rows, backlog_start) =
            sealed.map(|batch| (batch.rows(), batch.backlog_start.clone())).unwrap_or_default();
        self.context.accounting().carry(rows, backlog_start, self.reading.next);
        self.unkeyed.token_cache.recover().await
    }

    /// Waits until rows are due, the table is not paused, and memory is free for a batch.
    async fn await_start(&mut self) {
        let (round, reports) = (self.await_round(), self.await_reports());
        tokio::select! {
            biased;
            () = round => {}
            () = reports => {}
        }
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
        // Changes of stored rows wait for the next pass, and new rows keep their pace.
        let awaits_pass = self.has_changes() && !self.schedule.is_crowded;
        let retrying = self.failures > 0 || (self.has_leftovers() && !awaits_pass);
        let mut since = self.caught_up;
        if !retrying && *end.borrow() <= self.reading.next {
            let has_held = !self.held.holds.is_empty();
            tokio::select! {
                biased;
                _ = end.wait_for(|end| *end > self.reading.next) => {}
                () = sleep(HELD_INTERVAL), if has_held => return,
            }
            since = Some(Instant::now());
        }
        let retry_due = Instant::now() + retry_pause(self.failures);
        // Where some rows wait and others flow, the table keeps its usual pace.
        let paced = !retrying || (self.moved && *end.borrow() > self.reading.next);
        let due = || match since {
            _ if !paced => retry_due,
            Some(_) if self.signals.awaited.load(Ordering::Relaxed) > self.reading.next => {
                let unread = end.borrow().saturating_sub(self.reading.next);
                self.group_commit.due(unread, self.load)
            }
            Some(since) => since + self.delay(),
            None => Instant::now(),
        };
        if retrying && !self.moved {
            // Pause even if a flush is waiting, so that a failing server is not asked in a tight
            // loop.
            sleep(retry_pause(self.failures.saturating_sub(1).min(2))).await;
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
        batch_delay(self.context.policy().max_delay, self.load.0, self.load.1)
    }

    fn has_leftovers(&self) -> bool {
        !self.reading.batch.rows.is_empty()
            || self.unkeyed.outbox.sealed.is_some()
            || self.context.journal.released() < self.reading.next
            || !self.held.is_clear()
    }

    fn first_in_batch(&self) -> Seq {
        self.reading.batch.rows.first().map_or(self.reading.next, |row| position(row.seq))
    }

    /// A restart could bring back rows of this record and of any later one.
    fn first_undelivered(&self) -> Seq {
        if self.is_copy_behind || self.held.is_stale() || self.unkeyed.outbox.sealed.is_some() {
            return self.progress.borrow().done;
        }
        let first = self.first_in_batch().min(self.context.journal.released());
        self.held.seqs().map(position).fold(first, Seq::min)
    }

    fn is_urgent(&self) -> bool {
        self.signals.urgent.load(Ordering::Relaxed) > self.reading.next
            || self.signals.fullness.is_full()
    }

    fn publish(&mut self, outcome: Result<(), Fault>) -> Result<(), Fatal> {
        let delivery_error = match outcome {
            Ok(()) => None,
            Err(Fault::DeliveryError(delivery_error)) => Some(delivery_error),
            Err(Fault::Fatal(fatal)) => {
                return Err(Fatal(format!("{}: {fatal}", self.context.name())));
            }
        };
        self.failures = if delivery_error.is_some() { self.failures.saturating_add(1) } else { 0 };
        self.context.metrics.failures.inc_by(delivery_error.is_some().into());
        if delivery_error
            .as_ref()
            .is_some_and(|why| why.cause == Cause::Refused(Code::UNKNOWN_STATUS_OF_INSERT))
        {
            self.quorum_missed = Some(Instant::now());
        }
        let (mut read, done) = (self.reading.next, self.first_undelivered());
        let mut flowing = self.first_flowing(delivery_error.as_ref());
        if let Some(sealed) = &self.unkeyed.outbox.sealed {
            // A later record with no row in a sealed block may be a repeat of one that has.
            read = sealed
                .sealed_blocks
                .iter()
                .flat_map(|sealed_block| &sealed_block.seqs)
                .fold(read, |a, b| a.min(*b));
            flowing = done;
        } else {
            self.context.accounting().release(done);
        }
        let mut open: Vec<_> =
            self.reading.batch.origins.keys().copied().chain(self.held.seqs()).collect();
        open.sort_unstable();
        open.extend(self.unkeyed.open_repeats(&open));
        open.sort_unstable();
        let is_blocked = delivery_error.as_ref().is_some_and(|why| why.held);
        let delivery_error = delivery_error.or_else(|| self.held_error());
        self.log(delivery_error.as_ref());
        let (table, attempted) = (self.table.clone(), self.first_in_batch());
        let attempted = if self.unkeyed.outbox.sealed.is_some() { done } else { attempted };
        let views = self.view_status();
        let views_mended = self.schedule.requests_done.max(self.progress.borrow().views_mended);
        self.progress.send_replace(Progress {
            read,
            open,
            done,
            attempted,
            flowing,
            is_blocked,
            recovered: true,
            delivery_error,
            table,
            views,
            views_mended,
        });
        Ok(())
    }

    /// The first record that a read should still wait for.
    fn first_flowing(&mut self, delivery_error: Option<&DeliveryError>) -> Seq {
        let origins = &self.reading.batch.origins;
        self.waiting_since.retain(|seq, _| origins.contains_key(seq));
        let awaits_replicas = delivery_error
            .is_some_and(|why| matches!(why.cause, Cause::Replicas | Cause::StrayPart));
        let mut first = self.reading.next;
        for seq in origins.keys() {
            let waited = self.waiting_since.entry(*seq).or_insert_with(Instant::now).elapsed();
            if !awaits_replicas || waited < READ_PATIENCE {
                first = first.min(position(*seq));
            }
        }
        first
    }

    fn held_error(&self) -> Option<DeliveryError> {
        let hold = self.held.holds.first()?;
        let (held, message) = (hold.stray_part.is_empty(), hold.reason.clone());
        Some(DeliveryError {
            message,
            held,
            cause: if held { Cause::Other } else { Cause::StrayPart },
        })
    }

    fn log(&self, delivery_error: Option<&DeliveryError>) {
        let table = self.context.name();
        match delivery_error {
            _ if self.progress.borrow().delivery_error.as_ref() == delivery_error => {}
            Some(DeliveryError { message, held: true, .. }) => {
                tracing::error!(%table, "rows are held: {message}")
            }
            Some(DeliveryError { message, .. }) => tracing::warn!(%table, "rows wait: {message}"),
            None => tracing::info!(%table, "rows flow again"),
        }
    }
}

async fn keep_copy(context: Arc<Context>, signals: Arc<Signals>) {
    if let Some(copier) = &context.copier {
        copier.run(&signals.round).await;
    }
}

/// A record of another journal came before all of this one's.
fn position(seq: Seq) -> Seq {
    if seq >= FOREIGN { 0 } else { seq }
}
