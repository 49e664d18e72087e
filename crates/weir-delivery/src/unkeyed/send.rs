//! Takes the first parcel of the outbox one step further.

use std::sync::Arc;

use tokio::time::Instant;
use weir_upstream::{Computation, Error, Insert, PartName, Pinned};
use weir_wire::Exception;
use xxhash_rust::xxh3::xxh3_128;

use super::sealed::{Parcel, Step};
use crate::aside::by_code;
use crate::books::{DropReason, Dropped};
use crate::conform::{Fit, confirm_columns, convert, fit};
use crate::context::Context;
use crate::culprits::{Bisection, Culprits, Trial, members, separate};
use crate::entry::Entry;
use crate::fault::{Fault, blames_rows, may_blame_rows};
use crate::held::{Held, Hold, Record, part_label};
use crate::sending::Sending;
use crate::views::ViewWatch;

/// What this process knows of the first parcel's latest INSERT. It is not stored.
#[derive(Default)]
pub(super) struct Latest {
    /// The step that announces it is written, and its rows have not left yet.
    pub is_unsent: bool,
    /// When weir first asked whether it still runs.
    pub awaited_since: Option<Instant>,
    /// The server has said how it ended.
    pub was_answered: bool,
    /// The table in which it is known to have stored the block.
    pub stored_in: Option<String>,
    /// It ran to its end, views and all.
    pub has_finished: bool,
    /// The rows that a dry run has found to blame for its refusal.
    pub culprits: Culprits,
    /// The server's refusal, if rows are to blame that no dry run finds.
    pub refusal: Option<Exception>,
    /// It was a resend, and failed as the original did.
    pub was_resent_in_vain: bool,
    /// Since when one replica alone has shown the rows.
    pub lone_since: Option<Instant>,
    /// The parcel's held file could not be written, and may exist all the same.
    pub holding: Option<(Option<PartName>, String)>,
}

pub(super) struct Sender<'a> {
    pub context: &'a Context,
    pub pinned: &'a mut Pinned,
    pub views: &'a mut ViewWatch,
    pub held: &'a mut Held,
    pub latest: &'a mut Latest,
    /// The replica that took the last block.
    pub last_server: &'a mut Option<String>,
    pub bisection: Bisection,
}

impl<'a> Sender<'a> {
    pub async fn advance(&mut self, parcel: &mut Parcel) -> Result<Step, Fault> {
        if self.held.holds.iter().any(|hold| hold.name == held_name(parcel)) {
            return Ok(Step::Done);
        } else if self.latest.stored_in.as_deref() == Some(self.pinned.shared_identity()) {
            return self.stored(parcel).await;
        } else if let Some((part, reason)) = self.latest.holding.clone() {
            return self.hold(parcel, part.as_ref(), &reason);
        } else if let Some(step) = self.conform(parcel).await? {
            return Ok(step);
        }
        match parcel.sending.clone() {
            None => self.prepare(parcel).await,
            Some(sending) if self.latest.is_unsent => self.send(parcel, &sending).await,
            Some(sending) => match self.resolve(parcel, &parcel.block, &sending).await? {
                Some(step) => Ok(step),
                None => self.send(parcel, &sending).await,
            },
        }
    }

    async fn conform(&mut self, parcel: &mut Parcel) -> Result<Option<Step>, Fault> {
        let found = fit(&parcel.block, &parcel.conditions, &self.pinned.table);
        if found != Fit::Exact {
            confirm_columns(self.context, self.pinned).await?;
        }
        match found {
            Fit::Exact => Ok(None),
            Fit::Convert(retyped) => {
                let culprits =
                    convert(self.context, self.pinned, &mut parcel.block, &retyped, &parcel.seqs)
                        .await?;
                (!culprits.is_empty()).then(|| self.reject(parcel, culprits)).transpose()
            }
            Fit::Wait(reason) if parcel.sending.is_none() || self.latest.is_unsent => {
                self.hold(parcel, None, &reason).map(Some)
            }
            Fit::Wait(reason) => self.resolve_misfit(parcel, &reason).await.map(Some),
        }
    }

