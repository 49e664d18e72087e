//! Drops the client repeats that ClickHouse would have dropped, had it seen the client's INSERTs.
//!
//! The server forgets a partition's blocks when it is dropped, which weir may not see. So a repeat
//! of an earlier batch is dropped only as far as the table still has the original.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;
use weir_journal::Seq;
use weir_upstream::{Computation, Part, Pinned};
use weir_wire::{Code, Exception};

use super::lookup::{find, survives_merges};
use super::shares::{Share, Source, shares};
use super::state::Unkeyed;
use super::token_cache::{Id, TokenEntry};
use crate::accounting::DropReason;
use crate::bad_rows::Trial;
use crate::batch::Batch;
use crate::context::{Context, blocking};
use crate::derived::Derived;
use crate::fault::{Fault, may_blame_rows};
use crate::parts::{is_committed, visible};
use crate::plan::Group;

/// How long a repeat waits for another instance to deliver the original.
const PATIENCE: Duration = Duration::from_secs(10);
/// Likewise, if Redis has the original. It is then sure to come, at the latest from an heir.
const ADOPTION_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Repeats {
    /// The caller drops them all or none, because a share that has lost some rows would look like
    /// other rows under the same token.
    pub rows: HashSet<usize>,
    /// The shares that are stored although their id was known. They stand for it from now on.
    pub renewed: Vec<(Id, TokenEntry)>,
    /// Each record that has lost rows, after the record of this journal that they repeat.
    pub originals: Vec<(Seq, Seq)>,
}

/// A share that has an id, and the cache's entry for that id.
type Known<'a> = (&'a Share, Id, TokenEntry);

