//! A table as the front ends see it: append rows, and wait for them to be settled.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout_at};
use weir_columns::Block;
use weir_journal::{AppendError, Durable, Seq};
use weir_upstream::{Error, Server, TableInfo, TableName};
use weir_wire::Exception;

use crate::accounting::Summary;
use crate::batch::overhead;
use crate::context::Context;
use crate::copy::{Admission, Copier};
use crate::entry::Entry;
use crate::fault::{DeliveryError, Fatal};
use crate::fullness::Fullness;
use crate::held::FOREIGN;
use crate::shards::Rerouted;
use crate::view_status::ViewStatus;

/// A full disk, unlike a full quota, gives no sign when it has room again.
const FULL_DISK_PAUSE: Duration = Duration::from_millis(200);
/// What Redis gets for a record that has waited for room until the end of its patience.
const CONFIRM_TIME_MIN: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum AcceptError {
    /// Nothing was stored, and the client may try again.
    #[error("the journal is full")]
    Full,
    /// Nothing was stored, and the client may try again.
    #[error("Redis cannot take the rows: {0}")]
    NoCopy(String),
    /// The rows are on this disk, and will be delivered if that lasts.
    #[error("the rows are journaled, and Redis has not confirmed them: {0}")]
    Unconfirmed(String),
    #[error(transparent)]
    Fatal(Fatal),
}

/// What the worker has done so far.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// Every record before this has been read, and is settled unless `open` lists it.
    pub read: Seq,
    pub open: Vec<Seq>,
    /// Every record before this is settled for good: no restart brings it back.
    pub done: Seq,
    /// Every record before this is settled, or in a held file.
    pub attempted: Seq,
    /// Every record before this is settled, held, or has been kept waiting by the replicas for
    /// longer than a read should.
    pub flowing: Seq,
    /// Whether no row at all can go until an operator acts.
    pub is_blocked: bool,
    /// Whether the outbox has been read.
    pub recovered: bool,
    pub delivery_error: Option<DeliveryError>,
    pub table: Option<Arc<TableInfo>>,
    /// Without the markers, which are read from the disk.
    pub views: ViewStatus,
    /// The latest request to mend the views that has been carried out.
    pub views_mended: u64,
}

/// What the front ends tell the worker.
#[derive(Default)]
pub(crate) struct Signals {
    pub wake: Notify,
    /// Somebody waits for the records before this.
    pub urgent: AtomicU64,
    /// A client waits for the commit of the records before this.
    pub awaited: AtomicU64,
    /// How many records clients wait for.
    pub awaited_records: AtomicU64,
    /// Counts the requests to mend the views now.
    pub views_wanted: AtomicU64,
    /// Told of those, and of anybody who waits for a record.
    pub views_wake: Notify,
    pub fullness: Fullness,
    /// When a statement last changed the table.
    pub changed_ms: AtomicU64,
    pub stopping: watch::Sender<bool>,
    pub paused: watch::Sender<bool>,
    /// Held by the worker during a round.
    pub round: tokio::sync::Mutex<()>,
}

/// Counts in [`Signals::awaited_records`] for as long as it lives.
struct Waiting<'a>(&'a Signals);

impl<'a> Waiting<'a> {
    fn new(signals: &'a Signals) -> Self {
        signals.awaited_records.fetch_add(1, Ordering::Relaxed);
        Self(signals)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.awaited_records.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Clone)]
pub struct Table {
    pub(crate) context: Arc<Context>,
    pub(crate) signals: Arc<Signals>,
    pub(crate) progress: watch::Receiver<Progress>,
}

impl Table {
    pub fn name(&self) -> &TableName {
        self.context.name()
    }

