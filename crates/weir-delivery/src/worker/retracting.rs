//! Takes the old rows of all waiting corrections out of the reports, and then sends the new ones.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;
use weir_columns::Block;
use weir_upstream::Pinned;
use weir_views::{DoubtKind, Outcome, Pass, Problem, ProblemKind, Work};

use super::Worker;
use super::mending::doubts;
use crate::fault::{Cause, Fault};
use crate::views::{Identity, ViewRecord};

/// After this long, corrections go although others keep their retraction from succeeding. The reports
/// are mended afterwards.
const PATIENCE: Duration = Duration::from_secs(20);
/// Likewise, the versions of a row go together once this many passes in a row have left some waiting.
const PASSES_BEHIND_MAX: u32 = 20;
/// A group that the table does not reproduce may be one that another instance is about to mend.
const UNEXPLAINED_PATIENCE: Duration = Duration::from_secs(2);

impl Worker {
    /// Call under the lock.
    pub(super) async fn retract(
        &mut self,
        pass: &dyn Pass,
        pinned: &mut Pinned,
    ) -> Result<(), Fault> {
        let corrections = &self.views.corrections;
        let (identities, waiting) = (corrections.identities.clone(), corrections.waiting.clone());
        let retraction = self.take_out(pass, pinned, &identities, &waiting).await?;
        let corrections = &mut self.views.corrections;
        corrections.together = self.schedule.passes_behind >= PASSES_BEHIND_MAX;
        corrections.has_failed = false;
        corrections.known.clear();
        corrections.cleared = std::mem::take(&mut corrections.waiting);
        self.deliver(pinned).await?;
        self.release().await?;

        let corrections = &self.views.corrections;
        let is_behind = !corrections.together && !corrections.waiting.is_disjoint(&waiting);
        self.schedule.passes_behind = if is_behind { self.schedule.passes_behind + 1 } else { 0 };
        let is_complete =
            corrections.cleared.is_empty() && !corrections.has_failed && !self.has_rows_in_doubt();
        retraction.filter(|_| is_complete).map_or(Ok(()), |gap| self.views.gaps.remove(gap))
    }

    /// Takes the current rows with these identities out of the reports, and leaves a gap for them.
    /// Returns the gap if it may go once their successors are stored.
    pub(super) async fn take_out(
        &mut self,
        pass: &dyn Pass,
        pinned: &Pinned,
        identities: &Block,
        waiting: &BTreeSet<Identity>,
    ) -> Result<Option<u64>, Fault> {
        let (rows, partitions) = pass.current_rows(identities).await?;
        if rows.rows() == 0 {
            self.schedule.unapplied = None;
            return Ok(None);
        }
        let names = pinned.table.columns.iter().map(|column| column.name.clone());
        let omitted = names.filter(|name| rows.position(name).is_none()).collect();
        let (kind, written_ms) = (DoubtKind::Superseded, (self.context.clock)());
        let number =
            self.views.gaps.add(ViewRecord { kind, written_ms, partitions, omitted, rows })?.number;
        if let Some((earlier, its)) = self.schedule.unapplied.replace((number, waiting.clone()))
            && its.is_subset(waiting)
        {
            self.views.gaps.remove(earlier)?;
        }
        let records = self.read_gaps()?;
        if records.first().is_none_or(|(newest, _)| *newest != number) {
            return Err(Fault::passing("the table's views are changing"));
        }
        self.context.checkpoint().await?;
        let lock = self.views.lock.as_ref().expect("a pass has the lock");
        let outcome =
            pass.run(lock, &Work::Retract { identities, doubts: &doubts(&records) }).await?;
        self.note_outcome(&outcome, &[number])?;
        self.await_success(&outcome)?;
        self.schedule.unapplied = None;
        Ok(outcome
            .problems
            .iter()
            .all(|problem| problem.kind == ProblemKind::Inexact)
            .then_some(number))
    }

    /// Fails if the corrections are to wait for another try. They do not for a grant, or for a view
    /// that throws.
    fn await_success(&mut self, outcome: &Outcome) -> Result<(), Fault> {
        let find = |kind| outcome.problems.iter().find(|problem| problem.kind == kind);
        let waiting = |problem: &Problem| {
            Fault::passing(format!("corrections wait for a report: {}", problem.reason))
        };
        if let Some(problem) = find(ProblemKind::Busy) {
            return Err(waiting(problem).of(Cause::Replicas));
        }
        let (problem, patience) =
            match (find(ProblemKind::Contended), find(ProblemKind::Unexplained)) {
                (Some(problem), _) => (problem, PATIENCE),
                (None, Some(problem)) => (problem, UNEXPLAINED_PATIENCE),
                (None, None) => {
                    self.schedule.failing_since = None;
                    return Ok(());
                }
            };
        if self.schedule.failing_since.get_or_insert_with(Instant::now).elapsed() < patience {
            return Err(waiting(problem));
        }
        Ok(())
    }
}
