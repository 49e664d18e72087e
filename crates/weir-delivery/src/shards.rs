//! The other shards of a table, and the rows that were rerouted to their journals.
//!
//! Each shard has a journal and a worker of its own. To each other the workers are as instances
//! are: they share the filter, and each announces its attempts by its open INSERT.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;
use weir_journal::{Durable, Seq};
use weir_upstream::{Cluster, Error, Replicas};

use crate::batch::{Batch, State};
use crate::context::Context;
use crate::entry::{Entry, SHAPES_MAX};
use crate::fault::Fault;
use crate::table::Table;

/// Up to this many INSERTs are rerouted as a record each, so that each learns its own outcome.
const SINGLE_RECORDS_MAX: usize = 32;
const RECORD_ROWS_MAX: usize = 8192;
/// For a journal that is full. The rows stay where they are meanwhile.
const ROOM_WAIT_MAX: Duration = Duration::from_millis(500);
/// Longer than a client waits for its commit.
const OUTCOME_LIFE: Duration = Duration::from_secs(30);

/// What one journal is told of the cluster.
#[async_trait]
pub trait Shards: Send + Sync {
    /// Of the shard that the journal is for. `None` for the configured replicas.
    fn number(&self) -> Option<u32>;

    async fn layout(&self) -> Result<Layout, Error>;

    /// The table's journal for one of [`Layout::others`].
    async fn journal(&self, id: u64) -> Result<Table, String>;
}

#[derive(Default)]
pub struct Layout {
    /// The same on all instances and shards for as long as the cluster is. Empty without shards.
    pub identity: String,
    pub others: Vec<OtherShard>,
}

pub struct OtherShard {
    pub id: u64,
    pub number: u32,
    pub cluster: Cluster,
}

pub(crate) struct Sibling {
    pub id: u64,
    pub number: u32,
    pub replicas: Replicas,
}

/// A [`Layout`], with the pins that outlast a round.
#[derive(Clone, Default)]
pub(crate) struct Siblings {
    pub identity: String,
    pub all: Vec<Arc<Sibling>>,
    /// Of this shard's table.
    own_identity: String,
}

pub(crate) struct Rerouted {
    /// The records of this journal that the rows came from.
    pub from: RangeInclusive<Seq>,
    pub to: Table,
    pub record: Durable,
    when: Instant,
}

#[derive(Default)]
pub(crate) struct Reroutes(Mutex<Vec<Arc<Rerouted>>>);

impl Rerouted {
    pub fn is_pending(&self) -> bool {
        self.to.is_pending_here(self.record.seq())
    }
}

impl Reroutes {
    pub fn matching(&self, wanted: impl Fn(&Rerouted) -> bool) -> Vec<Arc<Rerouted>> {
        self.0.lock().iter().filter(|rerouted| wanted(rerouted)).cloned().collect()
    }
}

impl Context {
    /// Call at the start of a round under a key.
    pub async fn find_siblings(&self, own_identity: &str) -> Result<(), Error> {
        let Some(shards) = &self.shards else { return Ok(()) };
        let (Layout { identity, others }, before) = (shards.layout().await?, self.siblings());
        let sibling = |OtherShard { id, number, cluster }| {
            let known = before.all.iter().find(|known| (known.id, known.number) == (id, number));
            let sibling = known.cloned().unwrap_or_else(|| {
                let replicas =
                    Replicas::new(cluster, self.name().clone(), self.replicas.insert_life());
                Arc::new(Sibling { id, number, replicas })
            });
            sibling.replicas.set_lookup(&self.replicas.keyed_table());
            sibling
        };
        let all = others.into_iter().map(sibling).collect();
        // The filter goes by the cluster's identity, which does not show that a table was replaced.
        if !identity.is_empty() && !["", own_identity].contains(&&*before.own_identity) {
            self.invalidate(Duration::ZERO).await;
        }
        *self.siblings.lock() = Siblings { identity, all, own_identity: own_identity.to_owned() };
        self.reroutes.0.lock().retain(|it| it.when.elapsed() < OUTCOME_LIFE || it.is_pending());
        Ok(())
    }

    pub fn siblings(&self) -> Siblings {
        self.siblings.lock().clone()
    }

    /// Moves rows to the journal of the shard that has their keys, and settles them here. After a
    /// crash they are moved again, which their keys make harmless.
    pub async fn reroute(
        &self,
        batch: &mut Batch,
        mut rows: Vec<usize>,
        to: &Sibling,
    ) -> Result<(), Fault> {
        let Some(shards) = self.shards.as_ref().filter(|_| !rows.is_empty()) else { return Ok(()) };
        let fault =
            |why| Fault::passing(format!("rows wait to be moved to shard {}: {why}", to.number));
        let table = shards.journal(to.id).await.map_err(fault)?;
        rows.sort_unstable();
        let keeps_apart = BTreeSet::from_iter(batch.seqs_of(&rows)).len() <= SINGLE_RECORDS_MAX;
        let mut rest = &rows[..];
        while let [first, ..] = *rest {
            let mut shapes = BTreeSet::new();
            let joins = |row: &&usize| {
                shapes.insert(batch.rows[**row].shape);
                shapes.len() <= SHAPES_MAX
                    && batch.conditions_of(**row) == batch.conditions_of(first)
                    && (!keeps_apart || batch.rows[**row].seq == batch.rows[first].seq)
            };
            let moved;
            (moved, rest) =
                rest.split_at(rest.iter().take(RECORD_ROWS_MAX).take_while(joins).count());
            // This journal has told the INSERT from its repeats already.
            let entry = Entry { token: Vec::new(), deduplicate: false, ..batch.entry(moved) };
            let record =
                table.accept(entry, ROOM_WAIT_MAX).await.map_err(|why| fault(why.to_string()))?;
            table.hurry();
            let from = batch.rows[first].seq..=batch.rows[moved[moved.len() - 1]].seq;
            let rerouted = Rerouted { from, to: table.clone(), record, when: Instant::now() };
            self.reroutes.0.lock().push(Arc::new(rerouted));
            moved.iter().for_each(|row| batch.rows[*row].state = State::Settled);
            self.accounting().row_counts.rerouted += moved.len() as u64;
        }
        Ok(())
    }
}