    /// Returns once the entry is on disk, and in Redis if the policy says so. Each of them is given
    /// `patience` to make room.
    pub async fn accept(&self, entry: Entry, patience: Duration) -> Result<Durable, AcceptError> {
        let Context { journal, metrics, .. } = &*self.context;
        let (payload, deadline) = (entry.encode(), Instant::now() + patience);
        let (rows, bytes) = (entry.rows.count(), entry.rows.byte_size());
        // Recycle the buffers now, so that the INSERTs that arrive during the sync can use them.
        entry.rows.shapes.into_iter().for_each(Block::recycle);
        let copier = self.context.copier.as_ref().filter(|copier| copier.is_wanted());
        let _admission = match copier {
            Some(copier) => Some(self.admit(copier, payload.len() as u64, deadline).await?),
            None => None,
        };
        let durable = loop {
            match journal.append(payload.clone()).await {
                Ok(durable) => break durable,
                Err(AppendError::Full) => self.hurry(),
                Err(failed) => return Err(AcceptError::Fatal(Fatal(failed.to_string()))),
            };
            let room = async {
                tokio::time::sleep(FULL_DISK_PAUSE.mul_f64(fastrand::f64())).await;
                journal.room(payload.len() as u64).await;
            };
            timeout_at(deadline, room).await.map_err(|_| AcceptError::Full)?;
        };
        metrics.inserts.inc();
        let summary = Summary { rows, accepted_ms: entry.accepted_ms, token: &entry.token };
        self.context.accounting().receive(durable.seq(), summary);
        if self.signals.fullness.add(rows, bytes + overhead(rows)) {
            self.signals.wake.notify_one();
        }
        if let Some(copier) = copier {
            let deadline = deadline.max(Instant::now() + CONFIRM_TIME_MIN);
            copier.confirm(durable.seq(), deadline).await.map_err(AcceptError::Unconfirmed)?;
        }
        Ok(durable)
    }

    /// Returns once the journal's quota has room for this much. It reserves nothing.
    pub async fn await_room(&self, bytes: usize) {
        self.context.journal.room(bytes as u64).await;
    }

