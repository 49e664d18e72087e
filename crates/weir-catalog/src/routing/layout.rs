//! Tells a journal which other shards may have its table's keys.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use weir_delivery::{Layout, OtherShard, Shards, Table};
use weir_upstream::{Error, TableName};

use super::KnownShard;
use crate::tables::Tables;

pub(crate) struct JournalShards {
    pub tables: Weak<Tables>,
    pub table: TableName,
    /// `None` for the configured replicas, which may be of any shard.
    pub own: Option<Arc<KnownShard>>,
}

impl JournalShards {
    fn tables(&self) -> Result<Arc<Tables>, Error> {
        self.tables.upgrade().ok_or(Error::NotNow("weir is stopping".into()))
    }
}

#[async_trait]
impl Shards for JournalShards {
    fn number(&self) -> Option<u32> {
        self.own.as_ref().map(|own| own.address().number)
    }

    async fn layout(&self) -> Result<Layout, Error> {
        let tables = self.tables()?;
        let (config, topology) = (&tables.config, tables.routing.recent(None).await?);
        // A Null table and the one that it is looked up in share a filter, and so their shards.
        let keyed_table = |name: &TableName| {
            config
                .table(name)
                .policy
                .key()
                .and_then(|key| key.lookup.clone())
                .unwrap_or_else(|| name.clone())
        };
        let own_table = keyed_table(&self.table);
        let routes =
            topology.routes.values().filter(|route| keyed_table(&route.table) == own_table);
        let mut clusters = BTreeSet::from_iter(
            routes.filter_map(|route| Some(route.sharding.as_ref()?.cluster.clone())),
        );
        clusters.extend(self.own.iter().map(|own| own.address().cluster));

        let servers = |shard: &KnownShard| BTreeSet::from_iter(shard.address().replicas);
        let mut seen = BTreeSet::from_iter(self.own.as_deref().map(servers));
        let mut shards = tables.routing.shards.all();
        shards.sort_by_key(|shard| shard.address().number);
        shards.retain(|shard| {
            !shard.has_left()
                && clusters.contains(&shard.address().cluster)
                && seen.insert(servers(shard))
        });
        let other = |shard: &Arc<KnownShard>| OtherShard {
            id: shard.id,
            number: shard.address().number,
            cluster: shard.cluster.clone(),
        };
        let identity =
            seen.iter().flatten().map(|(host, port)| format!("{host}:{port};")).collect();
        Ok(Layout { identity, others: shards.iter().map(other).collect() })
    }

    async fn journal(&self, id: u64) -> Result<Table, String> {
        let tables = self.tables().map_err(|error| error.to_string())?;
        let shard = tables.routing.shards.get(id).filter(|shard| !shard.has_left());
        let handle = tables.host_on(&self.table, &shard.ok_or("it has left the cluster")?).await;
        handle.map(|handle| handle.table.clone()).map_err(|error| format!("{error:#}"))
    }
}
