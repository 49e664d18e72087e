//! One round: reach the pinned replica, read a batch, deliver it, release the journal.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;
use weir_journal::Seq;
use weir_upstream::{Error, Pinned};

use super::Worker;
use super::mode::ActiveMode;
use super::reading::{Limits, Stop};
use crate::context::blocking;
use crate::fault::Fault;
use crate::policy::Policy;

const PARTS_INTERVAL: Duration = Duration::from_secs(2);
/// A table whose rows come this far apart adds too few parts for a longer delay to matter.
const QUIET_TIME: Duration = Duration::from_secs(30);
const QUORUM_PATIENCE: Duration = Duration::from_secs(600);

impl Worker {
    /// The journal is read only once a replica has answered, so a backlog stays on disk.
    pub(super) async fn round(&mut self) -> Result<(), Fault> {
        self.cover(0).await?;
        self.views.corrections.known = std::mem::take(&mut self.views.corrections.waiting);
        let mut pinned = self.context.replicas.pinned().await?;
        let delivered = self.deliver_batch(&mut pinned).await;
        if std::mem::take(&mut self.views.is_locked_out) {
            self.views.corrections.waiting.clear();
            return if self.await_unlock(&mut pinned).await? { Ok(()) } else { delivered };
        }
        delivered?;
        self.tend_reports(&mut pinned).await
    }

    async fn deliver_batch(&mut self, pinned: &mut Pinned) -> Result<(), Fault> {
        let context = self.context.clone();
        self.table = Some(pinned.table.clone());
        if !pinned.stored().is_merge_tree() {
            return Err(Fault::held(match pinned.table.is_null() {
                true => "no view takes the Null table's rows to the table that should store them",
                false => "the table is no longer of the MergeTree family",
            }));
        }
        self.measure_load(pinned).await?;
        self.held.save_moves(&context, &self.reading.batch, self.reading.next)?;
        self.await_second_replica(pinned).await?;
        self.views.read_definitions(context.name(), pinned).await?;
        if self.unkeyed.outbox.sealed.is_some() {
            self.unkeyed.drain(&context, pinned, &mut self.views, &mut self.held).await?;
            // These rows may have landed after their slices were loaded from the table.
            context.invalidate(Duration::ZERO).await;
        }
        self.restore_held(pinned).await?;
        let has_key = context.policy().key().is_some()
            || context.settings.lock().persisted.former_key().is_some();
        if has_key {
            context.find_siblings(pinned.shared_identity()).await?;
        }
        let (policy, end) =
            self.mode.update(&context, self.first_in_batch(), self.first_undelivered())?;
        self.cover(end).await?;
        self.read_batch(&policy, end).await?;
        self.conform_batch(pinned).await?;
        if self.reading.batch.rows.is_empty() {
            return Ok(());
        }
        self.deliver(pinned).await?;
        if context.discard && self.mode.upserts() {
            self.discard_changes();
        }
        Ok(())
    }

    /// Waits until the journal's copy, if it has one, holds the records before `end`.
    async fn cover(&self, end: Seq) -> Result<(), Fault> {
        match &self.context.copier {
            Some(copier) => copier.cover(end).await,
            None => Ok(()),
        }
    }

    /// A block that misses its quorum is in the table and not in the views. So after one has, the
    /// next waits for a while until a second replica keeps up.
    async fn await_second_replica(&mut self, pinned: &mut Pinned) -> Result<(), Fault> {
        let is_recent = self.quorum_missed.is_some_and(|when| when.elapsed() < QUORUM_PATIENCE);
        if is_recent && pinned.table.has_views && pinned.copies() > 1 {
            let mut replicas = self.context.replicas.quorum(&pinned.pin_state()).await?;
            replicas.await_copies(pinned.copies()).await?;
        }
        self.quorum_missed = None;
        Ok(())
    }

    pub(super) async fn deliver(&mut self, pinned: &mut Pinned) -> Result<(), Fault> {
        let (context, batch) = (&*self.context, &mut self.reading.batch);
        let mut shadow = match &mut self.mode {
            // Taking a key out of the configuration is how an operator frees the rows that lack it.
            ActiveMode::FormerKey { keyed, until } if !keyed.applies(pinned.stored(), batch) => {
                tracing::warn!(table = %context.name(), "the former key does not fit, and is let go");
                context.settings.lock().persisted.forget_former_key(*until);
                return Ok(());
            }
            ActiveMode::Enforce(keyed) | ActiveMode::FormerKey { keyed, .. } => {
                return keyed.deliver(context, pinned, batch, &mut self.views).await;
            }
            ActiveMode::Shadow(keyed) => Some(keyed),
            ActiveMode::Unkeyed => None,
        };
        let (through, changed_ms) =
            (self.reading.next, self.signals.changed_ms.load(Ordering::Relaxed));
        self.unkeyed
            .seal(context, pinned, batch, shadow.as_deref_mut(), through, changed_ms)
            .await?;
        self.unkeyed.drain(context, pinned, &mut self.views, &mut self.held).await?;
        if let Some(shadow) = shadow {
            shadow.warm_if_due(context, pinned).await;
        }
        Ok(())
    }

