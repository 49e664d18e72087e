//! What all connections share.

use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::Instant;
use weir_delivery::{Metrics, Surroundings};
use weir_filter::Store;
use weir_upstream::{Cluster, TableName};

use crate::cache::{Cache, lock};
use crate::config::{Config, RedisConfig};
use crate::headroom::Headroom;
use crate::intake::Caches;
use crate::lineage::Lineage;
use crate::tables::Tables;

/// The label of INSERTs whose table weir has not seen to exist. Any client can make up names.
const UNKNOWN_TABLE: &str = "";

pub struct Proxy {
    pub config: Arc<Config>,
    pub cluster: Cluster,
    pub tables: Arc<Tables>,
    pub headroom: Headroom,
    pub caches: Caches,
    pub lineage: Cache<Lineage>,
    pub registry: Registry,
    pub stopping: watch::Sender<bool>,
    unbatched: Family<[(&'static str, String); 2], Counter>,
    server_parsed: Family<[(&'static str, String); 2], Counter>,
    /// When a statement that may change tables or grants last ended.
    changed: Mutex<Instant>,
}

impl Proxy {
    pub async fn start(config: Config) -> anyhow::Result<Arc<Self>> {
        let config = Arc::new(config);
        let cluster = Cluster::new(config.dialer());
        let mut registry = Registry::with_prefix("weir");
        let (unbatched, server_parsed) = (Family::default(), Family::default());
        let help = "Client INSERTs that went to ClickHouse as they came";
        registry.register("unbatched_inserts", help, unbatched.clone());
        let help = "INSERTs for a keyed table that ClickHouse had to parse";
        registry.register("server_parsed_inserts", help, server_parsed.clone());
        let redis = config.redis.as_ref().map(RedisConfig::store);
        let surroundings = Surroundings {
            cluster: cluster.clone(),
            shared_store: redis.transpose()?,
            local_store: Store::memory(config.limits.filter_memory),
            clock: Arc::new(now_ms),
            metrics: Metrics::register(&mut registry),
        };
        Ok(Arc::new(Self {
            tables: Tables::open(config.clone(), surroundings).await?,
            headroom: Headroom::new(config.data_dir.clone()),
            caches: Caches::new(config.auth_grace),
            lineage: Cache::new(config.auth_grace),
            stopping: watch::Sender::new(false),
            changed: Mutex::new(Instant::now()),
            config,
            cluster,
            registry,
            unbatched,
            server_parsed,
        }))
    }

    pub fn count_unbatched(&self, table: Option<&TableName>, reason: &str) {
        self.unbatched.get_or_create(&labels(table, reason)).inc();
    }

    pub fn count_server_parsed(&self, table: &TableName, reason: &str) {
        self.server_parsed.get_or_create(&labels(Some(table), reason)).inc();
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

fn labels(table: Option<&TableName>, reason: &str) -> [(&'static str, String); 2] {
    let table = table.map_or(UNKNOWN_TABLE.into(), TableName::to_string);
    [("table", table), ("reason", reason.to_owned())]
}

pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