    /// Looks for the rows by the columns that they still share with the table.
    async fn resolve_misfit(&mut self, parcel: &Parcel, reason: &str) -> Result<Step, Fault> {
        let table = self.pinned.table.clone();
        let columns = parcel.block.fields.iter().cloned().zip(parcel.block.columns.iter().cloned());
        let block = columns
            .filter(|(of, _)| {
                table.column(&of.name).is_some_and(|now| now.type_name == of.type_name)
            })
            .collect();
        let sending =
            Sending { token: String::new(), ..parcel.sending.clone().unwrap_or_default() };
        let step = self.resolve(parcel, &block, &sending).await?;
        step.ok_or_else(|| Fault::held(reason))
    }

    async fn prepare(&mut self, parcel: &mut Parcel) -> Result<Step, Fault> {
        if !self.latest.culprits.is_empty() {
            return self.reject(parcel, self.latest.culprits.clone());
        } else if let Some(reason) = self.latest.refusal.clone() {
            return self.bisect(parcel, &reason);
        }
        let views = self.views.definitions();
        if parcel.views_refuse.is_none() && !views.is_empty() {
            let culprits = self
                .trial(parcel, Computation::Views(&views))
                .culprits(self.pinned, &parcel.seqs)
                .await?;
            if !culprits.is_empty() {
                let tie = |row| self.pinned.table.combines_rows().then(|| parcel.ties.get(row));
                return Ok(Step::Split {
                    numbers: separate(parcel.seqs.len(), &culprits, tie),
                    by_views: true,
                });
            }
            parcel.views_refuse = Some(false);
        }
        let pin_is_new = self.last_server.as_deref() != Some(self.pinned.session.server());
        Ok(Step::Send(Sending::new(self.context, self.pinned, &views, pin_is_new).await?))
    }

    async fn send(&mut self, parcel: &Parcel, sending: &Sending) -> Result<Step, Fault> {
        assert!(!sending.token.is_empty(), "without its token, a resend could be stored twice");
        let (context, is_resend) = (self.context, !self.latest.is_unsent);
        let partition = self.views.partition(self.pinned, &parcel.block).await?;
        let (token, ignore_view_errors) =
            (sending.token.clone(), parcel.views_refuse == Some(true));
        let check = self.views.begin_quorum_check(context, self.pinned).await?;
        let client = parcel.conditions.client();
        let fresh = context.insert(self.pinned, &parcel.block, client, check.as_ref());
        context
            .open(self.pinned, &Insert { token, ignore_view_errors, ..fresh }, &parcel.block)
            .await?;
        if let Some(partition) = &partition {
            self.views.log_intent(partition).await?;
        }
        // The original of a resend may still run, whatever the resend's answer.
        let is_alone = !is_resend || self.latest.was_answered;
        *self.latest = Latest::default();
        let sent = context.finish(self.pinned, Some(&parcel.block), check.as_ref()).await;
        self.latest.has_finished = matches!(sent, Ok(()) | Err(Error::QuorumUnconfirmed));
        self.latest.was_answered =
            is_alone && (self.latest.has_finished || matches!(sent, Err(Error::Refused(_))));
        let Err(error) = sent else {
            if is_resend && self.pinned.copies() > 1 {
                // A resend that the server drops succeeds at once, even if the original has one copy.
                context
                    .replicas
                    .quorum(&self.pinned.vantage())
                    .await?
                    .await_copies(self.pinned.copies())
                    .await?;
            }
            *self.last_server =
                Some(self.pinned.session.server().to_owned()).filter(|_| !is_resend);
            self.latest.stored_in = Some(self.pinned.shared_identity().to_owned());
            return self.stored(parcel).await;
        };
        *self.last_server = None;
        if let Some(partition) = partition.filter(|_| check.is_some() && self.latest.has_finished) {
            // The views may have the rows on one replica only.
            self.views.mark_dirty(context.name(), &partition)?;
        }
        if may_blame_rows(&error).is_some() {
            // The connection outlives a refusal, and a Pong shows that it is back in step.
            self.pinned.session.ping().await?;
            self.latest.refusal = blames_rows(&error).cloned();
            self.latest.was_resent_in_vain = is_resend;
            let culprits =
                self.trial(parcel, Computation::Table).culprits(self.pinned, &parcel.seqs).await?;
            // The table works out its own expressions before it writes anything.
            if !culprits.is_empty() && !is_resend {
                self.latest.refusal = None;
                self.latest.culprits = culprits;
                return Ok(Step::Reset);
            }
        }
        Err(error.into())
    }

