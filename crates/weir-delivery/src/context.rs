//! What a table's worker is given, and the steps that both ways of delivery share.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use weir_columns::Block;
use weir_filter::{Filter, Store};
use weir_journal::Journal;
pub(crate) use weir_upstream::blocking;
use weir_upstream::{
    ClientContext, Cluster, Error, Insert, KEEPER_RETRY_PAUSE, Pinned, Replicas, Session, TableName,
};
use weir_views::Reports;

use crate::accounting::{Accounting, Drops};
use crate::budget::Budget;
use crate::copy::{Copier, Copies};
use crate::dead_letters::DeadLetters;
use crate::fault::Fault;
use crate::metrics::Metrics;
use crate::peers::Peers;
use crate::persisted_state::PersistedState;
use crate::policy::{KeyPolicy, Policy};
use crate::quorum::QuorumCheck;
use crate::refusals::Refusals;
use crate::shards::{Reroutes, Shards, Siblings};
use crate::views::Markers;

/// Milliseconds since 1970. No guarantee depends on its being right.
pub type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

/// Everything outside the process that delivery touches.
#[derive(Clone)]
pub struct Dependencies {
    pub cluster: Cluster,
    /// Redis, if there is one.
    pub shared_store: Option<Store>,
    /// Holds the filter when there is no Redis.
    pub local_store: Store,
    /// Present with Redis.
    pub copies: Option<Copies>,
    pub peers: Option<Arc<dyn Peers>>,
    pub shards: Option<Arc<dyn Shards>>,
    pub reports: Arc<dyn Reports>,
    pub clock: Clock,
    pub budget: Budget,
    /// Do everything but hand ClickHouse the rows.
    pub discard: bool,
}

pub(crate) struct Context {
    pub settings: Mutex<Settings>,
    pub journal: Box<dyn Journal>,
    pub copier: Option<Copier>,
    pub peers: Option<Arc<dyn Peers>>,
    pub shards: Option<Arc<dyn Shards>>,
    pub siblings: Mutex<Siblings>,
    pub reroutes: Reroutes,
    pub replicas: Replicas,
    pub store: Store,
    pub dead_letters: DeadLetters,
    pub view_markers: Markers,
    pub reports: Arc<dyn Reports>,
    pub clock: Clock,
    pub opened_ms: u64,
    pub discard: bool,
    pub metrics: Metrics,
    pub accounting: Mutex<Accounting>,
    pub drops: Mutex<Drops>,
    pub unanswered_inserts: Mutex<UnansweredInserts>,
    pub refusals: Mutex<Refusals>,
}

/// What an operator can change. It is locked while the disk is written, so the path of a client's
/// reply must never take it.
pub(crate) struct Settings {
    pub policy: Arc<Policy>,
    pub filter: Option<Arc<Filter>>,
    pub persisted: PersistedState,
}

/// INSERTs that the server may still be running, though their round has ended.
#[derive(Default)]
pub(crate) struct UnansweredInserts {
    /// Whether the latest INSERT has had no final answer.
    unanswered: bool,
    /// When the last of the earlier ones has surely ended.
    pub until: Option<Instant>,
}

impl Context {
    pub fn name(&self) -> &TableName {
        self.replicas.table()
    }

    /// What instances remember its INSERTs under. Each shard has its own part of an INSERT.
    pub fn label(&self) -> String {
        match self.shards.as_ref().and_then(|shards| shards.number()) {
            Some(number) => format!("{}#{number}", self.name()),
            None => self.name().to_string(),
        }
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.settings.lock().policy.clone()
    }

