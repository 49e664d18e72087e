//! A table as an operator sees it: report, pause, reconfigure, replay.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::accounting::{BacklogStart, Dropped, RowCounts, ShadowCounts};
use crate::context::blocking;
use crate::copy::Copier;
use crate::dead_letters::DeadLetters;
use crate::metrics::Metrics;
use crate::policy::Policy;
use crate::table::Table;
use crate::view_status::ViewStatus;

const QUIET_POLL: Duration = Duration::from_millis(200);

/// The row counts and the backlog at one moment.
#[derive(Clone, Debug)]
pub struct Report {
    pub row_counts: RowCounts,
    pub shadow: ShadowCounts,
    /// It has no offsets while `counting`, since they could be too high.
    pub backlog_start: BacklogStart,
    /// Whether a part of the journal that an earlier process left is not in the row counts yet.
    pub counting: bool,
    pub journal_bytes: u64,
}

impl Table {
    pub fn policy(&self) -> Arc<Policy> {
        self.context.policy()
    }

    pub fn metrics(&self) -> &Metrics {
        &self.context.metrics
    }

    pub fn row_counts(&self) -> RowCounts {
        self.context.accounting().row_counts
    }

    pub fn report(&self) -> Report {
        let (counting, journal_bytes) = (self.is_counting(), self.context.journal.pending_bytes());
        let now_ms = (self.context.clock)();
        let accounting = self.context.accounting();
        let mut backlog_start = accounting.backlog_start(now_ms);
        backlog_start.offsets.retain(|_| !counting);
        Report {
            row_counts: accounting.row_counts,
            shadow: accounting.shadow,
            backlog_start,
            counting,
            journal_bytes,
        }
    }

    pub fn is_counting(&self) -> bool {
        let recovered = self.progress.borrow().recovered;
        let accounting = self.context.accounting();
        !recovered || accounting.first_uncounted() < accounting.first_own
    }

    /// Newest first.
    pub fn drops(&self) -> Vec<Dropped> {
        self.context.drops.lock().newest_first()
    }

    pub fn dead_letters(&self) -> &DeadLetters {
        &self.context.dead_letters
    }

    /// It blocks, since `weir repair` or an operator may have removed a marker.
    pub fn view_status(&self) -> ViewStatus {
        let mut status = self.progress.borrow().views.clone();
        for marker in self.context.view_markers.list().unwrap_or_default() {
            let since_ms = marker.raised.as_ref().map_or(self.context.opened_ms, |(ms, _)| *ms);
            status.oldest_ms = Some(status.oldest_ms.map_or(since_ms, |ms| ms.min(since_ms)));
            status.groups += 1;
            status
                .raised
                .extend(marker.raised.map(|(_, reason)| (marker.partition.clone(), reason)));
            status.partitions.push(marker.partition);
        }
        status.partitions.sort();
        status.partitions.dedup();
        status
    }

    pub fn is_paused(&self) -> bool {
        *self.signals.paused.borrow()
    }

    /// Lets no further round start, also after a restart. It blocks.
    pub fn pause(&self) -> io::Result<()> {
        let settings = self.context.settings.lock();
        settings.persisted.save_pause(true)?;
        self.signals.paused.send_replace(true);
        self.context.copier.iter().for_each(Copier::hurry);
        Ok(())
    }

    /// After [`Self::pause`], waits until no INSERT of this instance runs on any replica. One whose
    /// reply was lost, or that an earlier process left, can outlive its connection.
    pub async fn await_quiet(&self) {
        drop(self.signals.round.lock().await);
        let context = &self.context;
        while context.unanswered_inserts.lock().until.is_some_and(|until| Instant::now() < until) {
            if matches!(context.replicas.runs_insert(&context.query_id_prefix()).await, Ok(false)) {
                return;
            }
            sleep(QUIET_POLL).await;
        }
    }

    /// Anything may have been written to the table meanwhile, so the filter turns cold first.
    pub async fn resume(&self) -> io::Result<()> {
        if self.is_paused() {
            self.context.invalidate(Duration::ZERO).await;
        }
        blocking(|| {
            let settings = self.context.settings.lock();
            settings.persisted.save_pause(false)?;
            self.signals.paused.send_replace(false);
            self.context.copier.iter().for_each(Copier::hurry);
            Ok(())
        })
    }

    /// Applies a policy from the next round on, but for its quota and its `insert_life`.
    /// `around` is how long INSERTs that began before may go on writing around the filter.
    pub async fn reconfigure(&self, policy: Policy, around: Duration) {
        self.signals.fullness.follow(&policy);
        if blocking(|| self.context.reconfigure(policy)) {
            self.context.invalidate(around).await;
        }
        self.signals.wake.notify_one();
    }
}
