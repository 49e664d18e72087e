//! Compares and mends the groups of the view gaps, and of the markers.

use std::time::Duration;

use tokio::time::Instant;
use weir_upstream::Store;
use weir_views::{Doubt, DoubtKind, Outcome, Pass, Problem, ProblemKind, Work};

use super::Worker;
use super::schedule::Retry;
use crate::fault::Fault;
use crate::views::{ANY_PARTITION, Marker, SIDE_VIEWS, ViewRecord};

/// For this long, groups that the table does not reproduce may be waiting for another instance.
/// Then they are raised to an operator.
const UNEXPLAINED_PATIENCE: Duration = Duration::from_secs(60);
/// For this long, a view that failed and is gone may be about to be created again.
const DROPPED_VIEW_PATIENCE: Duration = Duration::from_secs(600);
/// A pass starts on no further marker after this long.
const MARKERS_TIME_MAX: Duration = Duration::from_secs(2);

pub(super) fn doubts(records: &[(u64, ViewRecord)]) -> Vec<Doubt<'_>> {
    records.iter().map(|(_, record)| Doubt { kind: record.kind, rows: &record.rows }).collect()
}

fn reason(outcome: &Outcome, kind: ProblemKind) -> Option<&str> {
    outcome.problems.iter().find(|problem| problem.kind == kind).map(|problem| &*problem.reason)
}

impl Worker {
    /// Newest first. A gap that lacks a column which the views read becomes a marker.
    pub(super) fn read_gaps(&mut self) -> Result<Vec<(u64, ViewRecord)>, Fault> {
        let read = self.views.references();
        self.views.gaps.read(|record| !record.omitted.iter().any(|name| read.may_read(name)))
    }

    /// The rows of a `Null` table are stored in another form, so its gaps become markers: of all
    /// partitions for the reports of the table that stores them, and a raised one for its own views.
    pub(super) fn mark_gaps_of_null(&mut self, store: &Store) -> Result<(), Fault> {
        let gaps = &mut self.views.gaps;
        while let Some((number, is_suspect)) =
            gaps.list.first().map(|gap| (gap.number, gap.is_suspect()))
        {
            if store.table.has_views && is_suspect {
                gaps.mark(ANY_PARTITION, None)?;
            }
            if store.has_side_views && is_suspect {
                let reason = format!(
                    "an INSERT failed midway, and the views of {} that do not fill {} may lack its rows \
                     or have them twice",
                    self.context.name(),
                    store.name
                );
                tracing::error!(table = %self.context.name(), "{reason}");
                gaps.mark(SIDE_VIEWS, Some(((self.context.clock)(), reason)))?;
            }
            gaps.remove(number)?;
        }
        Ok(())
    }

    /// Leaves markers for what no later try at these gaps can mend.
    pub(super) fn note_outcome(&mut self, outcome: &Outcome, gaps: &[u64]) -> Result<(), Fault> {
        if let Some(reason) = reason(outcome, ProblemKind::Inexact) {
            gaps.iter().try_for_each(|gap| self.views.gaps.mark_gap(*gap, Some(reason)))?;
        }
        outcome.raced.iter().try_for_each(|partition| self.views.gaps.mark(partition, None))
    }

    /// Call under the lock.
    pub(super) async fn heal_gaps(&mut self, pass: &dyn Pass) -> Result<(), Fault> {
        if self.views.gaps.list.is_empty() || self.gaps_due() > Instant::now() {
            return Ok(());
        }
        let (started, records) = (Instant::now(), self.read_gaps()?);
        let numbers = Vec::from_iter(records.iter().map(|(number, _)| *number));
        self.context.checkpoint().await?;
        let lock = self.views.lock.as_ref().expect("a pass has the lock");
        let lacks_rows = records
            .iter()
            .any(|(_, record)| matches!(record.kind, DoubtKind::Sent | DoubtKind::Refused));
        let fills = lacks_rows && self.schedule.unexplained_since.is_some();
        let mut outcome = pass.run(lock, &Work::Heal { doubts: &doubts(&records), fills }).await?;
        self.note_outcome(&outcome, &numbers)?;
        // Nothing says that a resend has left the views wrong, so it is no fault if that cannot be checked.
        let is_suspect = self.views.gaps.list.iter().any(|gap| gap.is_suspect());
        outcome.problems.retain(|problem| {
            problem.kind != ProblemKind::Inexact
                && (is_suspect || problem.kind != ProblemKind::Blocked)
        });
        self.await_dropped_views(pass, &mut outcome);

        let since = outcome
            .has(ProblemKind::Unexplained)
            .then(|| self.schedule.unexplained_since.unwrap_or(started));
        self.schedule.unexplained_since = since;
        let may_pass = outcome.is_busy() || outcome.has(ProblemKind::Blocked);
        if !may_pass && since.is_none_or(|since| since.elapsed() >= UNEXPLAINED_PATIENCE) {
            let done = numbers.iter().enumerate().filter(|(at, _)| !outcome.refused.contains(at));
            for (_, gap) in done {
                if let Some(reason) = reason(&outcome, ProblemKind::Unexplained) {
                    self.views.gaps.mark_gap(*gap, Some(reason))?;
                }
                self.views.gaps.remove(*gap)?;
            }
            self.schedule.unexplained_since = None;
        }
        self.schedule.gaps_tried = self.views.gaps.next_number;
        // Some of the rows may be refused by another view only, and this one should have those.
        for (number, record) in
            outcome.refused.iter().map(|at| &records[*at]).filter(|_| pass.targets().len() > 1)
        {
            self.views.gaps.split(*number, record)?;
        }
        if self.views.gaps.list.is_empty() {
            self.schedule.gaps = Retry::default();
        } else {
            self.log_problems(
                if is_suspect { &outcome.problems } else { &[] },
                &self.schedule.gaps,
            );
            let is_stuck = !outcome.is_busy() && (fills || !lacks_rows || since.is_none());
            self.schedule.gaps.fail(started, outcome.problems, is_stuck);
        }
        Ok(())
    }

