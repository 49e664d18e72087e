//! One round without a key: seal the batch into the outbox, and drain that.

use std::sync::Arc;

use weir_journal::Seq;
use weir_upstream::Pinned;

use super::repeats::Repeats;
use super::sealed::{SealedBatch, SealedBlock, Step};
use super::send::{Latest, Sender};
use super::state::Unkeyed;
use crate::accounting::DropReason;
use crate::batch::{Batch, State};
use crate::conditions::Conditions;
use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::held::Held;
use crate::keyed::{Keyed, Verdict};
use crate::parts::{Watermarks, visible};
use crate::plan::{Group, plan};
use crate::rejection::DropDetails;
use crate::views::ViewWatch;

impl Unkeyed {
    /// Moves the whole batch, which ends before the record `through`, into the empty outbox.
    /// Repeats of INSERTs from before `not_before_ms` count as new. `shadow` watches the rest.
    pub async fn seal(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        batch: &mut Batch,
        mut shadow: Option<&mut Keyed>,
        through: u64,
        not_before_ms: u64,
    ) -> Result<(), Fault> {
        self.reject_overtaken(context, pinned, batch).await?;
        let groups = blocking(|| plan(batch, &pinned.table, &[], (context.clock)()));
        let Repeats { rows: mut repeats, renewed, originals } =
            match pinned.table.remembers_blocks() {
                true => self.repeats(context, pinned, batch, &groups, not_before_ms).await?,
                false => Repeats::default(),
            };
        repeats.retain(|row| batch.rows[*row].state != State::Settled);
        let stays = |row: usize| batch.rows[row].state != State::Settled && !repeats.contains(&row);
        let thinned = |group: Group| {
            let kept: Vec<_> = (0..group.rows.len()).filter(|at| stays(group.rows[*at])).collect();
            let whole = kept.len() == group.rows.len();
            (!kept.is_empty()).then(|| if whole { group } else { group.take(&kept) })
        };
        let groups: Vec<_> = groups.into_iter().filter_map(thinned).collect();
        let mut watched = Vec::new();
        if let Some(keyed) = &mut shadow {
            let verdicts = keyed.watch(context, batch, &groups).await;
            let rows = groups.iter().flat_map(|group| group.rows.iter().copied());
            watched.extend(
                rows.zip(verdicts.concat()).filter(|(_, verdict)| *verdict != Verdict::Send),
            );
        }
        let sealed_block = |group: Group| SealedBlock {
            name: context.nonce(),
            seqs: batch.seqs_of(&group.rows),
            ties: if pinned.table.combines_rows() { group.ties() } else { Vec::new() },
            conditions: Arc::new(Conditions::new(group.client, &pinned.table)),
            block: group.block,
            ..SealedBlock::default()
        };
        let sealed_blocks = groups.into_iter().map(sealed_block).collect();
        let mut backlog_start = context.accounting().backlog_start((context.clock)());
        backlog_start.offsets.retain(|offset| offset.pending);
        let journal_id = context.journal.id();
        self.outbox
            .seal(SealedBatch {
                journal_id,
                through,
                sealed_blocks,
                backlog_start,
                ..SealedBatch::default()
            })
            .await?;

        self.repeated.extend(originals);
        context.accounting().row_counts.duplicate += repeats.len() as u64;
        let repeats = repeats.into_iter().map(|row| (row, DropReason::Repeat)).collect();
        context.log_drops(batch, repeats, DropDetails::default());
        shadow.inspect(|keyed| keyed.count_watched(context, batch, watched));
        let origins = std::mem::take(batch).origins.into_values();
        self.accepted_ms = origins.map(|origin| origin.accepted_ms).collect();
        self.token_cache.register(&renewed).await
    }

    /// The repeats of the `open` records, which are sorted. They are settled only with those.
    pub fn open_repeats(&mut self, open: &[Seq]) -> Vec<Seq> {
        let is_open = |(original, _): &(Seq, Seq)| open.binary_search(original).is_ok();
        if self.outbox.sealed.is_none() {
            self.repeated.retain(is_open);
        }
        self.repeated.iter().filter(|pair| is_open(pair)).map(|(_, repeat)| *repeat).collect()
    }

    /// Sends what the outbox holds.
    pub async fn drain(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        views: &mut ViewWatch,
        held: &mut Held,
    ) -> Result<(), Fault> {
        let Some(SealedBatch { journal_id, through, .. }) = self.outbox.sealed else {
            return Ok(());
        };
        // Release the journal first, since rows that the outbox replaces must never be read again.
        if journal_id == context.journal.id() {
            context.journal.release(through).await?;
        }
        held.clear(context).await?;
        let (latest, last_server) = (&mut self.latest, &mut self.last_server);
        let mut sender = Sender {
            context,
            pinned,
            views,
            held,
            latest,
            last_server,
            bisection: Default::default(),
        };
        while let Some(sealed_block) = self.outbox.next().await? {
            let step = sender.advance(sealed_block).await?;
            match &step {
                Step::Send(_) => *sender.latest = Latest { is_unsent: true, ..Latest::default() },
                Step::Done | Step::Split { .. } => *sender.latest = Latest::default(),
                Step::Reset => {}
            }
            self.outbox.step(step);
        }
        context.metrics.note_settled(std::mem::take(&mut self.accepted_ms), (context.clock)());
        if pinned.table.remembers_blocks() {
            match visible(pinned.session.list_parts(context.name()).await)? {
                Some(parts) => {
                    self.token_cache
                        .note_watermarks(journal_id, through, Watermarks::of(&parts))
                        .await?
                }
                None => pinned.session.ping().await?,
            }
        }
        Ok(())
    }
}
