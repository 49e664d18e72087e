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
use crate::DropReason;
use crate::aside::Remark;
use crate::batch::{Batch, State};
use crate::conform::conform;
use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::keyed::{Keyed, Verdict};
use crate::plan::{Group, plan};
use crate::views::ViewWatch;

pub(crate) struct Unkeyed {
    pub outbox: Outbox,
    pub ledger: Ledger,
    /// Since when a repeat has waited for another instance.
    awaiting_since: Option<Instant>,
    /// When each record that the outbox replaces was accepted.
    accepted_ms: Vec<u64>,
}

impl Unkeyed {
    pub fn new(outbox: Outbox, ledger: Ledger) -> Self {
        Self { outbox, ledger, awaiting_since: None, accepted_ms: Vec::new() }
    }

    /// Moves the whole batch, which ends before the record `through`, into the empty outbox.
    /// Repeats of INSERTs from before `not_before_ms` count as new. `shadow` watches the rest.
    pub async fn seal(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        (batch, mut shadow): (&mut Batch, Option<&mut Keyed>),
        (through, not_before_ms): (u64, u64),
    ) -> Result<(), Fault> {
        let groups = blocking(|| plan(batch, &pinned.table, &[], (context.clock)()));
        let mut repeats = HashSet::new();
        if pinned.table.remembers_blocks {
            repeats.extend(self.repeats(context, pinned, (batch, &groups), not_before_ms).await?);
        }
        let stays = |row: usize| batch.rows[row].state != State::Settled && !repeats.contains(&row);
        let thinned = |group: Group| {
            let kept: Vec<_> = (0..group.rows.len()).filter(|at| stays(group.rows[*at])).collect();
            let whole = kept.len() == group.rows.len();
            (!kept.is_empty()).then(|| if whole { group } else { group.take(&kept) })
        };
        let groups: Vec<_> = groups.into_iter().filter_map(thinned).collect();
        let mut watched = Vec::new();
        if let Some(keyed) = &mut shadow {
            let verdicts = keyed.watch(context, pinned, (batch, &groups)).await;
            let rows = groups.iter().flat_map(|group| group.rows.iter().copied());
            watched.extend(rows.zip(verdicts.concat()).filter(|(_, of)| *of != Verdict::Send));
        }
        let parcel = |Group { block, rows, .. }: Group| {
            let seqs = rows.iter().map(|row| batch.rows[*row].seq).collect();
            Parcel { token: context.nonce(), block, seqs, was_sent: false }
        };
        let parcels = groups.into_iter().map(parcel).collect();
        let mut reach = context.books().reach((context.clock)());
        reach.offsets.retain(|of| of.pending);
        let journal_id = context.journal.id();
        self.outbox.seal(Sealed { journal_id, through, parcels, reach }).await?;

        context.books().tally.duplicate += repeats.len() as u64;
        let repeats = repeats.into_iter().map(|row| (row, DropReason::Repeat)).collect();
        context.log_drops(batch, repeats, Remark::default());
        shadow.inspect(|keyed| keyed.book_watched(context, batch, watched));
        let origins = std::mem::take(batch).origins.into_values();
        self.accepted_ms = origins.map(|origin| origin.accepted_ms).collect();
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
        context.books().release(context.journal.released());
        context.metrics.note_settled(std::mem::take(&mut self.accepted_ms), (context.clock)());
        views.dismiss_doubts()
    }
}
