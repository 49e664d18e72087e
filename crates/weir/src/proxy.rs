//! What all connections share.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::sync::watch;
use tokio::time::Instant;
use weir_delivery::Surroundings;
use weir_filter::Store;
use weir_upstream::{Cluster, TableName};

use crate::budget::Budget;
use crate::cache::{Cache, lock};
use crate::config::{Config, RedisConfig};
use crate::data_dir::{DataDir, Purpose};
use crate::headroom::Headroom;
use crate::intake::Caches;
use crate::lineage::Lineage;
use crate::reload::Reloaded;
use crate::status::IntakeCounts;
use crate::tables::Tables;
use crate::vitals::{Vitals, claim_namespace};

pub struct Proxy {
    pub config: Arc<Config>,
    pub cluster: Cluster,
    pub tables: Arc<Tables>,
    pub headroom: Headroom,
    pub budget: Arc<Budget>,
    pub caches: Caches,
    pub lineage: Cache<Lineage>,
    pub intake: IntakeCounts,
    pub vitals: Vitals,
    pub reloaded: Mutex<Reloaded>,
    /// Held while an admin route changes something, so that two do not interleave.
    pub operating: tokio::sync::Mutex<()>,
    pub started_ms: u64,
    pub stopping: watch::Sender<bool>,
    /// When a statement that may change tables or grants last ended.
    changed: Mutex<Instant>,
}

impl Proxy {
    pub async fn start(config: Config) -> anyhow::Result<Arc<Self>> {
        let config = Arc::new(config);
        let cluster = Cluster::new(config.dialer());
        let shared_store = config.redis.as_ref().map(RedisConfig::store).transpose()?;
        // Marked last, so that a start that is refused claims no directory.
        let (data, purpose) = (DataDir::new(&config.data_dir), Purpose::of(&config));
        data.check_purpose(purpose)?;
        if let Some(store) = &shared_store {
            claim_namespace(&config, store).await?;
        }
        data.mark_purpose(purpose)?;
        let surroundings = Surroundings {
            cluster: cluster.clone(),
            shared_store,
            local_store: Store::memory(config.limits.filter_memory),
            clock: Arc::new(now_ms),
            budget: weir_delivery::Budget::new(config.limits.memory / 2),
            discard: config.discard,
        };
        Ok(Arc::new(Self {
            tables: Tables::open(config.clone(), surroundings).await?,
            headroom: Headroom::new(config.data_dir.clone()),
            budget: Budget::new(&config),
            caches: Caches::new(config.auth_grace),
            lineage: Cache::new(config.auth_grace),
            intake: IntakeCounts::default(),
            vitals: Vitals::default(),
            reloaded: Mutex::default(),
            operating: Default::default(),
            started_ms: now_ms(),
            stopping: watch::Sender::new(false),
            changed: Mutex::new(Instant::now()),
            config,
            cluster,
        }))
    }

    /// An outage of ClickHouse or Redis does not count: the journal is there for that.
    pub fn is_ready(&self) -> bool {
        !*self.stopping.borrow() && !self.tables.has_failed()
    }

    /// `table` is `None` unless weir has seen it to exist. Any client can make up names.
    pub fn count_unbatched(&self, table: Option<&TableName>, reason: &str) {
        self.intake.unbatched(table, reason);
    }

    pub fn count_server_parsed(&self, table: &TableName, reason: &str) {
        self.intake.server_parsed(table, reason);
    }

    /// Call once for each INSERT that weir acknowledges.
    pub fn note_reply(&self, table: &TableName, took: Duration) {
        self.intake.reply(table, took);
    }

    /// Call once for each INSERT, with its fields that matched no column.
    pub fn note_unknown_fields(&self, table: &TableName, fields: &[String]) {
        self.intake.unknown_fields(table, fields);
    }

    /// Outdates every cached answer.
    pub fn note_change(&self) {
        *lock(&self.changed) = Instant::now();
    }

    pub fn unchanged_since(&self, asked: Instant) -> bool {
        *lock(&self.changed) <= asked
    }

    /// The configured addresses in the order to try them: `first`, or else the pinned replica's.
    pub fn addresses(&self, first: Option<usize>) -> impl Iterator<Item = usize> + use<> {
        let count = self.config.clickhouse.native.len();
        let first = first.or(self.cluster.preferred().map(|server| server.address)).unwrap_or(0);
        (first..first + count).map(move |address| address % count)
    }

    pub async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }
}

pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
