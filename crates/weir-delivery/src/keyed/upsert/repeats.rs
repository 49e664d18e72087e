//! Tells a client's retry from a new change, by its token and its rows.
//!
//! An INSERT counts only once it is delivered. Before that, its retry on another instance may be
//! the copy that gets there first.

use std::collections::{BTreeSet, HashSet};

use weir_columns::Put;
use weir_journal::Seq;

use crate::batch::{Batch, Origin, State};
use crate::context::Context;
use crate::unkeyed::{Id, TokenCache, TokenEntry};

/// The records of a batch that repeat an INSERT.
#[derive(Default)]
pub(crate) struct Repeats {
    /// The original is in the batch too.
    pub(super) of_batch: BTreeSet<Seq>,
    pub(super) of_delivered: BTreeSet<Seq>,
}

impl Repeats {
    pub fn has(&self, seq: Seq) -> bool {
        self.of_batch.contains(&seq) || self.of_delivered.contains(&seq)
    }

    /// Call under the lock. INSERTs that were delivered before `not_before_ms` no longer count.
    pub async fn find(
        context: &Context,
        batch: &Batch,
        cache: &TokenCache,
        not_before_ms: u64,
    ) -> Self {
        let (mut repeats, mut seen, mut firsts) = (Self::default(), HashSet::new(), Vec::new());
        let mut seqs = Vec::from_iter(batch.rows.iter().map(|row| row.seq));
        seqs.dedup();
        for seq in seqs {
            match id(&batch.origins[&seq]) {
                Some(id) if seen.insert(id) => firsts.push((seq, id)),
                Some(_) => drop(repeats.of_batch.insert(seq)),
                None => {}
            }
        }
        let (name, ids) = (context.label(), Vec::from_iter(firsts.iter().map(|(_, id)| *id)));
        let entries = cache.recall(&name, &ids, (context.clock)(), not_before_ms).await;
        for ((seq, _), entry) in firsts.into_iter().zip(entries) {
            // After a crash the journal is read again from some earlier record, and all of it counts.
            if entry
                .is_some_and(|entry| (entry.journal_id, entry.seq) != (context.journal.id(), seq))
            {
                repeats.of_delivered.insert(seq);
            }
        }
        repeats
    }
}

/// The INSERTs with a token whose rows are all settled.
pub(crate) fn applied_tokens(context: &Context, batch: &Batch) -> Vec<(Id, TokenEntry)> {
    let (journal_id, seen_ms) = (context.journal.id(), (context.clock)());
    let records = batch.rows.chunk_by(|a, b| a.seq == b.seq);
    let settled = records.filter(|rows| rows.iter().all(|row| row.state == State::Settled));
    let entry = |seq: Seq| {
        let origin = &batch.origins[&seq];
        let content = origin.digest.to_le_bytes();
        Some((id(origin)?, TokenEntry { content, journal_id, seq, seen_ms }))
    };
    settled.filter_map(|rows| entry(rows[0].seq)).collect()
}

/// Without a token, the same rows again are a new change: a value may go back to what it was.
fn id(Origin { token, deduplicate, digest, .. }: &Origin) -> Option<Id> {
    if token.is_empty() || !deduplicate || *digest == 0 {
        return None;
    }
    let (mut bytes, mut id) = (Vec::from(digest.to_le_bytes()), Id::default());
    bytes.put_string(token);
    blake3::Hasher::new().update(&bytes).finalize_xof().fill(&mut id);
    Some(id)
}