    async fn admit<'a>(
        &self,
        copier: &'a Copier,
        bytes: u64,
        deadline: Instant,
    ) -> Result<Admission<'a>, AcceptError> {
        loop {
            let why = match copier.admit(bytes) {
                Ok(admission) => return Ok(admission),
                Err(why) => why,
            };
            self.hurry();
            let is_over = tokio::select! {
                biased;
                _ = copier.adopted() => true,
                () = sleep_until(deadline) => true,
                () = copier.await_change() => false,
            };
            if is_over {
                return Err(AcceptError::NoCopy(why));
            }
        }
    }

    /// As [`Self::committed`], and has the entry sent with the next group, without the batch's
    /// delay.
    pub async fn commit(&self, durable: &Durable) -> Result<(), Exception> {
        let _waiting = Waiting::new(&self.signals);
        self.signals.awaited.fetch_max(durable.seq() + 1, Ordering::Relaxed);
        // A worker that pauses after a failure is not to be woken by each client.
        if self.progress.borrow().delivery_error.is_none() {
            self.signals.wake.notify_one();
        }
        self.committed(durable).await?;
        for rerouted in self.context.reroutes.matching(|it| it.from.contains(&durable.seq())) {
            let outcome = rerouted.to.committed(&rerouted.record).await;
            // The refusal of a record that several INSERTs share may be another's.
            if rerouted.from.start() == rerouted.from.end() {
                outcome?;
            }
        }
        Ok(())
    }

    /// Waits until an entry's rows are settled. An error says why some are in the dead letters.
    pub async fn committed(&self, durable: &Durable) -> Result<(), Exception> {
        let seq = durable.seq();
        self.wait(|now| seq < now.read && now.open.binary_search(&seq).is_err()).await;
        self.context.refusals.lock().outcome(seq)
    }

    /// Delivers without delay, and waits until every row acknowledged so far is settled for good.
    pub async fn flush(&self) {
        let end = self.hurry();
        self.wait(|now| now.done >= end && now.open.last().is_none_or(|seq| *seq < FOREIGN)).await;
        for rerouted in self.context.reroutes.matching(Rerouted::is_pending) {
            rerouted.to.wait(|now| now.done > rerouted.record.seq()).await;
        }
    }

    /// Has every view gap tried again at once, and waits until each is mended or found to be stuck.
    pub async fn mend_views(&self) {
        let request = self.signals.views_wanted.fetch_add(1, Ordering::Relaxed) + 1;
        self.signals.views_wake.notify_one();
        self.wait(|now| now.views_mended >= request).await;
    }

    /// Like [`Self::flush`], but does not wait for rows that are held for an operator, or paused.
    pub async fn flush_unless_held(&self) {
        self.flush_until(|now| now.attempted).await;
    }

    /// Like [`Self::flush_unless_held`], and does not wait either for rows on which the replicas
    /// have disagreed for a while.
    pub async fn flush_for_read(&self) {
        self.flush_until(|now| now.flowing).await;
    }

    async fn flush_until(&self, reached: fn(&Progress) -> Seq) {
        self.await_progress(reached, self.hurry()).await;
        for rerouted in self.context.reroutes.matching(Rerouted::is_pending) {
            rerouted.to.await_progress(reached, rerouted.record.seq() + 1).await;
        }
    }

    async fn await_progress(&self, reached: fn(&Progress) -> Seq, end: Seq) {
        tokio::select! {
            biased;
            () = self.wait(|now| reached(now) >= end || now.is_blocked) => {}
            () = self.paused() => {}
        }
    }

    /// Returns once each replica that answers has fetched what was delivered before the call.
    pub async fn await_replicas(&self) -> Result<(), Error> {
        let replicas = &self.context.replicas;
        let pinned = replicas.pinned().await?;
        if pinned.copies() < 2 {
            return Ok(());
        }
        let mut survey = replicas.quorum(&pinned.pin_state()).await?;
        let answering = survey.sessions().len();
        survey.await_copies(answering).await
    }

    /// Whether rows wait outside the journal, or an outbox may hold some.
    pub fn holds_rows(&self) -> bool {
        let now = self.progress.borrow();
        !now.recovered || !now.open.is_empty()
    }

    /// Returns once the table is paused.
    pub async fn paused(&self) {
        let _ = self.signals.paused.subscribe().wait_for(|paused| *paused).await;
    }

    /// Whether this record, or one before it, may still have to be delivered.
    pub fn is_pending(&self, seq: Seq) -> bool {
        let is_elsewhere = |it: &Rerouted| *it.from.start() <= seq && it.is_pending();
        self.is_pending_here(seq) || !self.context.reroutes.matching(is_elsewhere).is_empty()
    }

    pub(crate) fn is_pending_here(&self, seq: Seq) -> bool {
        seq >= self.progress.borrow().done
    }

    /// One past the last acknowledged record.
    pub fn end(&self) -> Seq {
        *self.context.journal.end().borrow()
    }

    pub fn delivery_error(&self) -> Option<DeliveryError> {
        self.progress.borrow().delivery_error.clone()
    }

    /// The table as delivery last saw it.
    pub fn last_seen(&self) -> Option<Arc<TableInfo>> {
        self.progress.borrow().table.clone()
    }

    pub fn pin(&self) -> Option<Server> {
        self.context.replicas.pin()
    }

    /// Says that a statement adds, removes or replaces rows around weir, and may go on for `hold`.
    /// The filter turns cold, and earlier INSERTs no longer count as originals of repeats.
    pub async fn note_change(&self, hold: Duration) {
        self.signals.changed_ms.store((self.context.clock)(), Ordering::Relaxed);
        self.context.invalidate(hold).await;
    }

    /// Lets the worker end after the round that it is in.
    pub fn stop(&self) {
        self.signals.stopping.send_replace(true);
    }

    pub(crate) fn hurry(&self) -> Seq {
        let end = self.end();
        if self.signals.urgent.fetch_max(end, Ordering::Relaxed) < end
            || self.delivery_error().is_some()
        {
            self.signals.wake.notify_one();
            self.signals.views_wake.notify_one();
        }
        end
    }

    async fn wait(&self, reached: impl FnMut(&Progress) -> bool) {
        if self.progress.clone().wait_for(reached).await.is_err() {
            // The worker is gone, and the rows are not settled.
            std::future::pending::<()>().await;
        }
    }
}
