//! Plans one step: what to delete, what to insert, and what to write to the change log first.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use weir_columns::Block;
use weir_upstream::{Delete, Pinned};
use weir_wire::Exception;

use super::change_log::{Head, Tombstone};
use super::changes::{KeyChanges, Keys, conform, key_block};
use super::fold::{Base, Fate, Folded, Version};
use super::images::{Assembled, Images};
use super::intent::Intent;
use super::repeats::Repeats;
use super::resolve::{Resolver, seq_of};
use super::stored::{Reader, await_replicas};
use crate::batch::{Batch, Origin, Row, State};
use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::keyed::keys::Scheme;
use crate::keyed::state::Keyed;
use crate::views::Identity;

/// How long a step waits for the replicas before it has written anything.
const PATIENCE: Duration = Duration::from_secs(3);
/// A step holds its stored rows about this many times over.
const COPIES: usize = 4;

pub(crate) struct Step {
    /// The keys whose stored rows go, as a block and each as bytes.
    pub old_keys: Block,
    pub identities: BTreeSet<Identity>,
    pub(super) scheme: Scheme,
    pub(super) head: Head,
    pub(super) intent: Option<Intent>,
    pub(super) tombstones: Vec<Tombstone>,
    pub(super) deletes: Vec<Delete>,
    /// The keys that a change or the last intent leaves without a row.
    pub(super) removed: Block,
    /// The new rows, each under the record of its last change.
    pub(super) rows: Batch,
    /// For rows of the batch: what became of each, and whether its key was written.
    pub(super) fates: Vec<(usize, Fate, bool)>,
    pub(super) refused: Vec<(usize, Arc<Exception>)>,
}

impl Keyed {
    /// Call under the lock. It writes nothing.
    pub async fn plan_step(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        batch: &Batch,
        repeats: &Repeats,
    ) -> Result<Step, Fault> {
        let (table, policy) = (pinned.table.clone(), self.policy.clone());
        let scheme = Scheme::for_filter(context, &policy, pinned)?;
        let (log, upsert) =
            scheme.change_log.as_ref().zip(policy.upsert.as_ref()).expect("it upserts");
        let mut survey = context.replicas.everyone(&pinned.pin_state()).await?;
        await_replicas(context, pinned, &mut survey, PATIENCE).await?;
        let mut head = log.head(&mut survey, context.name()).await?;
        let mut unfinished = head.unfinished.take();
        if let Some(intent) = &mut unfinished {
            conform(context, pinned, intent).await?;
        }

        let (mut images, unfinished) = (Images::new(&table, &policy), unfinished.as_ref());
        let mut keys =
            blocking(|| Keys::gather(self, &scheme, &mut images, (batch, repeats), unfinished))?;
        let bytes_max =
            unfinished.map_or(context.policy().max_bytes.div_ceil(COPIES), |_| usize::MAX);
        let mut reader =
            Reader { context, pinned, scheme: &scheme, row_bytes: &mut self.row_bytes };
        reader.read(&mut images, &mut keys, bytes_max).await?;
        let mut keys = keys.all;
        let may_be_deleted = |key: &&KeyChanges| {
            upsert.deleted.is_some() && key.intended.as_ref().unwrap_or(&key.current).is_none()
        };
        let absent = Vec::from_iter(keys.iter().filter(may_be_deleted).map(|key| &*key.key));
        let tombstones = log.tombstones(&mut survey, context.name(), absent.into_iter()).await?;
        let is_ambiguous = unfinished.is_some_and(|intent| intent.is_ambiguous);
        blocking(|| set_bases(&mut keys, &images, tombstones, is_ambiguous));

        let (merges, refused, completed) = (upsert.merges, BTreeMap::new(), HashMap::new());
        let mut resolver = Resolver {
            context,
            pinned,
            batch,
            images: &mut images,
            keys: &keys,
            merges,
            refused,
            completed,
        };
        let (folded, rows) = resolver.resolve().await?;
        let refused = resolver.refused.into_iter().collect();
        let planner =
            Planner { scheme: &scheme, images: &images, batch, keys: &keys, folded: &folded };
        Ok(Step { head, refused, ..blocking(|| planner.step(rows, unfinished.is_some())) })
    }
}

/// An intent that the table does not show as carried out comes before the stored row.
fn set_bases(
    keys: &mut [KeyChanges],
    images: &Images<'_>,
    mut tombstones: HashMap<Vec<u8>, Version>,
    is_ambiguous: bool,
) {
    let mut comparisons = HashMap::new();
    for key in keys {
        if let (Some(Some((new, _))), Some((stored, _)), false) =
            (&key.intended, &key.current, is_ambiguous)
        {
            let is_same = comparisons
                .entry(new.source)
                .or_insert_with(|| images.comparison(images.block(new.source)));
            if key.partitions.len() == 1 && is_same(new.row, *stored) {
                key.intended = None;
            }
        }
        key.base = match key.intended.as_ref().unwrap_or(&key.current) {
            Some((row, version)) => Base::Live(*row, version.clone()),
            None => tombstones.remove(&key.key).map_or(Base::Unknown, Base::Deleted),
        };
    }
}

