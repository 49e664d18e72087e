//! Takes the first sealed block of the outbox one step further.

use std::sync::Arc;

use tokio::time::Instant;
use weir_upstream::{Computation, Error, Insert, PartName, Pinned};
use weir_views::DoubtKind;
use weir_wire::Exception;
use xxhash_rust::xxh3::xxh3_128;

use super::sealed::{SealedBlock, Step};
use crate::accounting::{DropReason, Dropped};
use crate::bad_rows::{BadRows, Bisection, Trial, members, separate};
use crate::conform::{Fit, confirm_columns, convert, fit};
use crate::context::Context;
use crate::entry::Entry;
use crate::fault::{Fault, blames_rows, calls_for_dry_run};
use crate::held::{Held, Hold, Record, part_label};
use crate::rejection::by_code;
use crate::sending::Sending;
use crate::views::ViewWatch;

/// What this process knows of the first sealed block's latest INSERT. It is not stored.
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
    pub bad_rows: BadRows,
    /// The server's refusal, if rows are to blame that no dry run finds.
    pub refusal: Option<Exception>,
    /// It was a resend, and failed as the original did.
    pub was_resent_in_vain: bool,
    /// Since when one replica alone has shown the rows.
    pub lone_since: Option<Instant>,
    /// The sealed block's held file could not be written, and may exist all the same.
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
    pub async fn advance(&mut self, sealed_block: &mut SealedBlock) -> Result<Step, Fault> {
        if self.held.holds.iter().any(|hold| hold.name == held_name(sealed_block)) {
            return Ok(Step::Done);
        } else if self.latest.stored_in.as_deref() == Some(self.pinned.shared_identity()) {
            return self.stored(sealed_block).await;
        } else if let Some((part, reason)) = self.latest.holding.clone() {
            return self.hold(sealed_block, part.as_ref(), &reason);
        } else if let Some(step) = self.conform(sealed_block).await? {
            return Ok(step);
        }
        match sealed_block.sending.clone() {
            None => self.prepare(sealed_block).await,
            Some(sending) if self.latest.is_unsent => self.send(sealed_block, &sending).await,
            Some(sending) => match self.resolve(sealed_block, &sealed_block.block, &sending).await?
            {
                Some(step) => Ok(step),
                None => self.send(sealed_block, &sending).await,
            },
        }
    }

    async fn conform(&mut self, sealed_block: &mut SealedBlock) -> Result<Option<Step>, Fault> {
        let found = fit(&sealed_block.block, &sealed_block.conditions, &self.pinned.table);
        if found != Fit::Exact {
            confirm_columns(self.context, self.pinned).await?;
        }
        match found {
            Fit::Exact => Ok(None),
            Fit::Convert(retyped) => {
                let bad_rows = convert(
                    self.context,
                    self.pinned,
                    &mut sealed_block.block,
                    &retyped,
                    &sealed_block.seqs,
                )
                .await?;
                (!bad_rows.is_empty()).then(|| self.reject(sealed_block, bad_rows)).transpose()
            }
            Fit::Wait(reason) if sealed_block.sending.is_none() || self.latest.is_unsent => {
                self.hold(sealed_block, None, &reason).map(Some)
            }
            Fit::Wait(reason) => self.resolve_mismatch(sealed_block, &reason).await.map(Some),
        }
    }

    /// Looks for the rows by the columns that they still share with the table.
    async fn resolve_mismatch(
        &mut self,
        sealed_block: &SealedBlock,
        reason: &str,
    ) -> Result<Step, Fault> {
        let table = self.pinned.table.clone();
        let columns = sealed_block
            .block
            .fields
            .iter()
            .cloned()
            .zip(sealed_block.block.columns.iter().cloned());
        let block = columns
            .filter(|(bad_row, _)| {
                table.column(&bad_row.name).is_some_and(|now| now.type_name == bad_row.type_name)
            })
            .collect();
        let sending =
            Sending { token: String::new(), ..sealed_block.sending.clone().unwrap_or_default() };
        let step = self.resolve(sealed_block, &block, &sending).await?;
        step.ok_or_else(|| Fault::held(reason))
    }

    async fn prepare(&mut self, sealed_block: &mut SealedBlock) -> Result<Step, Fault> {
        if !self.latest.bad_rows.is_empty() {
            return self.reject(sealed_block, self.latest.bad_rows.clone());
        } else if let Some(reason) = self.latest.refusal.clone() {
            return self.bisect(sealed_block, &reason);
        }
        let views = self.views.definitions();
        if sealed_block.views_refuse.is_none() && !views.is_empty() {
            let bad_rows = self
                .trial(sealed_block, Computation::Views(&views))
                .bad_rows(self.pinned, &sealed_block.seqs)
                .await?;
            if !bad_rows.is_empty() && self.pinned.table.is_null() {
                // No table would keep the rows for the view.
                return self.reject(sealed_block, bad_rows);
            } else if !bad_rows.is_empty() {
                let tie =
                    |row| self.pinned.table.combines_rows().then(|| sealed_block.ties.get(row));
                return Ok(Step::Split {
                    numbers: separate(sealed_block.seqs.len(), &bad_rows, tie),
                    by_views: true,
                });
            }
            sealed_block.views_refuse = Some(false);
        }
        let pin_is_new = self.last_server.as_deref() != Some(self.pinned.session.server());
        Ok(Step::Send(Sending::new(self.context, self.pinned, &views, pin_is_new).await?))
    }

    async fn send(&mut self, sealed_block: &SealedBlock, sending: &Sending) -> Result<Step, Fault> {
        assert!(!sending.token.is_empty(), "without its token, a resend could be stored twice");
        let (context, is_resend) = (self.context, !self.latest.is_unsent);
        let partition = self.views.partition(self.pinned, &sealed_block.block).await?;
        let (token, ignore_view_errors) =
            (sending.token.clone(), sealed_block.views_refuse == Some(true));
        let check = self.views.begin_quorum_check(context, self.pinned).await?;
        let client = sealed_block.conditions.client();
        let fresh = context.insert(self.pinned, &sealed_block.block, client, check.as_ref());
        context
            .open(self.pinned, &Insert { token, ignore_view_errors, ..fresh }, &sealed_block.block)
            .await?;
        if self.pinned.table.has_views {
            self.views.check_lock(context, self.pinned).await?;
        }
        let mut intent = None;
        if let Some(partition) = &partition {
            let kind = if ignore_view_errors { DoubtKind::Refused } else { DoubtKind::Sent };
            let record = self.views.record(
                context,
                &self.pinned.table,
                kind,
                partition,
                &sealed_block.block,
            );
            intent = Some(self.views.log_intent(&record).await?);
        }
        context.checkpoint().await?;
        // The original of a resend may still run, whatever the resend's answer.
        let is_alone = !is_resend || self.latest.was_answered;
        *self.latest = Latest::default();
        let sent = context.finish(self.pinned, Some(&sealed_block.block), check.as_ref()).await;
        self.latest.has_finished = sent.as_ref().err().is_none_or(Error::has_finished);
        self.latest.was_answered = is_alone && sent.as_ref().err().is_none_or(Error::was_answered);
        let Err(error) = sent else {
            intent.filter(|_| !ignore_view_errors).inspect(|intent| self.views.note_clean(*intent));
            if is_resend && self.pinned.copies() > 1 {
                // A resend that the server drops succeeds at once, even if the original has one
                // copy.
                context
                    .replicas
                    .quorum(&self.pinned.pin_state())
                    .await?
                    .await_copies(self.pinned.copies())
                    .await?;
            }
            *self.last_server =
                Some(self.pinned.session.server().to_owned()).filter(|_| !is_resend);
            self.latest.stored_in = Some(self.pinned.shared_identity().to_owned());
            return self.stored(sealed_block).await;
        };
        *self.last_server = None;
        if let Some(partition) = partition.filter(|_| check.is_some() && self.latest.has_finished) {
            // The views may have the rows on one replica only.
            self.views.mark_dirty(&partition);
        }
        if calls_for_dry_run(&error) {
            // The connection outlives a refusal, and a Pong shows that it is back in step.
            self.pinned.session.ping().await?;
            self.latest.refusal = blames_rows(&error).cloned();
            self.latest.was_resent_in_vain = is_resend;
            let bad_rows = self
                .trial(sealed_block, Computation::Table)
                .bad_rows(self.pinned, &sealed_block.seqs)
                .await?;
            // The table works out its own expressions before it writes anything.
            if !bad_rows.is_empty() && !is_resend {
                self.latest.refusal = None;
                self.latest.bad_rows = bad_rows;
                return Ok(Step::Reset);
            }
        }
        Err(error.into())
    }

    pub(super) async fn stored(&mut self, sealed_block: &SealedBlock) -> Result<Step, Fault> {
        self.context.confirm_table(self.pinned).await?;
        self.mark_dirty_if(sealed_block, sealed_block.views_refuse == Some(true)).await?;
        self.context.metrics.note_block(sealed_block.seqs.len());
        self.context.accounting().row_counts.stored += sealed_block.seqs.len() as u64;
        Ok(Step::Done)
    }

    /// For a block that the server refused and did not store.
    fn bisect(&mut self, sealed_block: &SealedBlock, reason: &Exception) -> Result<Step, Fault> {
        let all = Vec::from_iter(0..sealed_block.seqs.len());
        let Some([_, second]) = self.bisection.split(&all, &sealed_block.seqs) else {
            return self.dead_letter(sealed_block, &all, reason).map(|()| Step::Done);
        };
        let numbers = all.iter().map(|row| second.binary_search(row).is_ok().into()).collect();
        Ok(Step::Split { numbers, by_views: false })
    }

    fn reject(&mut self, sealed_block: &SealedBlock, bad_rows: BadRows) -> Result<Step, Fault> {
        let mut numbers = vec![0; sealed_block.seqs.len()];
        // One code at a time, so that a disk that fails in between repeats no letter.
        for (reason, rows) in by_code(bad_rows).into_iter().take(1) {
            self.dead_letter(sealed_block, &rows, &reason)?;
            rows.into_iter().for_each(|row| numbers[row] = Step::GONE);
        }
        Ok(Step::Split { numbers, by_views: false })
    }

    pub(super) fn dead_letter(
        &self,
        sealed_block: &SealedBlock,
        rows: &[usize],
        reason: &Exception,
    ) -> Result<(), Fault> {
        let (context, seqs) =
            (self.context, Vec::from_iter(rows.iter().map(|row| sealed_block.seqs[*row])));
        let letter = Some(context.dead_letter(
            sealed_block.block.take(rows),
            &sealed_block.conditions,
            &seqs,
            reason,
        )?);
        let line = Dropped::new((context.clock)(), DropReason::Refused, b"", rows.len());
        context.drops.lock().extend([Dropped { letter, ..line }]);
        Ok(())
    }

    pub(super) fn hold(
        &mut self,
        sealed_block: &SealedBlock,
        part: Option<&PartName>,
        reason: &str,
    ) -> Result<Step, Fault> {
        self.latest.holding = Some((part.cloned(), reason.to_owned()));
        let record = |(seq, rows): (usize, Vec<usize>)| {
            let (conditions, rows) =
                (Arc::clone(&sealed_block.conditions), sealed_block.block.take(&rows).into());
            let (accepted_ms, token) = ((self.context.clock)(), Vec::new());
            let entry = Entry { accepted_ms, token, deduplicate: false, conditions, rows };
            Record { seq: seq as u64, overtaken: true, digest: 0, entry }
        };
        let records = members(&Vec::from_iter(sealed_block.seqs.iter().map(|seq| *seq as usize)));
        let hold = Hold::new(
            held_name(sealed_block),
            part.map(part_label).unwrap_or_default(),
            reason.to_owned(),
        );
        self.held.hold_records(self.context, hold, records.into_iter().map(record).collect())?;
        Ok(Step::Done)
    }

    /// Reports that the views may be wrong for the sealed block's partition, if `applies`.
    pub(super) async fn mark_dirty_if(
        &mut self,
        sealed_block: &SealedBlock,
        applies: bool,
    ) -> Result<(), Fault> {
        if applies
            && let Some(partition) = self.views.partition(self.pinned, &sealed_block.block).await?
        {
            self.views.mark_dirty(&partition);
        }
        Ok(())
    }

    pub(super) fn trial<'b>(
        &self,
        sealed_block: &'b SealedBlock,
        computation: Computation<'b>,
    ) -> Trial<'b>
    where
        'a: 'b,
    {
        Trial {
            name: self.context.name(),
            client: sealed_block.conditions.client(),
            block: &sealed_block.block,
            computation,
        }
    }
}

fn held_name(sealed_block: &SealedBlock) -> String {
    format!("{:032x}", xxh3_128(sealed_block.name.as_bytes()))
}
