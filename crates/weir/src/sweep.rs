//! Lets go of tables that no longer exist, so that short-lived ones use up neither `max_tables` nor
//! the metrics' labels.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use crate::proxy::Proxy;

const INTERVAL: Duration = Duration::from_secs(10);

pub async fn run(proxy: Arc<Proxy>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = sweep(&proxy).await {
            tracing::debug!("dropped tables were not swept: {error:#}");
        }
    }
}

async fn sweep(proxy: &Proxy) -> anyhow::Result<()> {
    let listed = proxy.config.tables.listed();
    let mut idle = BTreeSet::from_iter(proxy.intake.tables());
    idle.extend(proxy.tables.all().iter().map(|hosted| hosted.table.name().clone()));
    idle.retain(|name| !listed.contains_key(name));
    idle.retain(|name| proxy.tables.get(name).is_none_or(|hosted| hosted.is_idle()));
    if idle.is_empty() {
        return Ok(());
    }
    let rows =
        proxy.cluster.any().await?.select("SELECT database, name FROM system.tables").await?;
    let names = |row| Some((rows.columns.first()?.scalar(row)?, rows.columns.get(1)?.scalar(row)?));
    let existing: HashSet<_> = (0..rows.rows()).filter_map(names).collect();
    idle.retain(|table| !existing.contains(&(table.database.as_bytes(), table.name.as_bytes())));
    for table in idle {
        proxy.intake.forget(&table);
        if let Some(hosted) = proxy.tables.get(&table) {
            tokio::task::block_in_place(|| proxy.tables.retire(&hosted))?;
        }
    }
    Ok(())
}