    pub(super) async fn stored(&mut self, parcel: &Parcel) -> Result<Step, Fault> {
        self.context.confirm_table(self.pinned).await?;
        self.mark_dirty_if(parcel, parcel.views_refuse == Some(true)).await?;
        self.context.metrics.note_block(parcel.seqs.len());
        self.context.books().tally.stored += parcel.seqs.len() as u64;
        Ok(Step::Done)
    }

    /// For a block that the server refused and did not store.
    fn bisect(&mut self, parcel: &Parcel, reason: &Exception) -> Result<Step, Fault> {
        let all = Vec::from_iter(0..parcel.seqs.len());
        let Some([_, second]) = self.bisection.split(&all, &parcel.seqs) else {
            return self.dead_letter(parcel, &all, reason).map(|()| Step::Done);
        };
        let numbers = all.iter().map(|row| second.binary_search(row).is_ok().into()).collect();
        Ok(Step::Split { numbers, by_views: false })
    }

    fn reject(&mut self, parcel: &Parcel, culprits: Culprits) -> Result<Step, Fault> {
        let mut numbers = vec![0; parcel.seqs.len()];
        // One code at a time, so that a disk that fails in between repeats no letter.
        for (reason, rows) in by_code(culprits).into_iter().take(1) {
            self.dead_letter(parcel, &rows, &reason)?;
            rows.into_iter().for_each(|row| numbers[row] = Step::GONE);
        }
        Ok(Step::Split { numbers, by_views: false })
    }

    pub(super) fn dead_letter(
        &self,
        parcel: &Parcel,
        rows: &[usize],
        reason: &Exception,
    ) -> Result<(), Fault> {
        let (context, seqs) =
            (self.context, Vec::from_iter(rows.iter().map(|row| parcel.seqs[*row])));
        let letter = Some(context.dead_letter(
            parcel.block.take(rows),
            &parcel.conditions,
            &seqs,
            reason,
        )?);
        let line = Dropped::new((context.clock)(), DropReason::Refused, b"", rows.len());
        context.drops.lock().extend([Dropped { letter, ..line }]);
        Ok(())
    }

    pub(super) fn hold(
        &mut self,
        parcel: &Parcel,
        part: Option<&PartName>,
        reason: &str,
    ) -> Result<Step, Fault> {
        self.latest.holding = Some((part.cloned(), reason.to_owned()));
        let record = |(seq, rows): (usize, Vec<usize>)| {
            let (conditions, rows) =
                (Arc::clone(&parcel.conditions), parcel.block.take(&rows).into());
            let (accepted_ms, token) = ((self.context.clock)(), Vec::new());
            let entry = Entry { accepted_ms, token, deduplicate: false, conditions, rows };
            Record { seq: seq as u64, overtaken: true, entry }
        };
        let records = members(&Vec::from_iter(parcel.seqs.iter().map(|seq| *seq as usize)));
        let hold = Hold::new(
            held_name(parcel),
            part.map(part_label).unwrap_or_default(),
            reason.to_owned(),
        );
        self.held.hold_records(self.context, hold, records.into_iter().map(record).collect())?;
        Ok(Step::Done)
    }

    /// Reports that the views may be wrong for the parcel's partition, if `applies`.
    pub(super) async fn mark_dirty_if(
        &mut self,
        parcel: &Parcel,
        applies: bool,
    ) -> Result<(), Fault> {
        if applies && let Some(partition) = self.views.partition(self.pinned, &parcel.block).await?
        {
            self.views.mark_dirty(self.context.name(), &partition)?;
        }
        Ok(())
    }

    pub(super) fn trial<'b>(&self, parcel: &'b Parcel, computation: Computation<'b>) -> Trial<'b>
    where
        'a: 'b,
    {
        Trial {
            name: self.context.name(),
            client: parcel.conditions.client(),
            block: &parcel.block,
            computation,
        }
    }
}

fn held_name(parcel: &Parcel) -> String {
    format!("{:032x}", xxh3_128(parcel.name.as_bytes()))
}
