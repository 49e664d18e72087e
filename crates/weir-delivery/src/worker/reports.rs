//! Decides when a round goes on to the reports, and takes the lock for that.

use std::future::pending;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use weir_upstream::Pinned;
use weir_views::{Lock, Pass, Problem, ProblemKind, await_copies, is_locked};

use super::Worker;
use crate::fault::Fault;
use crate::table::Signals;
use crate::view_status::ViewStatus;

/// How long a round waits for another weir to end its pass, before it says that rows wait.
const UNLOCK_TIME_MAX: Duration = Duration::from_secs(10);
const UNLOCK_POLL: Duration = Duration::from_millis(50);
/// Even for somebody who waits, rounds that bring no rows keep this far apart.
const PAUSE_MIN: Duration = Duration::from_millis(25);
/// While rows are in doubt or the journal has an earlier process's, gaps are looked at this often.
const DOUBT_POLL: Duration = Duration::from_secs(1);

impl Worker {
    /// Returns when a round is to start for the sake of the reports.
    pub(super) async fn await_reports(&self) {
        let earliest = Instant::now() + if self.may_heal() { PAUSE_MIN } else { DOUBT_POLL };
        let soon = Instant::now() + PAUSE_MIN;
        loop {
            let is_asked =
                self.signals.views_wanted.load(Ordering::Relaxed) > self.schedule.requests_seen;
            if is_asked && !self.has_view_work() {
                // Nothing is to be asked of the server, which may well be down.
                let request = self.signals.views_wanted.load(Ordering::Relaxed);
                self.progress.send_modify(|progress| progress.views_mended = request);
            }
            let rested = self.schedule.rests_until.filter(|_| !self.is_hurried()).unwrap_or(soon);
            let retracting = self.has_changes().then_some(soon);
            let asked = (is_asked && self.has_view_work()).then_some(earliest);
            let mending = self.mending_due().map(|due| due.max(earliest));
            let due = [retracting, asked, mending].into_iter().flatten().min();
            let sleeping = async {
                match due.filter(|_| self.failures == 0) {
                    Some(due) => sleep_until(due.max(rested)).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                () = sleeping => return,
                () = self.signals.views_wake.notified() => {}
            }
        }
    }

    /// Whether rows wait for a pass: corrections, or any that a round under `on_conflict` has left.
    pub(super) fn has_changes(&self) -> bool {
        !self.views.corrections.waiting.is_empty()
            || (self.mode.upserts() && !self.reading.batch.rows.is_empty())
    }

    /// Whether there are gaps or markers, and views that they could concern.
    fn has_view_work(&self) -> bool {
        self.mending_due().is_some()
    }

    /// When the first gap or marker is to be tried.
    fn mending_due(&self) -> Option<Instant> {
        let (gaps, schedule) = (&self.views.gaps, &self.schedule);
        if self.context.discard || self.table.as_ref().is_some_and(|table| !table.has_views) {
            return None;
        }
        let of_gaps = (!gaps.list.is_empty()).then(|| self.gaps_due());
        let has_markers = || gaps.markers().is_ok_and(|markers| !markers.is_empty());
        let unlisted = schedule.markers_listed != Some(gaps.next_number) && has_markers();
        let of_markers = schedule.markers.values().map(|retry| retry.due());
        of_markers.chain(of_gaps).chain(unlisted.then(Instant::now)).min()
    }

    /// Whether somebody waits for a correction or for the views, or corrections leave no room.
    fn is_hurried(&self) -> bool {
        let Signals { urgent, awaited, .. } = &*self.signals;
        let wanted = urgent.load(Ordering::Relaxed).max(awaited.load(Ordering::Relaxed));
        let awaits_correction =
            self.has_changes() && (wanted > self.first_in_batch() || self.schedule.is_crowded);
        awaits_correction
            || self.signals.views_wanted.load(Ordering::Relaxed)
                > self.progress.borrow().views_mended
    }

    /// Whether the rows that wait take half a batch.
    fn is_crowded(&self) -> bool {
        let (batch, policy) = (&self.reading.batch, self.context.policy());
        2 * batch.rows.len() >= policy.max_rows
            || 2 * batch.byte_size() >= policy.max_bytes.min(self.share.batch_bytes())
    }

    /// Gaps wait until it is known what the table has of the rows that were sent. That goes for an
    /// earlier process's rows too, until they have been looked up.
    pub(super) fn may_heal(&self) -> bool {
        !self.has_rows_in_doubt()
            && self.held.holds.iter().all(|hold| hold.stray_part.is_empty())
            && self.first_in_batch() >= self.context.accounting().first_own
    }

    /// Call after the round's rows have been attempted.
    pub(super) async fn tend_reports(&mut self, pinned: &mut Pinned) -> Result<(), Fault> {
        self.schedule.see_request(self.signals.views_wanted.load(Ordering::Relaxed));
        self.release().await?;
        if let Some(store) = pinned.store.as_ref().filter(|_| self.may_heal()) {
            self.mark_gaps_of_null(store)?;
        }
        self.list_markers()?;
        self.schedule.is_crowded = self.is_crowded();
        let is_rested = self.schedule.rests_until.is_none_or(|until| until <= Instant::now());
        let retracts = self.has_changes();
        let mends = self.may_heal() && self.mending_due().is_some_and(|due| due <= Instant::now());
        if !retracts {
            (self.schedule.failing_since, self.schedule.passes_behind) = (None, 0);
        }
        let mut outcome = Ok(());
        if (retracts || mends) && (is_rested || self.is_hurried() || self.failures > 0) {
            let started = Instant::now();
            outcome = self.pass(pinned, retracts).await;
            self.views.corrections.cleared.clear();
            if let Some(lock) = self.views.lock.take() {
                lock.release().await;
            }
            self.schedule.rest_after(started);
            // No row waits for a gap, so a failure to mend one is not one of delivery.
            if let (Err(Fault::DeliveryError(why)), false) = (&outcome, retracts) {
                self.postpone(started, why.message.clone());
                outcome = Ok(());
            }
        }
        if !self.has_untried_gaps() {
            self.schedule.requests_done = self.schedule.requests_seen;
        }
        outcome
    }

    async fn pass(&mut self, pinned: &mut Pinned, retracts: bool) -> Result<(), Fault> {
        let context = self.context.clone();
        let upserts = retracts && self.mode.upserts();
        if upserts {
            self.await_turn(pinned).await?;
        }
        let mut pass: Option<Box<dyn Pass>> = None;
        if pinned.table.has_views || !upserts {
            let root = pinned.stored_name(context.name());
            pass = Some(context.reports.begin(pinned.session.server(), root).await?);
        }
        let own = || vec![context.name().clone()];
        let mut sources = pass.as_ref().map_or_else(own, |pass| pass.sources());
        // Without a key, its INSERTs bear its own name.
        sources.extend(pinned.store.is_some().then(|| context.name().clone()));
        self.views.lock = Some(Lock::take(&context.replicas, pinned, &sources).await?);
        let replicated = pass.as_ref().map_or_else(own, |pass| pass.replicated());
        await_copies(&context.replicas, pinned, pinned.session.server(), &replicated).await?;
        if upserts {
            self.take_steps(pass.as_deref(), pinned).await?;
        }
        let Some(pass) = pass else { return Ok(()) };
        if retracts && !upserts {
            self.retract(&*pass, pinned).await?;
        }
        if self.may_heal() {
            self.heal_gaps(&*pass).await?;
            self.check_markers(&*pass).await?;
        }
        Ok(())
    }

    fn postpone(&mut self, started: Instant, reason: String) {
        let target = self.context.name().clone();
        let problem = Problem { kind: ProblemKind::Busy, target, reason, groups: 1 };
        let gaps = (!self.views.gaps.list.is_empty()).then_some(&mut self.schedule.gaps);
        for retry in self.schedule.markers.values_mut().filter(|retry| retry.is_due()).chain(gaps) {
            retry.fail(started, vec![problem.clone()], false);
        }
    }

    /// A new gap does not wait for those that are stuck.
    pub(super) fn gaps_due(&self) -> Instant {
        let retry = &self.schedule.gaps;
        if retry.is_stuck && self.has_new_gaps() { Instant::now() } else { retry.due() }
    }

    fn has_new_gaps(&self) -> bool {
        self.views.gaps.list.last().is_some_and(|gap| gap.number >= self.schedule.gaps_tried)
    }

    fn has_untried_gaps(&self) -> bool {
        let (gaps, schedule) = (&self.views.gaps, &self.schedule);
        let is_new = schedule.markers_listed != Some(gaps.next_number);
        self.has_view_work()
            && ((!gaps.list.is_empty() && (!schedule.gaps.is_stuck || self.has_new_gaps()))
                || schedule.markers.values().any(|retry| !retry.is_stuck)
                || (is_new && gaps.markers().is_ok_and(|all| all.len() > schedule.markers.len())))
    }

    /// Waits until no other weir holds the lock. False if one still does.
    pub(super) async fn await_unlock(&mut self, pinned: &mut Pinned) -> Result<bool, Fault> {
        let started = Instant::now();
        while is_locked(&pinned.session.running_inserts().await?, self.context.name()) {
            if started.elapsed() >= UNLOCK_TIME_MAX {
                return Ok(false);
            }
            sleep(UNLOCK_POLL.max(started.elapsed() / 16)).await;
        }
        Ok(true)
    }

    pub(super) fn view_status(&self) -> ViewStatus {
        let (schedule, waiting) = (&self.schedule, self.views.corrections.waiting.len() as u64);
        let gaps = Vec::from_iter(self.views.gaps.list.iter().filter(|gap| gap.is_suspect()));
        let known: u64 = schedule.gaps.problems.iter().map(|problem| problem.groups).sum();
        let untried =
            gaps.iter().filter(|gap| known == 0 || gap.number >= schedule.gaps_tried).count();
        let retries = schedule.markers.values().chain((!gaps.is_empty()).then_some(&schedule.gaps));
        let mut obstacles = Vec::from_iter(
            retries.flat_map(|retry| &retry.problems).map(|problem| problem.reason.clone()),
        );
        obstacles.sort();
        obstacles.dedup();
        let correction = self.reading.batch.origins.values().next().filter(|_| waiting > 0);
        let since = gaps
            .iter()
            .map(|gap| gap.written_ms)
            .chain(correction.map(|origin| origin.accepted_ms));
        ViewStatus {
            groups: waiting + untried as u64 + if gaps.is_empty() { 0 } else { known },
            oldest_ms: since.min(),
            partitions: gaps.iter().flat_map(|gap| gap.partitions.clone()).collect(),
            obstacles,
            raised: Vec::new(),
            is_pending: self.has_untried_gaps(),
        }
    }
}
