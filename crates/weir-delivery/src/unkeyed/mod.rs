//! Delivery to a table without a key. A block is fixed, with its token, before it is first sent,
//! and the server's deduplication window drops any resend.

mod ledger;
mod outbox;
mod repeats;

use tokio::time::Instant;
use weir_upstream::{Error, Insert, Pinned};
use weir_wire::Code;

pub(crate) use self::ledger::Ledger;
pub(crate) use self::outbox::Outbox;
use self::outbox::{Parcel, Sealed, Step};
use crate::batch::{Batch, State};
use crate::conform::conform;
use crate::context::{Context, blocking};
use crate::fault::{Fault, blames_rows};
use crate::plan::{Group, plan};
use crate::views::ViewWatch;

pub(crate) struct Unkeyed {
    pub outbox: Outbox,
    pub ledger: Ledger,
    /// Since when a repeat has waited for another instance.
    awaiting_since: Option<Instant>,
}

impl Unkeyed {
    pub fn new(outbox: Outbox, ledger: Ledger) -> Self {
        Self { outbox, ledger, awaiting_since: None }
    }

    /// Moves the whole batch, which ends before the record `through`, into the empty outbox.
    /// Repeats of INSERTs from before `not_before_ms` count as new.
    pub async fn seal(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        batch: &mut Batch,
        (through, not_before_ms): (u64, u64),
    ) -> Result<(), Fault> {
        let groups = blocking(|| plan(batch, &pinned.table, &[], (context.clock)()));
        if pinned.table.remembers_blocks {
            self.drop_repeats(context, pinned, (batch, &groups), not_before_ms).await?;
        }
        let parcel = |group: Group| {
            let row = |at: usize| &batch.rows[group.rows[at]];
            let kept: Vec<_> =
                (0..group.rows.len()).filter(|at| row(*at).state != State::Settled).collect();
            let seqs: Vec<_> = kept.iter().map(|at| row(*at).seq).collect();
            let whole = kept.len() == group.rows.len();
            let block = if whole { group.block } else { group.block.take(&kept) };
            (!kept.is_empty()).then(|| Parcel { token: context.nonce(), block, seqs })
        };
        let parcels = groups.into_iter().filter_map(parcel).collect();
        self.outbox.seal(Sealed { journal_id: context.journal.id(), through, parcels }).await?;
        *batch = Batch::default();
        Ok(())
    }

    /// Sends what the outbox holds.
    pub async fn drain(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        views: &mut ViewWatch,
    ) -> Result<(), Fault> {
        // First of all: records that the outbox replaces must never be read again.
        if let Some(sealed) = &self.outbox.sealed
            && sealed.journal_id == context.journal.id()
        {
            context.journal.release(sealed.through).await?;
        }
        while let Some(parcel) = self.outbox.next().await? {
            conform(&mut parcel.block, &pinned.table)?;
            let step = send(context, pinned, views, parcel).await?;
            self.outbox.step(step);
        }
        views.dismiss_doubts()
    }
}

async fn send(
    context: &Context,
    pinned: &mut Pinned,
    views: &mut ViewWatch,
    parcel: &Parcel,
) -> Result<Step, Fault> {
    let partition = views.partition(pinned, &parcel.block).await?;
    let mut ignore_view_errors = false;
    loop {
        let (token, fresh) = (parcel.token.clone(), context.insert(pinned, &parcel.block));
        let insert = Insert { token, repeatable: true, ignore_view_errors, ..fresh };
        context.open(pinned, &insert, &parcel.block).await?;
        partition.iter().try_for_each(|partition| views.doubt(partition))?;
        let Err(error) = pinned.session.finish(Some(parcel.block.clone())).await else {
            context.confirm_table(pinned).await?;
            context.metrics.blocks.inc();
            context.metrics.stored.inc_by(parcel.seqs.len() as u64);
            return Ok(Step::Done);
        };
        let in_view = partition.is_some() && error.to_string().contains("while pushing to view");
        if let Some(partition) = partition.as_ref().filter(|_| in_view || may_be_stored(&error)) {
            views.gap(context.name(), partition)?;
        }
        let Some(refusal) = blames_rows(&error) else { return Err(error.into()) };
        pinned.session.ping().await?;
        // A view's error may leave the block in the table, so other tokens would store it twice.
        if in_view && pinned.table.remembers_blocks && !ignore_view_errors {
            ignore_view_errors = true;
        } else if in_view || parcel.seqs.len() == 1 {
            let mut reason = refusal.clone();
            reason.message += if in_view { " (weir: the table may hold these rows)" } else { "" };
            context.dead_letter(parcel.block.clone(), parcel.seqs.iter().copied(), &reason)?;
            return Ok(Step::Done);
        } else {
            return Ok(Step::Split);
        }
    }
}

fn may_be_stored(error: &Error) -> bool {
    blames_rows(error).is_none() && error.code() != Some(Code::TOO_MANY_PARTS)
}
