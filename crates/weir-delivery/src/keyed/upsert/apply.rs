//! Carries a step out: the intent, the deletes, the new rows, and the end of the intent.

use std::time::Duration;

use weir_upstream::{Delete, Pinned};
use weir_views::Lock;
use weir_wire::{Code, Exception};

use super::change_log::write;
use super::fold::Fate;
use super::step::Step;
use super::stored::{await_replicas, of_keys};
use crate::accounting::DropReason;
use crate::batch::{Batch, State};
use crate::context::{Context, blocking};
use crate::fault::{Cause, Fault};
use crate::keyed::attempt::{Role, Round};
use crate::keyed::keys::Mark;
use crate::keyed::state::Keyed;
use crate::plan::plan;
use crate::rejection::DropDetails;
use crate::views::ViewWatch;

/// For the deletes to reach every replica. After that, a later step finishes the intent.
const DELETE_TIME_MAX: Duration = Duration::from_secs(60);

impl Keyed {
    /// Call under the lock, once the reports no longer count the old rows.
    pub async fn apply_step(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        (batch, views): (&mut Batch, &mut ViewWatch),
        mut step: Step,
    ) -> Result<(), Fault> {
        context.checkpoint().await?;
        let dead_before = context.accounting().row_counts.dead_lettered;
        let lock = views.lock.as_ref().expect("a step has the lock");
        let is_head_in_doubt = (1..pinned.copies()).contains(&step.head.holders);
        if step.intent.is_some() || !step.tombstones.is_empty() || is_head_in_doubt {
            self.announce(context, pinned, lock, &mut step).await?;
        }
        for (row, ..) in
            step.fates.iter().filter(|(_, fate, is_written)| *fate == Fate::Applied && *is_written)
        {
            batch.rows[*row].state = State::Sent;
        }
        delete(context, pinned, lock, &mut step.deletes).await?;
        context.metrics.replaced.inc_by(step.old_keys.rows() as u64);
        let inserted = self.insert(context, pinned, views, &mut step).await;
        if inserted.is_err() {
            // The next step may find these rows stored, and would not know of their gap.
            views.keep_failed().await?;
            views.mark_all_dirty();
        }
        inserted?;
        confirm_removed(context, pinned, &step).await?;
        if let Some(log) = step.scheme.change_log.as_ref().filter(|_| step.intent.is_some()) {
            let rows = log.rows(&mut step.head, (context.clock)(), None, (&[], Duration::ZERO));
            write(context, pinned, views.lock.as_ref().expect("a step has the lock"), &rows)
                .await?;
        }
        context.confirm_table(pinned).await?;
        let dead = context.accounting().row_counts.dead_lettered - dead_before;
        self.settle_step(context, batch, step, dead)
    }

    async fn announce(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        lock: &Lock,
        step: &mut Step,
    ) -> Result<(), Fault> {
        let (log, upsert) =
            step.scheme.change_log.as_ref().zip(self.policy.upsert.as_ref()).expect("it upserts");
        step.head.create_log(context, pinned).await?;
        let tombstones = (&step.tombstones[..], upsert.tombstone_ttl);
        let rows = blocking(|| {
            log.rows(&mut step.head, (context.clock)(), step.intent.as_ref(), tombstones)
        });
        write(context, pinned, lock, &rows).await?;
        // After the write, so that a slice has each key from here or from the log.
        let mut marks = Vec::from_iter(step.tombstones.iter().map(|tombstone| tombstone.mark));
        marks.sort_unstable_by_key(Mark::rank);
        if !marks.is_empty() {
            self.claim_marks(context, &step.scheme, &marks).await?;
        }
        Ok(())
    }

