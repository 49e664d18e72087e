//! Lets go of tables that no longer exist, so that short-lived ones do not use up `max_tables`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::proxy::Proxy;
use crate::tables::Hosted;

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
    let is_idle = |hosted: &Arc<Hosted>| {
        !hosted.has_rows() && !proxy.config.tables.listed().contains_key(hosted.table.name())
    };
    let idle: Vec<_> = proxy.tables.all().into_iter().filter(is_idle).collect();
    if idle.is_empty() {
        return Ok(());
    }
    let rows =
        proxy.cluster.any().await?.select("SELECT database, name FROM system.tables").await?;
    let names = |row| Some((rows.columns.first()?.scalar(row)?, rows.columns.get(1)?.scalar(row)?));
    let existing: HashSet<_> = (0..rows.rows()).filter_map(names).collect();
    for hosted in idle {
        let table = hosted.table.name();
        if !existing.contains(&(table.database.as_bytes(), table.name.as_bytes())) {
            tokio::task::block_in_place(|| proxy.tables.retire(&hosted))?;
        }
    }
    Ok(())
}
