//! What a table's worker is given, and the steps that both ways of delivery share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::runtime::{Handle, RuntimeFlavor};
use weir_columns::Block;
use weir_filter::Store;
use weir_journal::{Journal, Seq};
use weir_upstream::{Cluster, Insert, Pinned, Replicas, TableName};
use weir_wire::Exception;

use crate::batch::{Batch, State};
use crate::fault::Fault;
use crate::metrics::TableMetrics;
use crate::views::Gaps;
use crate::{DeadLetter, DeadLetters, Metrics, Policy};

/// Refusals kept for the clients that wait for a commit.
const REFUSALS_MAX: usize = 4096;

/// Milliseconds since 1970. Safety never rests on it.
pub type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

/// Everything outside the process that delivery touches.
#[derive(Clone)]
pub struct Surroundings {
    pub cluster: Cluster,
    /// Redis, if there is one.
    pub shared_store: Option<Store>,
    /// Holds the filter when there is no Redis.
    pub local_store: Store,
    pub clock: Clock,
    pub metrics: Metrics,
}

pub(crate) struct Context {
    pub policy: Policy,
    pub journal: Journal,
    pub replicas: Replicas,
    pub letters: DeadLetters,
    pub view_gaps: Gaps,
    pub clock: Clock,
    pub metrics: TableMetrics,
    pub refusals: Mutex<BTreeMap<Seq, Exception>>,
}

impl Context {
    pub fn name(&self) -> &TableName {
        self.replicas.table()
    }

    /// Unique among all instances: a token that met another block's would drop rows.
    pub fn nonce(&self) -> String {
        format!("{:016x}{:011x}{:016x}", self.journal.id(), (self.clock)(), fastrand::u64(..))
    }

    /// An INSERT of `block`'s columns that nobody has seen before.
    pub fn insert(&self, pinned: &Pinned, block: &Block) -> Insert {
        let nonce = self.nonce();
        Insert {
            query_id: format!("{}{nonce}", self.name().query_id_prefix()),
            columns: block.fields.iter().map(|field| field.name.clone()).collect(),
            token: nonce,
            repeatable: false,
            copies: pinned.copies(),
            ignore_view_errors: false,
            life: self.replicas.insert_life(),
        }
    }

    /// Opens the INSERT and returns its header. The server would cast a column of another type.
    pub async fn open(
        &self,
        pinned: &mut Pinned,
        insert: &Insert,
        block: &Block,
    ) -> Result<Block, Fault> {
        let header = pinned.session.open(self.name(), insert).await?;
        if !same_types(&header, block) {
            return Err(Fault::passing("the table's columns are changing"));
        }
        Ok(header)
    }

    /// An INSERT that was opened before `EXCHANGE TABLES` writes to the old table and succeeds.
    pub async fn confirm_table(&self, pinned: &mut Pinned) -> Result<(), Fault> {
        let now = pinned.session.identity(self.name(), pinned.status.is_some()).await?;
        if now != pinned.identity() {
            return Err(Fault::passing("the table was replaced during an INSERT"));
        }
        Ok(())
    }

    /// Moves rows of a batch to the dead letters, as their clients supplied them.
    pub fn set_aside(
        &self,
        batch: &mut Batch,
        rows: &[usize],
        reason: &Exception,
    ) -> Result<(), Fault> {
        for (block, rows) in batch.supplied(rows) {
            self.dead_letter(block, rows.iter().map(|row| batch.rows[*row].seq), reason)?;
            rows.iter().for_each(|row| batch.rows[*row].state = State::Settled);
        }
        Ok(())
    }

    /// Writes a dead letter, durably. Clients that wait for the records `seqs` get `reason`.
    pub fn dead_letter(
        &self,
        rows: Block,
        seqs: impl IntoIterator<Item = Seq>,
        reason: &Exception,
    ) -> Result<(), Fault> {
        let count = rows.rows();
        let letter = DeadLetter { written_ms: (self.clock)(), reason: reason.to_string(), rows };
        let id = blocking(|| self.letters.write(&letter))
            .map_err(|error| Fault::passing(format!("a dead letter cannot be written: {error}")))?;
        // The server's message can quote values, so it stays out of the log.
        tracing::error!(table = %self.name(), id, rows = count, code = reason.code.0, "dead letter");
        self.metrics.dead_lettered.inc_by(count as u64);
        let mut refusals = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        for seq in seqs {
            refusals.entry(seq).or_insert_with(|| reason.clone());
            if refusals.len() > REFUSALS_MAX {
                refusals.pop_first();
            }
        }
        Ok(())
    }
}

/// `LowCardinality` changes no value, and servers differ on it for their virtual columns.
pub(crate) fn same_types(a: &Block, b: &Block) -> bool {
    let mut pairs = a.fields.iter().zip(&*b.fields);
    a.fields.len() == b.fields.len()
        && pairs.all(|(a, b)| a.data_type.plain() == b.data_type.plain())
}

/// Runs work that takes long enough to hold up other tasks: a sort, an fsync.
pub(crate) fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
