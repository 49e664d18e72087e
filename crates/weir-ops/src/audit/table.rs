//! Walks one table, partition by partition.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures_util::future::try_join_all;
use weir_config::Config;
use weir_delivery::KeyPolicy;
use weir_upstream::{Sharding, TableInfo, TableName};
use weir_views::{Lineage, Scope};

use super::Arguments;
use super::queries::{Among, Reader, Slice};
use super::report::{Agreement, Contents, Duplicates, Partition, Recompute, TableReport};
use crate::dirty_partitions;
use crate::key_text::columns_by_element;
use crate::progress::Progress;
use crate::shard::Shard;
use crate::sites::{Site, Sites};

/// Replicas that differ are read again, to tell replication at work from a lasting difference.
const LOOKS_MAX: usize = 4;
const LOOK_INTERVAL: Duration = Duration::from_secs(2);

struct Walk<'a> {
    reader: Reader<'a>,
    servers: &'a [String],
    keys_per_query: u64,
}

pub async fn audit(
    config: &Arc<Config>,
    shard: &Shard,
    site: &Site,
    arguments: &Arguments,
) -> anyhow::Result<TableReport> {
    let table = &site.table;
    let policy = config.table(table).policy.key().map(KeyPolicy::for_views).unwrap_or_default();
    let (identity, key) = (policy.unique_columns(), policy.columns);
    let (info, replicas_expected) = describe(shard, table, &key).await?;
    let reader = Reader::new(shard, table, &info, &identity, arguments.query_time_max());
    let chosen = partitions(&reader, &shard.names, &arguments.partition).await?;
    let rows: u64 = chosen.values().map(|(_, rows)| rows).sum();
    let splitting = columns_by_element(&info.partition_key, &info).concat();
    let keys_can_stray = !key.is_empty() && splitting.iter().any(|column| !key.contains(column));
    let across = keys_can_stray && arguments.partition.is_empty();

    let progress = Progress::new(&table.to_string());
    let keys_per_query = arguments.keys_per_query.get();
    let walk = Walk { reader, servers: &shard.names, keys_per_query };
    let (mut partitions, steps) = (Vec::new(), chosen.len() + usize::from(across));
    for (id, (name, rows)) in chosen {
        progress.show(partitions.len(), steps, &name);
        partitions.push(walk.partition(id, name, rows, !key.is_empty()).await?);
    }
    let mut across_partitions = None;
    if across {
        progress.show(partitions.len(), steps, "across partitions");
        across_partitions = Some(walk.duplicates(&shard.names[0], Among::Partitions, rows).await?);
    }
    let servers = shard.servers(arguments.query_time_max());
    let lineage = Lineage::read(&servers[0], table, config.keys()).await?;
    let named = partitions.iter().filter(|_| !arguments.partition.is_empty());
    let scope = Scope {
        days: arguments.days(),
        partitions: named.map(|partition| partition.id.clone()).collect(),
    };
    let show = |done, total, next: &str| progress.show(done, total, next);
    let reports = weir_views::audit::audit(&lineage, &servers, &scope, &show).await?;
    let mut gaps =
        Vec::from_iter(dirty_partitions::read(config, site)?.into_iter().map(|(name, _)| name));
    let is_read =
        |gap: &String| gap == "*" || partitions.iter().any(|partition| partition.partition == *gap);
    gaps.retain(|gap| arguments.partition.is_empty() || is_read(gap));
    Ok(TableReport {
        views_to_recompute: recompute(&info, &partitions, across_partitions.as_ref(), gaps),
        table: table.to_string(),
        shard: site.label(),
        across_shards: None,
        replicas: shard.names.clone(),
        keys_can_stray,
        key,
        replicas_expected,
        partitions,
        across_partitions,
        reports,
    })
}

/// The keys that several shards hold. It reads through a `Distributed` table, so it is `None` if
/// none stands in front of this one. `last` is what one shard has shown.
pub async fn across_shards(
    sites: &Sites,
    sharding: &Sharding,
    last: &TableReport,
    site: &Site,
    arguments: &Arguments,
) -> anyhow::Result<Option<Duplicates>> {
    let front =
        sites.topology.shardings(&site.table).find(|(_, other)| other.cluster == sharding.cluster);
    let Some((route, _)) = front.filter(|_| !last.key.is_empty()) else { return Ok(None) };
    let reader = Reader::of_front(
        &sites.configured,
        &route.fronts[0],
        &last.key,
        arguments.query_time_max(),
    );
    let rows = last.partitions.iter().map(|partition| partition.rows).sum::<u64>()
        * sharding.shards.len() as u64;
    let walk = Walk {
        reader,
        servers: &sites.configured.names,
        keys_per_query: arguments.keys_per_query.get(),
    };
    walk.duplicates(&walk.servers[0], Among::Shards, rows).await.map(Some)
}

