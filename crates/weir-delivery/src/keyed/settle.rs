//! Applies the outcome of an attempt to the rows of the batch.

use std::collections::BTreeSet;

use weir_upstream::Error;
use weir_wire::{Code, Exception};

use super::attempt::{Outcome, Role, Round};
use super::judge::Verdict;
use crate::accounting::DropReason;
use crate::batch::State;
use crate::fault::Fault;
use crate::plan::Group;
use crate::rejection::DropDetails;

impl Round<'_> {
    /// Returns the groups to attempt next, if the server blamed the rows.
    pub(super) async fn settle(
        &mut self,
        group: &Group,
        outcome: Outcome,
        key: &[String],
    ) -> Result<Vec<Group>, Fault> {
        let Outcome { verdicts, held, partition, misses_views, sent } = outcome;
        let has_finished = sent.as_ref().err().is_none_or(Error::has_finished);
        let (mut outgoing, mut is_dirty) = (Vec::new(), misses_views && has_finished);
        for (at, verdict) in verdicts.iter().enumerate() {
            let state = &mut self.batch.rows[group.rows[at]].state;
            match (verdict, &*state) {
                (
                    Verdict::Duplicate
                    | Verdict::Stale
                    | Verdict::Collapsed
                    | Verdict::Elsewhere(_),
                    State::Sent | State::Refused(_),
                ) => is_dirty = true,
                (Verdict::Send, State::Refused(_)) => {}
                (Verdict::Send, before) => {
                    // The table has given up a part that its views were fed from.
                    is_dirty |= *before == State::Written;
                    let now = if has_finished { State::Written } else { State::Sent };
                    outgoing.push((at, std::mem::replace(state, now)));
                }
                _ => {}
            }
        }
        // The lookup has shown that these are not stored.
        for at in held {
            let state = &mut self.batch.rows[group.rows[at]].state;
            if matches!(state, State::Sent | State::Written) {
                (*state, is_dirty) = (State::Waiting, true);
            }
        }
        let resends = outgoing.iter().any(|(_, before)| *before == State::Sent);
        // The views of a `Null` table run in no order, so another may have the rows already.
        let has_side_views = self.pinned.store.as_ref().is_some_and(|store| store.has_side_views);
        is_dirty |= resends && (has_side_views || self.views.has_lost_a_writer().await);
        if let Some(partition) = partition.filter(|_| is_dirty) {
            self.views.mark_dirty(&partition);
        }
        match sent {
            Ok(()) => {
                self.context.confirm_table(self.pinned).await?;
                self.context.metrics.note_block(outgoing.len());
                self.release(group, &verdicts, key)?;
                for sibling in self.context.siblings().all {
                    let own = group
                        .rows
                        .iter()
                        .zip(&verdicts)
                        .filter(|(_, verdict)| **verdict == Verdict::Elsewhere(sibling.id));
                    self.context
                        .reroute(self.batch, own.map(|(row, _)| *row).collect(), &sibling)
                        .await?;
                }
                Ok(Vec::new())
            }
            Err(error) if outgoing.is_empty() => Err(error.into()),
            Err(error) => self.narrow_down(group, outgoing, error).await,
        }
    }

    fn release(
        &mut self,
        group: &Group,
        verdicts: &[Verdict],
        key: &[String],
    ) -> Result<(), Fault> {
        let (mut stored, mut dropped) = (0, Vec::new());
        let (mut conflicts, mut differing) = (Vec::new(), BTreeSet::new());
        let mut refused = Vec::new();
        for (row, verdict) in group.rows.iter().copied().zip(verdicts) {
            let state = &mut self.batch.rows[row].state;
            match (verdict, &*state) {
                (Verdict::Wait | Verdict::Unconfirmed(_) | Verdict::Elsewhere(_), _) => continue,
                (Verdict::Send, State::Refused(refusal)) => {
                    refused.push((row, refusal.clone()));
                    continue;
                }
                (Verdict::Conflict(columns), _) => {
                    conflicts.push(row);
                    differing.extend(columns.iter().map(String::as_str));
                    continue;
                }
                (Verdict::Send | Verdict::Collapsed, _) => stored += 1,
                _ if state.was_sent() => stored += 1,
                (Verdict::Duplicate, _) => dropped.push((row, DropReason::Duplicate)),
                (Verdict::Stale, _) => dropped.push((row, DropReason::Stale)),
            }
            assert_ne!(*state, State::Settled, "each row is counted once");
            *state = State::Settled;
        }
        let stale = dropped.iter().filter(|(_, reason)| *reason == DropReason::Stale).count();
        if self.role != Role::Resolved {
            let row_counts = &mut self.context.accounting().row_counts;
            row_counts.stored += stored;
            row_counts.stale += stale as u64;
            row_counts.duplicate += (dropped.len() - stale) as u64;
        }
        self.context.log_drops(self.batch, dropped, DropDetails { key, ..DropDetails::default() });
        self.context.dead_letter_refused(self.batch, refused, key)?;
        let message = format!(
            "weir: the table holds another row with the same key, which differs in {}",
            Vec::from_iter(differing).join(", ")
        );
        conflicts.sort_unstable();
        self.context.dead_letter_rows(
            self.batch,
            &conflicts,
            key,
            DropReason::Conflict,
            &Exception::new(Code::INCORRECT_DATA, message),
        )
    }
}