    pub fn accounting(&self) -> MutexGuard<'_, Accounting> {
        self.accounting.lock()
    }

    /// It invalidates the table's slices before its first use.
    pub fn new_filter(&self, key: &KeyPolicy) -> Arc<Filter> {
        Arc::new(self.store.filter(&self.replicas.keyed_table().to_string(), key.mirror_bytes))
    }

    /// Returns whether the key, or its being enforced, has changed.
    pub fn reconfigure(&self, policy: Policy) -> bool {
        let mut settings = self.settings.lock();
        let Policy { quota_bytes, insert_life, .. } = *settings.policy;
        let changed = policy.mode != settings.policy.mode;
        // It stays when the key goes, for the rows that came under that.
        policy
            .key()
            .and_then(|key| key.lookup.as_ref())
            .inspect(|name| self.replicas.set_lookup(name));
        if changed || settings.filter.is_none() {
            settings.filter = policy.key().map(|key| self.new_filter(key));
        }
        settings.persisted.follow(&policy, *self.journal.end().borrow());
        // After a failure the worker tries again, and sends nothing until it succeeds.
        let _ = settings.persisted.save();
        self.copier.iter().for_each(|copier| copier.follow(policy.in_redis));
        settings.policy = Arc::new(Policy { quota_bytes, insert_life, ..policy });
        changed
    }

    /// If the store is down, the filter invalidates its slices before its next claim.
    pub async fn invalidate(&self, hold: Duration) {
        let filter = self.settings.lock().filter.clone();
        if let Some(filter) = filter {
            let _ = filter.invalidate(hold).await;
        }
    }

    /// Call right before anything is written to ClickHouse, once its statement is open or the lock
    /// is taken. An heir then knows of the write, and an owner without tenure cannot make it.
    pub async fn checkpoint(&self) -> Result<(), Fault> {
        match &self.copier {
            Some(copier) => copier.checkpoint().await,
            None => Ok(()),
        }
    }

    /// How the query id of each of this instance's INSERTs begins.
    pub fn query_id_prefix(&self) -> String {
        format!("{}{:016x}", self.table_prefix(), self.journal.id())
    }

    /// An INSERT that writes nothing must not make those that do wait for it.
    fn table_prefix(&self) -> String {
        match self.discard {
            true => format!("weir:discard:{}:", self.name()),
            false => self.replicas.keyed_table().query_id_prefix(),
        }
    }

    /// Call at the end of a round, and with `inherited` if an earlier process left rows.
    pub fn note_unanswered_inserts(&self, inherited: bool) {
        let mut unanswered_inserts = self.unanswered_inserts.lock();
        if std::mem::take(&mut unanswered_inserts.unanswered) || inherited {
            unanswered_inserts.until = Some(Instant::now() + self.replicas.insert_life() * 3 / 2);
        }
    }

    /// Unique among all instances: a token that met another block's would drop rows.
    pub fn nonce(&self) -> String {
        format!("{:016x}{:011x}{:016x}", self.journal.id(), (self.clock)(), fastrand::u64(..))
    }

    /// An INSERT of `block`'s columns, with a new query id and token.
    pub fn insert(
        &self,
        pinned: &Pinned,
        block: &Block,
        client: &ClientContext,
        check: Option<&QuorumCheck>,
    ) -> Insert {
        let (nonce, life) = (self.nonce(), self.replicas.insert_life());
        Insert {
            query_id: format!("{}{nonce}", self.table_prefix()),
            columns: block.fields.iter().map(|field| field.name.clone()).collect(),
            token: nonce,
            client: client.clone(),
            keeper_retries: keeper_retries(life),
            copies: if check.is_some() { 1 } else { pinned.copies() },
            ignore_view_errors: false,
            life,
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
        self.unanswered_inserts.lock().unanswered = true;
        if !same_types(&header, block) {
            return Err(Fault::passing("the table's columns are changing"));
        }
        Ok(header)
    }

    /// Ends the INSERT that is open on the pinned replica.
    pub async fn finish(
        &self,
        pinned: &mut Pinned,
        block: Option<&Block>,
        check: Option<&QuorumCheck>,
    ) -> Result<(), Error> {
        self.end_insert(&mut *pinned.session, block).await?;
        match check.filter(|_| block.is_some()) {
            Some(check) => {
                check.wait(&self.replicas, pinned).await.map_err(|_| Error::QuorumUnconfirmed)
            }
            None => Ok(()),
        }
    }

    /// This is the only place where rows leave for ClickHouse.
    pub async fn end_insert(
        &self,
        session: &mut dyn Session,
        block: Option<&Block>,
    ) -> Result<(), Error> {
        let sent = session.finish(block.filter(|_| !self.discard)).await;
        self.unanswered_inserts.lock().unanswered =
            sent.as_ref().is_err_and(|error| !error.was_answered());
        sent
    }

    /// An INSERT that was opened before `EXCHANGE TABLES` writes to the old table and succeeds.
    pub async fn confirm_table(&self, pinned: &mut Pinned) -> Result<(), Fault> {
        let name = pinned.stored_name(self.name()).clone();
        let now = pinned.session.identity(&name, pinned.status.is_some()).await?;
        if now != pinned.identity() {
            return Err(Fault::passing("the table was replaced during an INSERT"));
        }
        Ok(())
    }
}

/// How many Keeper retries the server gets, so that they run out before the INSERT's time limit. A
/// server that is cut short between them throws away a part that Keeper may have committed.
pub(crate) fn keeper_retries(life: Duration) -> u64 {
    (life * 3 / 4).div_duration_f64(KEEPER_RETRY_PAUSE) as u64
}

/// `LowCardinality` changes no value, and servers differ on it for their virtual columns.
pub(crate) fn same_types(a: &Block, b: &Block) -> bool {
    let mut pairs = a.fields.iter().zip(&*b.fields);
    a.fields.len() == b.fields.len()
        && pairs.all(|(a, b)| a.data_type.plain() == b.data_type.plain())
}