/// The table, and how many replicas it has.
pub(crate) async fn describe(
    shard: &Shard,
    table: &TableName,
    key: &[String],
) -> anyhow::Result<(TableInfo, usize)> {
    let mut session = shard.session(&shard.names[0]).await?;
    let info = session.describe(table).await?;
    ensure!(info.is_merge_tree(), "a {} table has no partitions to read", info.engine);
    for column in key {
        ensure!(info.column(column).is_some(), "the table has no column {column:?}");
    }
    ensure!(!shard.has_row_policy(table).await, "a row policy hides rows from this account");
    let total = if info.is_replicated() { session.replica_status(table).await?.total } else { 1 };
    Ok((info, total.max(shard.names.len())))
}

/// By id, the name and most rows of each partition that any server holds, or of those `wanted`.
async fn partitions(
    reader: &Reader<'_>,
    servers: &[String],
    wanted: &[String],
) -> anyhow::Result<BTreeMap<String, (String, u64)>> {
    let mut found = BTreeMap::new();
    for server in servers {
        for (id, name, rows) in reader.partitions(server).await? {
            if wanted.is_empty() || wanted.contains(&id) || wanted.contains(&name) {
                let (_, most) = found.entry(id).or_insert((name, 0));
                *most = rows.max(*most);
            }
        }
    }
    for given in wanted {
        let exists = found.iter().any(|(id, (name, _))| id == given || name == given);
        ensure!(exists, "there is no partition {given:?}");
    }
    Ok(found)
}

impl Walk<'_> {
    async fn partition(
        &self,
        id: String,
        partition: String,
        rows: u64,
        keyed: bool,
    ) -> anyhow::Result<Partition> {
        let (agreement, replicas) = self.compare(&id).await?;
        let fullest = replicas.iter().max_by_key(|contents| contents.rows);
        let (server, held) =
            fullest.map_or((&self.servers[0], 0), |fullest| (&fullest.replica, fullest.rows));
        let mut duplicates = None;
        if keyed {
            duplicates = Some(self.duplicates(server, Among::RowsOf(&id), rows).await?);
        }
        Ok(Partition { partition, id, rows: held, duplicates, agreement, replicas })
    }

    async fn compare(&self, id: &str) -> anyhow::Result<(Agreement, Vec<Contents>)> {
        let mut before = Vec::new();
        for look in 0..LOOKS_MAX {
            if look > 0 {
                tokio::time::sleep(LOOK_INTERVAL).await;
            }
            let now = self.servers.iter().map(|server| self.reader.contents(server, id));
            let now = try_join_all(now).await?;
            if now.iter().all(|contents| {
                (contents.rows, &contents.checksum) == (now[0].rows, &now[0].checksum)
            }) {
                return Ok((Agreement::Agree, now));
            }
            if now == before {
                return Ok((Agreement::Disagree, now));
            }
            before = now;
        }
        Ok((Agreement::Changing, before))
    }

    async fn duplicates(
        &self,
        server: &str,
        among: Among<'_>,
        rows: u64,
    ) -> anyhow::Result<Duplicates> {
        let (count, mut found) = (rows.div_ceil(self.keys_per_query).max(1), Duplicates::default());
        for number in 0..count {
            found.add(self.reader.duplicates(server, among, Slice { number, count }).await?);
        }
        Ok(found)
    }
}

/// A view has counted every stored duplicate, and may have missed the rows of a dirty partition.
fn recompute(
    info: &TableInfo,
    partitions: &[Partition],
    across: Option<&Duplicates>,
    gaps: Vec<String>,
) -> Vec<Recompute> {
    let within = partitions
        .iter()
        .map(|partition| (partition.partition.as_str(), partition.duplicates.as_ref()));
    let counted_twice = within
        .chain([("*", across)])
        .filter(|(_, duplicates)| info.has_views && duplicates.is_some_and(|found| found.keys > 0))
        .map(|(name, _)| Recompute::Duplicates { partition: name.to_owned() });
    counted_twice.chain(gaps.into_iter().map(|partition| Recompute::Gap { partition })).collect()
}
