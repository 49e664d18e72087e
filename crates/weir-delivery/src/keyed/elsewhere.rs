//! Looks for keys on the other shards.
//!
//! A key can lie on any of them, whatever the sharding key says today. Only that shard can compare,
//! correct or replace its row, so the row is rerouted there.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;
use weir_columns::Block;
use weir_upstream::{Current, Lookup, Pinned, Survey};

use super::keys::Scheme;
use super::state::Keyed;
use super::upsert::Repeats;
use crate::batch::Batch;
use crate::context::Context;
use crate::fault::{Cause, Fault};
use crate::plan::indexed;
use crate::policy::KeyPolicy;
use crate::shards::Sibling;

const KEYS_PER_LOOKUP_MAX: usize = 50_000;
/// How often the lookups start over because a step has deleted and inserted rows meanwhile.
const TRIES: usize = 3;

pub(super) struct Found {
    /// For each key, the first shard that has it.
    pub holders: Vec<Option<Arc<Sibling>>>,
    /// Present if a shard could not be asked. It may have any of the other keys.
    pub fault: Option<Fault>,
}

impl Sibling {
    pub(super) fn blame(&self, fault: Fault) -> Fault {
        match fault {
            Fault::DeliveryError(why) => {
                let message =
                    format!("keys cannot be looked up on shard {}: {}", self.number, why.message);
                Fault::passing(message).of(Cause::Replicas)
            }
            fatal => fatal,
        }
    }
}

/// `own_insert` is the query id of the caller's open INSERT.
pub(super) async fn find(
    context: &Context,
    policy: &KeyPolicy,
    keys: &Block,
    own_insert: Option<&str>,
) -> Found {
    let siblings = context.siblings().all;
    let ask = async |sibling: &Sibling| {
        let pinned = sibling.replicas.pinned().await?;
        let mut survey = sibling.replicas.survey_from_afar(&pinned.pin_state(), own_insert).await?;
        held(context, policy, &pinned, &mut survey, keys).await
    };
    let answers = join_all(siblings.iter().map(|sibling| ask(sibling))).await;
    let mut found = Found { holders: vec![None; keys.rows()], fault: None };
    for (sibling, answer) in siblings.iter().zip(answers).rev() {
        match answer {
            Ok(rows) => rows.into_iter().for_each(|row| found.holders[row] = Some(sibling.clone())),
            Err(fault) => found.fault = Some(sibling.blame(fault)),
        }
    }
    found
}

/// The rows of `keys` that a shard has in its table, or remembers in its change log.
async fn held(
    context: &Context,
    policy: &KeyPolicy,
    pinned: &Pinned,
    survey: &mut Survey,
    keys: &Block,
) -> Result<Vec<usize>, Fault> {
    let scheme = Scheme::new(policy, &pinned.table, pinned.shared_identity())?;
    let (wanted, all) = (scheme.keys(keys)?, Vec::from_iter(0..keys.rows()));
    let names = Vec::from_iter(policy.columns.iter().map(String::as_str));
    for _ in 0..TRIES {
        let (mut blocks, mut serial) = (Vec::new(), 0);
        if let Some(log) = &scheme.change_log {
            let head = log.head(survey, context.name()).await?;
            blocks.extend(head.unfinished.iter().flat_map(|intent| intent.blocks()).cloned());
            serial = head.serial;
        }
        for rows in all.chunks(KEYS_PER_LOOKUP_MAX) {
            let (columns, indexed) = (scheme.fields.clone(), indexed(pinned.stored(), &names));
            context.metrics.lookups.inc();
            let lookup = Lookup { keys: keys.take(rows), indexed, columns, current: Current::Any };
            blocks.extend(survey.lookup(&lookup).await?);
        }
        let mut found = HashSet::new();
        for block in blocks.iter().filter(|block| block.rows() > 0) {
            let keys = scheme.keys(block)?;
            found.extend((0..block.rows()).map(|row| keys.of(row).to_vec()));
        }
        if let Some(log) = &scheme.change_log {
            let absent = Vec::from_iter(
                all.iter().map(|row| wanted.of(*row)).filter(|key| !found.contains(*key)),
            );
            found.extend(
                log.tombstones(survey, context.name(), absent.into_iter()).await?.into_keys(),
            );
            if log.head(survey, context.name()).await?.serial != serial {
                continue;
            }
        }
        return Ok(all.into_iter().filter(|row| found.contains(wanted.of(*row))).collect());
    }
    Err(Fault::passing("its rows keep changing"))
}

impl Keyed {
    /// Call under the lock, before a step. It settles the changes of the keys that another shard
    /// has, and returns whether there were any.
    pub async fn reroute_changes(
        &self,
        context: &Context,
        pinned: &Pinned,
        batch: &mut Batch,
        repeats: &Repeats,
    ) -> Result<bool, Fault> {
        let siblings = context.siblings().all;
        if siblings.is_empty() {
            return Ok(false);
        }
        let scheme = Scheme::new(&self.policy, &pinned.table, pinned.shared_identity())?;
        let changes =
            Vec::from_iter((0..batch.rows.len()).filter(|row| !repeats.has(batch.rows[*row].seq)));
        let (mut keys, mut rows) = (Block::new(scheme.fields.clone()), Vec::new());
        for (block, members) in batch.supplied(&changes) {
            keys.append(&scheme.project(&block, &Vec::from_iter(0..block.rows()))?);
            rows.extend(members);
        }
        let mut survey = context.replicas.everyone(&pinned.pin_state()).await?;
        let here = HashSet::<usize>::from_iter(
            held(context, &self.policy, pinned, &mut survey, &keys).await?,
        );
        let absent = Vec::from_iter((0..rows.len()).filter(|at| !here.contains(at)));
        if absent.is_empty() {
            return Ok(false);
        }
        self.await_lease().await?;
        let Found { holders, fault } = find(context, &self.policy, &keys.take(&absent), None).await;
        self.filter.end_lease().await;
        fault.map_or(Ok(()), Err)?;
        for sibling in &siblings {
            let own = absent
                .iter()
                .zip(&holders)
                .filter(|(_, holder)| holder.as_ref().is_some_and(|it| it.id == sibling.id));
            context.reroute(batch, own.map(|(at, _)| rows[*at]).collect(), sibling).await?;
        }
        Ok(holders.iter().any(Option::is_some))
    }
}
