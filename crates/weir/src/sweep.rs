//! Lets go of tables that no longer exist, so that short-lived ones use up neither `max_tables` nor
//! the metrics' labels.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use weir_catalog::Tables;
use weir_config::Config;
use weir_ingest::IngestCounts;
use weir_upstream::Cluster;

const INTERVAL: Duration = Duration::from_secs(10);

pub async fn run(
    config: Arc<Config>,
    cluster: Cluster,
    tables: Arc<Tables>,
    counts: Arc<IngestCounts>,
) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = sweep(&config, &cluster, &tables, &counts).await {
            tracing::debug!("dropped tables were not swept: {error:#}");
        }
    }
}

async fn sweep(
    config: &Config,
    cluster: &Cluster,
    tables: &Tables,
    counts: &IngestCounts,
) -> anyhow::Result<()> {
    let listed = config.tables.listed();
    let mut idle = BTreeSet::from_iter(counts.tables());
    idle.extend(tables.all().iter().map(|handle| handle.table.name().clone()));
    let (keyed, on_shards, routing) = (config.keyed(), tables.on_shards(), &tables.routing);
    idle.retain(|name| {
        routing.is_alias(name) || !(listed.contains_key(name) || keyed.contains(name))
    });
    idle.retain(|name| on_shards.iter().all(|handle| handle.table.name() != name));
    idle.retain(|name| tables.get(name).is_none_or(|handle| handle.is_idle()));
    if idle.is_empty() {
        return Ok(());
    }
    let rows = cluster.any().await?.select("SELECT database, name FROM system.tables").await?;
    let names = |row| Some((rows.columns.first()?.scalar(row)?, rows.columns.get(1)?.scalar(row)?));
    let existing: HashSet<_> = (0..rows.rows()).filter_map(names).collect();
    idle.retain(|table| {
        routing.is_alias(table)
            || !existing.contains(&(table.database.as_bytes(), table.name.as_bytes()))
    });
    for table in idle {
        counts.forget(&table);
        if let Some(handle) = tables.get(&table) {
            tokio::task::block_in_place(|| tables.retire(&handle))?;
        }
    }
    Ok(())
}
