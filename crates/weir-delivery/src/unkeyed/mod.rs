//! Delivery to a table without a key. A block is fixed, with its token, before it is first sent,
//! and the server's deduplication window drops any resend.

mod ledger;
mod outbox;
mod repeats;
mod send;

use std::collections::HashSet;

use tokio::time::Instant;
use weir_upstream::Pinned;

pub(crate) use self::ledger::Ledger;
pub(crate) use self::outbox::Outbox;
use self::outbox::{Parcel, Sealed};
use self::send::send;
use crate::batch::{Batch, State};
use crate::conform::conform;
use crate::context::{Context, blocking};
use crate::fault::Fault;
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
        let mut repeats = HashSet::new();
        if pinned.table.remembers_blocks {
            repeats.extend(self.repeats(context, pinned, (batch, &groups), not_before_ms).await?);
        }
        let parcel = |group: Group| {
            let row = |at: usize| &batch.rows[group.rows[at]];
            let stays = |at: &usize| {
                row(*at).state != State::Settled && !repeats.contains(&group.rows[*at])
            };
            let kept: Vec<_> = (0..group.rows.len()).filter(stays).collect();
            let seqs: Vec<_> = kept.iter().map(|at| row(*at).seq).collect();
            let whole = kept.len() == group.rows.len();
            let block = if whole { group.block } else { group.block.take(&kept) };
            (!kept.is_empty()).then(|| Parcel {
                token: context.nonce(),
                block,
                seqs,
                was_sent: false,
            })
        };
        let parcels = groups.into_iter().filter_map(parcel).collect();
        self.outbox.seal(Sealed { journal_id: context.journal.id(), through, parcels }).await?;
        context.metrics.duplicate.inc_by(repeats.len() as u64);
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