    /// An ordinary attempt sends each row, once no replica shows its key.
    async fn insert(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        views: &mut ViewWatch,
        step: &mut Step,
    ) -> Result<(), Fault> {
        if step.rows.rows.is_empty() {
            return Ok(());
        }
        let groups = blocking(|| plan(&step.rows, &pinned.table, &[], (context.clock)()));
        let round =
            Round::new(context, step.scheme.clone(), Role::Resolved, pinned, &mut step.rows, views);
        self.run(round, groups).await?;
        match step.rows.rows.iter().all(|row| row.state == State::Settled) {
            true => Ok(()),
            false => Err(still_shown()),
        }
    }

    /// `dead` new rows have become dead letters, each in place of a change.
    fn settle_step(
        &self,
        context: &Context,
        batch: &mut Batch,
        step: Step,
        dead: u64,
    ) -> Result<(), Fault> {
        let (key, mut stored, mut dropped, mut unordered) =
            (&self.policy.columns, 0, Vec::new(), Vec::new());
        for (row, fate, _) in step.fates {
            match fate {
                Fate::Unordered => {
                    unordered.push(row);
                    continue;
                }
                _ if batch.rows[row].state.was_sent() => stored += 1,
                Fate::Applied => dropped.push((row, DropReason::Duplicate)),
                Fate::Repeat => dropped.push((row, DropReason::Repeat)),
                Fate::Stale => dropped.push((row, DropReason::Stale)),
            }
            batch.rows[row].state = State::Settled;
        }
        let stale = dropped.iter().filter(|(_, reason)| *reason == DropReason::Stale).count();
        {
            let row_counts = &mut context.accounting().row_counts;
            row_counts.stored += u64::saturating_sub(stored, dead);
            // Those came from another instance's intent.
            row_counts.received += dead.saturating_sub(stored);
            row_counts.stale += stale as u64;
            row_counts.duplicate += (dropped.len() - stale) as u64;
        }
        context.log_drops(batch, dropped, DropDetails { key, ..DropDetails::default() });
        context.dead_letter_refused(batch, step.refused, key)?;
        let reason = "weir: there is no telling whether the rows came before or after the last change \
                      of their keys: they were held, or have the version of a delete";
        unordered.sort_unstable();
        let reason = Exception::new(Code::INCORRECT_DATA, reason);
        context.dead_letter_rows(batch, &unordered, key, DropReason::Conflict, &reason)
    }
}

/// Returns once every replica that answers has carried the deletes out.
async fn delete(
    context: &Context,
    pinned: &mut Pinned,
    lock: &Lock,
    deletes: &mut [Delete],
) -> Result<(), Fault> {
    // The partitions go side by side. The wait for the last one makes the replica list them all.
    let Some(last) = deletes.last_mut() else { return Ok(()) };
    last.waits = true;
    let server = pinned.session.server().to_owned();
    let mut watcher = context.replicas.cluster().session(&|name| name == server).await?;
    for delete in &*deletes {
        let id = lock.statement_id();
        pinned.session.begin_delete(&id, context.name(), delete, DELETE_TIME_MAX).await?;
        lock.confirm(&mut *watcher, &id).await?;
        context.metrics.deletes.inc();
        pinned.session.commit(&[], DELETE_TIME_MAX).await?;
    }
    let mut survey = context.replicas.everyone(&pinned.pin_state()).await?;
    await_replicas(context, pinned, &mut survey, DELETE_TIME_MAX).await
}

/// The lock is gone from a replica that has restarted, where a row of such a key may have come in.
async fn confirm_removed(context: &Context, pinned: &Pinned, step: &Step) -> Result<(), Fault> {
    if step.removed.rows() == 0 {
        return Ok(());
    }
    let mut survey = context.replicas.survey(&pinned.pin_state(), None).await?;
    context.metrics.lookups.inc();
    let answers = survey.lookup(&of_keys(&pinned.table, step.removed.clone())).await?;
    if answers.iter().all(|answer| answer.rows() == 0) { Ok(()) } else { Err(still_shown()) }
}

fn still_shown() -> Fault {
    Fault::passing("a replica still shows rows that were deleted").of(Cause::Replicas)
}