    /// A view is often mended by dropping it and creating it again, and its gap must outlast that.
    fn await_dropped_views(&mut self, pass: &dyn Pass, outcome: &mut Outcome) {
        let (failed, targets) = (&mut self.schedule.failed_targets, pass.targets());
        failed.retain(|target, when| {
            !targets.contains(target) && when.elapsed() < DROPPED_VIEW_PATIENCE
        });
        // A view that is created again gets a new inner table.
        failed.retain(|target, _| !target.name.starts_with(".inner"));
        let gone = Vec::from_iter(failed.keys().cloned());
        failed.extend(
            outcome.problems.iter().map(|problem| (problem.target.clone(), Instant::now())),
        );
        outcome.problems.extend(gone.into_iter().map(|target| Problem {
            kind: ProblemKind::Blocked,
            reason: format!("the view of {target} was dropped while it lacked rows"),
            target,
            groups: 1,
        }));
    }

    fn log_problems(&self, problems: &[Problem], before: &Retry) {
        let is_new =
            |problem: &&Problem| before.problems.iter().all(|other| other.reason != problem.reason);
        for problem in problems.iter().filter(is_new) {
            tracing::warn!(table = %self.context.name(), "a report waits: {}", problem.reason);
        }
    }

    /// Brings the schedule in line with the markers on disk.
    pub(super) fn list_markers(&mut self) -> Result<Vec<Marker>, Fault> {
        let schedule = &mut self.schedule;
        let number = Some(self.views.gaps.next_number);
        if schedule.markers.is_empty() && schedule.markers_listed == number {
            return Ok(Vec::new());
        }
        let markers = self.views.gaps.markers()?;
        schedule.markers_listed = number;
        schedule.markers.retain(|name, _| markers.iter().any(|marker| marker.partition == *name));
        for marker in &markers {
            schedule.markers.entry(marker.partition.clone()).or_default();
        }
        Ok(markers)
    }

    /// Call under the lock.
    pub(super) async fn check_markers(&mut self, pass: &dyn Pass) -> Result<(), Fault> {
        let deadline = Instant::now() + MARKERS_TIME_MAX;
        for marker in self.list_markers()? {
            if self.schedule.markers[&marker.partition].is_due() && Instant::now() < deadline {
                self.check_marker(pass, &marker).await?;
            }
        }
        self.list_markers().map(drop)
    }

    async fn check_marker(&mut self, pass: &dyn Pass, marker: &Marker) -> Result<(), Fault> {
        let (started, Marker { partition, raised }) = (Instant::now(), marker);
        if partition == SIDE_VIEWS {
            self.schedule.markers.entry(partition.clone()).or_default().give_up(started);
            return Ok(());
        } else if partition == ANY_PARTITION {
            for name in pass.partitions().await? {
                self.views.gaps.mark(&name, raised.clone())?;
            }
            return self.views.gaps.unmark(partition);
        }
        self.context.checkpoint().await?;
        let lock = self.views.lock.as_ref().expect("a pass has the lock");
        let outcome = pass.run(lock, &Work::Check { partition, fills: raised.is_none() }).await?;
        if outcome.problems.is_empty() && !outcome.raced.contains(partition) {
            self.views.gaps.unmark(partition)?;
        }
        self.note_outcome(&outcome, &[])?;
        let mut retry = self.schedule.markers.remove(partition).unwrap_or_default();
        let lasting =
            reason(&outcome, ProblemKind::Unexplained).or(reason(&outcome, ProblemKind::Inexact));
        let is_busy = outcome.is_busy();
        match lasting.filter(|_| !is_busy && !outcome.has(ProblemKind::Blocked)) {
            Some(reason) => {
                if !retry.is_stuck {
                    tracing::error!(table = %self.context.name(), partition, "a report needs `weir repair`: {reason}");
                }
                self.views
                    .gaps
                    .mark(partition, Some(((self.context.clock)(), reason.to_owned())))?;
                retry.give_up(started);
            }
            None => {
                self.log_problems(&outcome.problems, &retry);
                let is_stuck = !is_busy && !outcome.problems.is_empty();
                retry.fail(started, outcome.problems, is_stuck);
            }
        }
        self.schedule.markers.insert(partition.clone(), retry);
        Ok(())
    }
}