    async fn measure_load(&mut self, pinned: &mut Pinned) -> Result<(), Fault> {
        let age = self.parts_counted.map(|when| when.elapsed());
        if age.is_some_and(|age| age < PARTS_INTERVAL) {
            return Ok(());
        }
        self.parts_counted = Some(Instant::now());
        let max_delay = self.context.policy().max_delay;
        if age.is_some_and(|age| age > max_delay + QUIET_TIME) && self.delay() == max_delay {
            return Ok(());
        }
        let name = pinned.stored_name(self.context.name()).clone();
        let parts = match pinned.session.parts(&name).await {
            // Without the grant on system.parts, the pace stays as configured.
            Err(Error::Refused(_)) => pinned.session.ping().await.map(|()| 0)?,
            parts => parts?,
        };
        self.load = (parts, pinned.status.as_ref().map_or(0, |status| status.queue));
        Ok(())
    }

    /// Adds up to one batch of the records before `end`, unless the rows that wait already fill
    /// one.
    async fn read_batch(&mut self, policy: &Policy, end: Seq) -> Result<(), Fault> {
        let (rows, bytes) = (self.reading.batch.rows.len(), self.reading.batch.byte_size());
        if let Some(ahead) = self.ahead.take().await.filter(|_| rows == 0) {
            self.reading = ahead;
        }
        // Repeats wait for the batches of other instances. If waiting batches grew, two of them
        // could come to wait for each other.
        let closed = !self.mode.enforces_key() && rows > 0;
        while bytes >= self.share.batch_bytes() && self.share.grow() {}
        let room = policy.max_bytes.min(self.share.batch_bytes());
        if closed || rows >= policy.max_rows || bytes >= room {
            return Ok(());
        }
        let cut = Instant::now();
        self.signals.fullness.reset();
        self.caught_up = None;
        let most = bytes + policy.max_bytes;
        let mut limits = Limits { end, rows_before: rows, rows: policy.max_rows, bytes };
        let stop = loop {
            limits.bytes = most.min(self.share.batch_bytes());
            match self.reading.fill(&self.context, limits).await? {
                Stop::Bytes if limits.bytes < most && self.share.grow() => {}
                stop => break stop,
            }
        };
        if stop == Stop::End {
            self.caught_up = (!matches!(self.mode, ActiveMode::FormerKey { .. })).then_some(cut);
        } else if rows == 0 && self.failures == 0 && !self.share.is_contended() {
            self.ahead.start(self.context.clone(), self.reading.next, limits);
        }
        Ok(())
    }

    /// Lets go of the settled rows, so that a restart brings back only those that still wait.
    pub(super) async fn release(&mut self) -> Result<(), Fault> {
        let (applied, changed_ms) =
            (self.applied_tokens(), self.signals.changed_ms.load(Ordering::Relaxed));
        self.drop_settled();
        let (context, batch) = (&*self.context, &self.reading.batch);
        self.unkeyed.token_cache.note_applied(&context.label(), applied, changed_ms).await?;
        self.held.release(context, batch, self.reading.next).await?;
        assert!(
            context.journal.released() <= self.reading.next,
            "only records that were read are released"
        );
        self.views.end_round(self.has_rows_in_doubt()).await
    }

    /// Whether some rows were sent, and it is not known yet what the table has of them.
    pub(super) fn has_rows_in_doubt(&self) -> bool {
        self.unkeyed.outbox.sealed.is_some()
            || self.reading.batch.rows.iter().any(|row| row.state.was_sent())
    }

    pub(super) fn drop_settled(&mut self) {
        let (context, batch) = (&*self.context, &mut self.reading.batch);
        let rows = batch.rows.len();
        self.held.note_settled(batch);
        blocking(|| context.metrics.note_settled(batch.drop_settled(), (context.clock)()));
        self.moved |= batch.rows.len() < rows;
    }
}