struct Planner<'a> {
    scheme: &'a Scheme,
    images: &'a Images<'a>,
    batch: &'a Batch,
    keys: &'a [KeyChanges],
    folded: &'a [Folded],
}

impl Planner<'_> {
    fn step(&self, mut rows: Vec<Assembled>, follows_intent: bool) -> Step {
        let Self { keys, folded, .. } = *self;
        let is_written = self.written_keys(&rows);
        rows = rows.into_iter().filter_map(|rows| keep(rows, |at| is_written[at])).collect();
        let written = || (0..keys.len()).filter(|at| is_written[*at]);
        let old = Vec::from_iter(written().filter(|at| !keys[*at].partitions.is_empty()));
        let removed = self.key_block(written().filter(|at| folded[*at].layers.is_empty()));
        let tombstone = |at: usize| {
            let (key, mark) = (keys[at].key.clone(), keys[at].mark);
            Some(Tombstone { key, mark, version: folded[at].tombstone.clone()? })
        };
        let fates = folded.iter().zip(&is_written).flat_map(|(key, is_written)| {
            key.fates.iter().map(move |(row, fate)| (*row, *fate, *is_written))
        });
        Step {
            old_keys: self.key_block(old.iter().copied()),
            identities: old.iter().map(|at| keys[*at].key.clone()).collect(),
            scheme: self.scheme.clone(),
            head: Head::default(),
            intent: (follows_intent || !old.is_empty()).then(|| self.intent(&rows, &old)),
            tombstones: written().filter_map(tombstone).collect(),
            deletes: self.deletes(&old),
            removed,
            rows: self.as_batch(rows),
            fates: fates.collect(),
            refused: Vec::new(),
        }
    }

    /// For each key, whether the step changes what the table or the log holds of it. A tombstone
    /// is written again, since the one that shows may never have been committed.
    fn written_keys(&self, rows: &[Assembled]) -> Vec<bool> {
        let is_written = |(key, folded): (&KeyChanges, &Folded)| {
            key.intended.is_some() || folded.last_applied().is_some()
        };
        let mut flags = Vec::from_iter(self.keys.iter().zip(self.folded).map(is_written));
        for Assembled { block, members, .. } in rows {
            let is_same = self.images.comparison(block);
            for (row, at) in members.iter().enumerate() {
                if let KeyChanges {
                    intended: None, current: Some((stored, _)), partitions, ..
                } = &self.keys[*at]
                {
                    flags[*at] = partitions.len() > 1 || !is_same(row, *stored);
                }
            }
        }
        flags
    }

    /// A key without a stored row needs no intent: its changes in the journal give the same row again.
    fn intent(&self, rows: &[Assembled], old: &[usize]) -> Intent {
        let is_at_risk =
            |at: usize| self.keys[at].intended.is_some() || !self.keys[at].partitions.is_empty();
        let at_risk = |Assembled { block, conditions, members }: &Assembled| {
            let rows = Vec::from_iter((0..members.len()).filter(|row| is_at_risk(members[*row])));
            (!rows.is_empty()).then(|| (block.take(&rows), conditions.clone()))
        };
        Intent {
            is_ambiguous: old.iter().any(|at| self.keys[*at].intended.is_some()),
            removed: self
                .key_block(old.iter().copied().filter(|at| self.folded[*at].layers.is_empty())),
            rows: rows.iter().filter_map(at_risk).collect(),
        }
    }

    fn deletes(&self, old: &[usize]) -> Vec<Delete> {
        let mut partitions = BTreeMap::<_, BTreeSet<usize>>::new();
        for at in old {
            self.keys[*at]
                .partitions
                .iter()
                .for_each(|id| _ = partitions.entry(id).or_default().insert(*at));
        }
        let delete = |(id, keys): (&String, BTreeSet<usize>)| {
            Delete::of(self.images.table, id, &self.key_block(keys.into_iter()))
        };
        partitions.into_iter().flat_map(delete).collect()
    }

    fn key_block(&self, keys: impl Iterator<Item = usize>) -> Block {
        key_block(self.scheme, self.images, keys.map(|at| &self.keys[at]))
    }

    fn as_batch(&self, all: Vec<Assembled>) -> Batch {
        let mut batch = Batch::default();
        for (shape, Assembled { block, conditions, members }) in all.into_iter().enumerate() {
            for (index, at) in members.into_iter().enumerate() {
                let seq = seq_of(self.batch, &self.folded[at]);
                batch.rows.push(Row { seq, shape, index, state: State::Waiting });
                let origin =
                    || self.batch.origins.get(&seq).cloned().unwrap_or_else(Origin::default);
                batch.origins.entry(seq).or_insert_with(origin);
            }
            batch.shapes.push(block);
            batch.conditions.push(conditions);
        }
        batch
    }
}

fn keep(rows: Assembled, is_kept: impl Fn(usize) -> bool) -> Option<Assembled> {
    let (kept, members): (Vec<_>, Vec<_>) =
        rows.members.iter().copied().enumerate().filter(|(_, at)| is_kept(*at)).unzip();
    let block = if kept.len() == rows.members.len() { rows.block } else { rows.block.take(&kept) };
    (!kept.is_empty()).then_some(Assembled { block, members, conditions: rows.conditions })
}