impl Unkeyed {
    pub(super) async fn repeats(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        batch: &mut Batch,
        groups: &[Group],
        not_before_ms: u64,
    ) -> Result<Repeats, Fault> {
        let (table, journal_id) = (pinned.table.clone(), context.journal.id());
        let source = Source {
            journal_id,
            seen_ms: (context.clock)(),
            identity: pinned.shared_identity(),
            table: &table,
        };
        let shares = blocking(|| shares(&source, batch, groups));
        let candidates: Vec<_> = shares.iter().map(|share| (share.id, share.token_entry)).collect();
        let name = context.label();
        let firsts = self.token_cache.first_entries(&name, &candidates, not_before_ms).await?;
        let known: Vec<Known<'_>> = shares
            .iter()
            .zip(candidates)
            .zip(firsts)
            .map(|((share, (id, _)), first)| (share, id, first))
            .collect();
        let still_there = self.still_there(context, pinned, batch, &known).await?;

        let is_own = |(share, _, first): &&Known<'_>| {
            (first.journal_id, first.seq) == (journal_id, share.token_entry.seq)
        };
        let mut position = known
            .iter()
            .filter(is_own)
            .map(|(_, id, _)| self.token_cache.position(id))
            .min()
            .unwrap_or(self.token_cache.count());
        let (mut repeats, mut reused, mut stored) =
            (Repeats::default(), Vec::new(), HashMap::new());
        for entry @ (share, id, first) in &known {
            let is_remembered = |since: u64, seen_ms: u64| {
                let age = share.token_entry.seen_ms.saturating_sub(seen_ms) / 1000;
                share.has_token
                    || (position.saturating_sub(since) <= table.deduplication_window
                        && table.deduplication_seconds.is_none_or(|limit| age < limit))
            };
            let (content, rows) = match stored.get(id) {
                Some((content, since, _)) if is_remembered(*since, u64::MAX) => {
                    (*content, share.rows.clone())
                }
                None if !is_own(&entry)
                    && is_remembered(self.token_cache.position(id), first.seen_ms) =>
                {
                    (
                        first.content,
                        share
                            .rows
                            .iter()
                            .copied()
                            .filter(|row| still_there.contains(row))
                            .collect(),
                    )
                }
                _ => (first.content, Vec::new()),
            };
            if content != share.token_entry.content && !rows.is_empty() {
                reused.extend(&share.rows);
                continue;
            }
            let local = (first.journal_id == journal_id).then_some(first.seq);
            let original =
                stored.get(id).map(|(.., seq)| *seq).or(local).filter(|_| !rows.is_empty());
            repeats.originals.extend(original.map(|seq| (seq, share.token_entry.seq)));
            if rows.len() < share.rows.len() {
                repeats.renewed.extend((!is_own(&entry)).then_some((*id, share.token_entry)));
                stored.insert(*id, (share.token_entry.content, position, share.token_entry.seq));
                position += 1;
            }
            repeats.rows.extend(rows);
        }
        let reason = "weir: an earlier INSERT with other rows had the same deduplication token";
        let reason = Exception::new(Code::INCORRECT_DATA, reason);
        context.dead_letter_rows(batch, &reused, &[], DropReason::Conflict, &reason)?;
        Ok(repeats)
    }

    /// Of the shares that came in an earlier batch too, the rows whose original is in the table.
    async fn still_there(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        batch: &Batch,
        known: &[Known<'_>],
    ) -> Result<HashSet<usize>, Fault> {
        let is_local = |first: &TokenEntry| first.journal_id == context.journal.id();
        let is_earlier =
            |(.., first): &&Known<'_>| !(is_local(first) && batch.origins.contains_key(&first.seq));
        let (local, foreign): (Vec<_>, Vec<_>) =
            known.iter().filter(is_earlier).partition(|(.., first)| is_local(first));
        // An earlier batch was released with all its copies, so any one of them is proof.
        let mut found = self.originals(context, pinned, batch, &local, 1).await?;
        found.extend(self.originals(context, pinned, batch, &foreign, pinned.copies()).await?);
        let is_awaited =
            |(share, ..): &&&Known<'_>| share.rows.iter().any(|row| !found.contains(row));
        let awaited =
            foreign.iter().filter(is_awaited).map(|(.., first)| (first.journal_id, first.seq));
        let awaited = BTreeSet::from_iter(awaited);
        if !awaited.is_empty() && self.keeps_waiting(context, &awaited).await {
            return Err(Fault::passing("a repeated INSERT waits for another instance's original"));
        }
        self.awaiting_since = None;
        Ok(found)
    }

    /// `originals` are records of other journals.
    async fn keeps_waiting(&mut self, context: &Context, originals: &BTreeSet<(u64, Seq)>) -> bool {
        let waited = self.awaiting_since.get_or_insert_with(Instant::now).elapsed();
        let copier =
            context.copier.as_ref().filter(|_| (PATIENCE..ADOPTION_PATIENCE).contains(&waited));
        let Some(copier) = copier else { return waited < PATIENCE };
        // Records leave a journal in order, so the last of each stands for all.
        for (journal_id, seq) in BTreeMap::from_iter(originals.iter().copied()) {
            if copier.is_held_elsewhere(journal_id, seq).await {
                self.was_original_held = true;
                return true;
            }
        }
        // It may have been delivered since the table was looked at.
        std::mem::take(&mut self.was_original_held)
    }

    /// The rows whose partition has not been dropped since their original, and that `copies`
    /// replicas show if merges keep them. The pinned one alone may be behind, or show a part that
    /// was never committed.
    async fn originals(
        &self,
        context: &Context,
        pinned: &mut Pinned,
        batch: &Batch,
        shares: &[&Known<'_>],
        copies: usize,
    ) -> Result<HashSet<usize>, Fault> {
        let firsts = shares.iter().flat_map(|(share, _, first)| {
            share
                .rows
                .iter()
                .map(move |row| (*row, (share.token_entry.content == first.content, first)))
        });
        let (firsts, mut found) = (HashMap::<_, _>::from_iter(firsts), HashSet::new());
        if firsts.is_empty() {
            return Ok(found);
        }
        let (table, pin_state) = (pinned.table.clone(), pinned.pin_state());
        let parts =
            visible(context.replicas.quorum(&pin_state).await?.list_parts(context.name()).await)?;
        let oldest = parts
            .as_deref()
            .map(|parts| Vec::from_iter(parts.iter().map(|parts| oldest_blocks(parts))));
        let mut replicas = context.replicas.quorum(&pin_state).await?;
        for (block, rows) in batch.supplied(&Vec::from_iter(
            shares.iter().flat_map(|(share, ..)| share.rows.iter().copied()),
        )) {
            let (name, client) = (context.name(), batch.conditions_of(rows[0]).client());
            let trial =
                Trial { name, client, block: &block, computation: Computation::PartitionIds };
            let is_stable = Derived::new(&table, &block).is_stable(&table.partition_key);
            let partitions = match trial.partition_ids(pinned).await {
                Err(error) if may_blame_rows(&error).is_none() => return Err(error.into()),
                partitions => partitions.ok().filter(|_| is_stable).unwrap_or_default(),
            };
            let seen = find(context, &mut replicas, &table, &block, survives_merges).await?;
            for (at, row) in rows.into_iter().enumerate() {
                let (is_same, first) = firsts[&row];
                let is_intact =
                    oldest.as_ref().zip(partitions.get(at)).map(|(oldest, partition)| {
                        let highest =
                            self.token_cache.watermark(partition, first).unwrap_or(u64::MAX);
                        let has_old = |blocks: &&HashMap<&str, u64>| {
                            blocks.get(&**partition).is_some_and(|block| *block <= highest)
                        };
                        oldest.iter().filter(has_old).count() >= copies
                    });
                let is_shown = seen.as_ref().filter(|_| is_same).map(|seen| {
                    let holders = seen
                        .iter()
                        .map(|replica| replica[at].clone())
                        .filter(|parts| !parts.is_empty());
                    holders.clone().count() >= copies && (copies == 1 || is_committed(holders))
                });
                let is_there =
                    is_intact.or(is_shown).unwrap_or(!is_same) && is_shown.unwrap_or(true);
                found.extend(is_there.then_some(row));
            }
        }
        context.confirm_table(pinned).await?;
        Ok(found)
    }

    /// Later rows may have reached the table while these were held. Where the last row of a sorting
    /// key wins, one whose key is stored could undo a newer row, so it becomes a dead letter.
    pub(super) async fn reject_overtaken(
        &self,
        context: &Context,
        pinned: &mut Pinned,
        batch: &mut Batch,
    ) -> Result<(), Fault> {
        let rows: Vec<_> =
            (0..batch.rows.len()).filter(|row| batch.origin(*row).overtaken).collect();
        if rows.is_empty() || !pinned.table.is_replacing() {
            return Ok(());
        }
        let (mut replicas, mut taken) =
            (context.replicas.quorum(&pinned.pin_state()).await?, Vec::new());
        for (block, rows) in batch.supplied(&rows) {
            let seen = find(context, &mut replicas, &pinned.table, &block, survives_merges).await?;
            let is_taken =
                |at: &usize| seen.iter().flatten().any(|replica| !replica[*at].is_empty());
            taken.extend((0..rows.len()).filter(is_taken).map(|at| rows[at]));
        }
        let reason =
            "weir: the rows were held, and the table may have newer ones with their sorting key";
        context.dead_letter_rows(
            batch,
            &taken,
            &[],
            DropReason::Conflict,
            &Exception::new(Code::INCORRECT_DATA, reason),
        )
    }
}

/// The lowest block of each partition that has rows.
fn oldest_blocks(parts: &[Part]) -> HashMap<&str, u64> {
    let mut oldest = HashMap::new();
    for Part { name, .. } in parts.iter().filter(|part| part.active && part.rows > 0) {
        let block = oldest.entry(&*name.partition).or_insert(name.min_block);
        *block = name.min_block.min(*block);
    }
    oldest
}
