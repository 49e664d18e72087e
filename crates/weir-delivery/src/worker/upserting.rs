//! Takes the steps that change stored rows under `on_conflict`.

use std::sync::atomic::Ordering;

use weir_upstream::Pinned;
use weir_views::Pass;

use super::Worker;
use super::mode::ActiveMode;
use crate::batch::State;
use crate::fault::{Cause, Fault};
use crate::keyed::{Repeats, Step, applied_tokens};
use crate::unkeyed::{Id, TokenEntry};
use crate::views::ANY_PARTITION;

impl Worker {
    /// Call before the lock is taken, which would hold up the other instances' new keys. No delete
    /// joins a queue of mutations: the changes gather meanwhile, and go together.
    pub(super) async fn await_turn(&mut self, pinned: &mut Pinned) -> Result<(), Fault> {
        self.await_unlock(pinned).await?;
        let mutations = pinned.session.mutations(self.context.name()).await?;
        if mutations.unfinished == 0 {
            return Ok(());
        }
        let failure = if mutations.failure.is_empty() { "" } else { ", of which one fails: " };
        let message = format!(
            "changes of stored keys wait for the table's mutations{failure}{}",
            mutations.failure
        );
        Err(Fault::passing(message).of(Cause::Replicas))
    }

    /// Call under the lock. It empties the batch.
    pub(super) async fn take_steps(
        &mut self,
        pass: Option<&dyn Pass>,
        pinned: &mut Pinned,
    ) -> Result<(), Fault> {
        let context = self.context.clone();
        if self.has_rows_in_doubt() {
            self.views.mark_all_dirty();
        }
        while let Some(keyed) =
            self.mode.upserting().filter(|_| !self.reading.batch.rows.is_empty())
        {
            let (batch, changed_ms) =
                (&self.reading.batch, self.signals.changed_ms.load(Ordering::Relaxed));
            let repeats =
                Repeats::find(&context, batch, &self.unkeyed.token_cache, changed_ms).await;
            if keyed.reroute_changes(&context, pinned, &mut self.reading.batch, &repeats).await? {
                self.release().await?;
                continue;
            }
            let step = keyed.plan_step(&context, pinned, &self.reading.batch, &repeats).await?;
            let gap = self.retract_step(pass, pinned, &step).await?;
            let keyed = self.mode.upserting().expect("the mode lasts for the round");
            keyed
                .apply_step(&context, pinned, (&mut self.reading.batch, &mut self.views), step)
                .await?;
            self.release().await?;
            gap.map_or(Ok(()), |gap| self.views.gaps.remove(gap))?;
        }
        Ok(())
    }

    async fn retract_step(
        &mut self,
        pass: Option<&dyn Pass>,
        pinned: &Pinned,
        step: &Step,
    ) -> Result<Option<u64>, Fault> {
        let is_concerned = self.views.readers().aggregate && !step.identities.is_empty();
        match (pass.filter(|_| is_concerned), &self.mode) {
            (Some(pass), ActiveMode::Enforce(keyed)) if !keyed.policy.append_views => {
                self.take_out(pass, pinned, &step.old_keys, &step.identities).await
            }
            // A pass knows only the key that is configured now.
            (Some(_), ActiveMode::FormerKey { .. }) => {
                self.views.gaps.mark(ANY_PARTITION, None).map(|()| None)
            }
            _ => Ok(None),
        }
    }

    /// With `--discard` no stored row is touched, and its changes count as delivered.
    pub(super) fn discard_changes(&mut self) {
        let open = self.reading.batch.rows.iter_mut().filter(|row| row.state != State::Settled);
        self.context.accounting().row_counts.stored +=
            open.map(|row| row.state = State::Settled).count() as u64;
    }

    /// Call before the batch drops its settled rows.
    pub(super) fn applied_tokens(&self) -> Vec<(Id, TokenEntry)> {
        match self.mode.upserts() {
            true => applied_tokens(&self.context, &self.reading.batch),
            false => Vec::new(),
        }
    }
}
