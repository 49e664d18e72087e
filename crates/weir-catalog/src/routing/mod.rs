//! Where rows go that are sent to a `Distributed` or a `Buffer` table, and what views lead to.

mod bypass;
mod file;
mod follow;
mod known_shards;
mod layout;
mod router;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use weir_config::Config;
use weir_delivery::KeyPolicy;
use weir_upstream::{Cluster, Error, PooledSession, Route, TableName, Topology};

pub use self::bypass::{Bypass, bypass};
pub(crate) use self::follow::follow;
pub use self::known_shards::KnownShard;
pub(crate) use self::known_shards::KnownShards;
pub(crate) use self::layout::JournalShards;
pub use self::router::{Router, ShardingRule};
use crate::data_dir::DataDir;
use crate::key::Destination;

/// How long the topology counts as recent, unless a statement has changed it.
const RECENT: Duration = Duration::from_secs(30);
/// For a new topology, if there is an old one to go by.
const PATIENCE: Duration = Duration::from_secs(1);
const FIRST_PATIENCE: Duration = Duration::from_secs(10);

pub struct Routing {
    /// The configured replicas.
    cluster: Cluster,
    known: watch::Sender<Known>,
    /// Somebody wants a topology that is read after this.
    wanted: watch::Sender<Instant>,
    pub(crate) shards: KnownShards,
}

#[derive(Default)]
struct Known {
    topology: Arc<Topology>,
    /// Whether it has come from a server, in this run or an earlier one.
    is_read: bool,
    /// When the last reading that has ended began.
    asked: Option<Instant>,
    /// Present if that reading failed, or the current one is late.
    trouble: Option<String>,
}

impl Routing {
    /// Starts from what the data directory remembers, so that a backlog is delivered under its key.
    pub(crate) fn open(config: &Arc<Config>, cluster: Cluster) -> anyhow::Result<Self> {
        let rows = file::read(&DataDir::new(&config.data_dir))?;
        let (is_read, topology) = (rows.is_some(), Topology::from(rows.unwrap_or_default()));
        config.tables.follow(&topology);
        Ok(Self {
            cluster,
            known: watch::Sender::new(Known {
                topology: topology.into(),
                is_read,
                ..Known::default()
            }),
            wanted: watch::Sender::new(Instant::now()),
            shards: KnownShards::new(config.clone()),
        })
    }

    pub fn last(&self) -> Arc<Topology> {
        self.known.borrow().topology.clone()
    }

    /// Whether [`Self::last`] may be from before this time.
    pub(crate) fn is_behind(&self, since: Instant) -> bool {
        let known = self.known.borrow();
        known.asked < Some(since) || known.trouble.is_some()
    }

    /// As it has been after `since`, or the last that is known if the server is slow.
    pub async fn since(&self, since: Instant) -> Result<Arc<Topology>, Error> {
        self.wait(since, |_| false).await
    }

    /// As [`Self::since`], and not older than half a minute. It does not wait during an outage.
    pub async fn recent(&self, since: Option<Instant>) -> Result<Arc<Topology>, Error> {
        let oldest = Instant::now().checked_sub(RECENT);
        let since = since.max(oldest).unwrap_or_else(Instant::now);
        self.wait(since, |known| known.is_read && known.trouble.is_some()).await
    }

    async fn wait(
        &self,
        since: Instant,
        gives_up: fn(&Known) -> bool,
    ) -> Result<Arc<Topology>, Error> {
        let mut known = self.known.subscribe();
        if known.borrow().asked < Some(since) {
            self.wanted.send_modify(|wanted| *wanted = since.max(*wanted));
            let patience = if known.borrow().is_read { PATIENCE } else { FIRST_PATIENCE };
            let _ = timeout(patience, known.wait_for(|it| it.asked >= Some(since) || gives_up(it)))
                .await;
        }
        let known = known.borrow();
        let why = || Error::Unreachable(known.trouble.clone().unwrap_or_default());
        known.is_read.then(|| known.topology.clone()).ok_or_else(why)
    }

    /// A session with a server that has the table in which this route ends.
    pub async fn session(&self, route: Option<&Route>) -> Result<PooledSession, Error> {
        let shards =
            route.and_then(|route| self.shards.of(route.sharding.as_ref()?)).unwrap_or_default();
        if shards.is_empty() {
            return self.cluster.any().await;
        }
        Ok(select_ok(shards.iter().map(|shard| Box::pin(shard.cluster.any()))).await?.0)
    }

    /// The table that stores what is sent to this one, as a server that has it describes it.
    pub async fn destination(
        &self,
        name: &TableName,
        key: Option<&KeyPolicy>,
    ) -> Result<Destination, Error> {
        let topology = self.recent(None).await?;
        let table = topology.destination(name);
        let route = topology.routes.get(name).or_else(|| Some(topology.shardings(table).next()?.0));
        Destination::read(&mut *self.session(route).await?, table, key).await
    }

    /// Whether the rows for this name go to a table of another name.
    pub fn is_alias(&self, name: &TableName) -> bool {
        self.last().destination(name) != name
    }
}
