//! Books the outcome of an attempt against the batch.

use std::collections::BTreeSet;

use weir_wire::{Code, Exception};

use super::attempt::{Outcome, Round};
use super::judge::Verdict;
use crate::DropReason;
use crate::aside::Remark;
use crate::batch::State;
use crate::fault::{Fault, blames_rows, is_from_view, wrote_nothing};
use crate::plan::Group;

impl Round<'_> {
    /// Returns the groups to attempt next, if the server blamed the rows: the two halves, or a
    /// single row once more, since a view's error leaves it in the table.
    pub(super) async fn settle(
        &mut self,
        group: &Group,
        outcome: Outcome,
        key: &[String],
    ) -> Result<Vec<Group>, Fault> {
        let Outcome { verdicts, partition, sent } = outcome;
        let rows = || group.rows.iter().copied().zip(&verdicts);
        let was_found = |(row, verdict): (usize, &Verdict)| {
            self.batch.rows[row].state.was_sent()
                && matches!(verdict, Verdict::Duplicate | Verdict::Stale)
        };
        // A later correction can hide a row from the lookup, so a view's error counts at once.
        let missed = rows().any(was_found) || sent.as_ref().is_err_and(is_from_view);
        let gap = partition.filter(|_| missed);
        let mut outgoing = Vec::new();
        for (row, _) in rows().filter(|(_, verdict)| **verdict == Verdict::Send) {
            if !self.batch.rows[row].state.is_refused() {
                if !sent.as_ref().is_err_and(wrote_nothing) {
                    self.batch.rows[row].state = State::Sent;
                }
                outgoing.push(row);
            }
        }
        if let Some(partition) = gap {
            self.views.gap(self.context.name(), &partition)?;
        }
        let Err(error) = sent else {
            self.context.confirm_table(self.pinned).await?;
            self.context.metrics.note_block(outgoing.len());
            return self.release(group, &verdicts, key).map(|()| Vec::new());
        };
        let Some(refusal) = blames_rows(&error).filter(|_| !outgoing.is_empty()) else {
            return Err(error.into());
        };
        // The connection outlives a refusal, and a Pong shows that it is back in step.
        self.pinned.session.ping().await?;
        let all = Vec::from_iter(0..group.rows.len());
        if let [row] = group.rows[..] {
            self.batch.rows[row].state = State::Refused(Box::new(refusal.clone()));
            return Ok(vec![group.take(&all)]);
        }
        Ok(all.chunks(all.len().div_ceil(2)).map(|half| group.take(half)).collect())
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
                (Verdict::Wait | Verdict::Unconfirmed(_), _) => continue,
                (Verdict::Send, State::Refused(refusal)) => {
                    refused.push((row, (**refusal).clone()));
                    continue;
                }
                (Verdict::Conflict(columns), _) => {
                    conflicts.push(row);
                    differing.extend(columns.iter().map(String::as_str));
                    continue;
                }
                (Verdict::Send, _) => stored += 1,
                _ if state.was_sent() => stored += 1,
                (Verdict::Duplicate, _) => dropped.push((row, DropReason::Duplicate)),
                (Verdict::Stale, _) => dropped.push((row, DropReason::Stale)),
            }
            *state = State::Settled;
        }
        let stale = dropped.iter().filter(|(_, reason)| *reason == DropReason::Stale).count();
        {
            let tally = &mut self.context.books().tally;
            tally.stored += stored;
            tally.stale += stale as u64;
            tally.duplicate += (dropped.len() - stale) as u64;
        }
        self.context.log_drops(self.batch, dropped, Remark { key, ..Remark::default() });
        for (row, refusal) in refused {
            self.context.set_aside(self.batch, (&[row], key), (DropReason::Refused, &refusal))?;
        }
        let message = format!(
            "weir: the table holds another row with the same key, which differs in {}",
            Vec::from_iter(differing).join(", ")
        );
        conflicts.sort_unstable();
        self.context.set_aside(
            self.batch,
            (&conflicts, key),
            (DropReason::Conflict, &Exception::new(Code::INCORRECT_DATA, message)),
        )
    }
}
