//! Where the rows of a named table are stored: in which table, and on which shards.

use std::sync::Arc;

use anyhow::{Context, ensure};
use weir_config::Config;
use weir_delivery::ShardAddress;
use weir_upstream::{Cluster, Error, Route, Sharding, TableName, Topology, TopologyRows};

use crate::shard::Shard;

/// A table on the replicas of one shard.
#[derive(Clone)]
pub struct Site {
    pub table: TableName,
    /// `None` for the configured replicas.
    pub address: Option<ShardAddress>,
    /// Whether the table's own journal, which is for the configured replicas, writes here.
    pub is_configured: bool,
}

pub struct Sites {
    config: Arc<Config>,
    pub topology: Topology,
    pub configured: Shard,
}

impl Site {
    pub fn label(&self) -> Option<String> {
        self.address.as_ref().map(|address| format!("{}/{}", address.cluster, address.number))
    }
}

/// What follows a table's name in a heading or a message.
pub fn on_shard(label: &Option<String>) -> String {
    label.as_ref().map_or(String::new(), |label| format!(" on shard {label}"))
}

impl Sites {
    /// From here on, a section of the configuration counts for all names of its table.
    pub async fn read(config: &Arc<Config>) -> Result<Self, Error> {
        let configured = Shard::find(config).await?;
        let topology =
            Topology::from(TopologyRows::read(&mut *configured.cluster.any().await?).await?);
        config.tables.follow(&topology);
        Ok(Self { config: config.clone(), topology, configured })
    }

    /// The way by which this table is spread over shards. A key holds on all shards, by either name.
    pub fn sharding<'a>(&'a self, name: &'a TableName) -> Option<(&'a Route, &'a Sharding)> {
        let Some(route) = self.topology.routes.get(name) else {
            let is_keyed = self.config.table(name).policy.key().is_some();
            return self
                .topology
                .shardings(name)
                .find(|(_, sharding)| is_keyed && !sharding.shards.is_empty());
        };
        Some((route, route.sharding.as_ref()?))
    }

    /// One for each shard of the table that takes this one's INSERTs.
    pub fn of(&self, name: &TableName) -> anyhow::Result<Vec<Site>> {
        let table = self.topology.destination(name).clone();
        let Some((_, sharding)) = self.sharding(name) else {
            return Ok(vec![Site { table, address: None, is_configured: true }]);
        };
        let Sharding { cluster, shards, .. } = sharding;
        ensure!(
            !shards.is_empty(),
            "weir's account finds no shards of the cluster {cluster:?}: it needs SELECT on \
             system.clusters and system.macros, and the table must name its database"
        );
        let site = |shard: &weir_upstream::Shard| Site {
            table: table.clone(),
            address: Some(ShardAddress {
                cluster: cluster.clone(),
                number: shard.number,
                replicas: shard.replicas.clone(),
            }),
            is_configured: shard.is_local,
        };
        Ok(shards.iter().map(site).collect())
    }

    /// As [`Self::of`], and for a `Null` table with a key, those of its `lookup`. `only` is a
    /// shard's number.
    pub fn storing(&self, name: &TableName, only: Option<u32>) -> anyhow::Result<Vec<Site>> {
        let mut sites = self.of(name)?;
        if let Some(lookup) =
            self.config.table(name).policy.key().and_then(|key| key.lookup.as_ref())
        {
            sites.iter_mut().for_each(|site| site.table = lookup.clone());
        }
        sites.retain(|site| {
            only.is_none() || site.address.as_ref().map(|address| address.number) == only
        });
        ensure!(!sites.is_empty(), "{name} has no shard {}", only.unwrap_or(0));
        Ok(sites)
    }

    pub async fn connect(&self, site: &Site) -> anyhow::Result<Shard> {
        let Some(address) = &site.address else { return Ok(self.configured.clone()) };
        let dialer = self.config.shard_dialer(&address.replicas);
        let found = Shard::behind(Cluster::new(dialer)).await;
        found.with_context(|| format!("no replica of shard {} answers", address.number))
    }
}
