//! Checks at start-up, which only log.

use std::sync::Arc;

use weir_catalog::check_key;
use weir_config::Config;
use weir_upstream::{Cluster, Error};

/// Logs at start-up what would otherwise show only with the first INSERT.
pub async fn report_on_tables(config: Arc<Config>, cluster: Cluster) {
    if let Err(error) = cluster.any().await {
        return tracing::warn!("weir's own account cannot connect: {error}");
    }
    for (table, settings) in &config.tables.listed() {
        let described = async { cluster.any().await?.describe(table).await };
        match (described.await, settings.policy.key()) {
            (Ok(info), Some(key)) => match check_key(key, &info) {
                Ok(()) => tracing::info!(%table, key = key.columns.join(","), "deduplicating"),
                Err(why) => tracing::error!(%table, "INSERTs will be refused: {why}"),
            },
            (Ok(_), None) => {}
            (Err(error @ Error::NoTable), _) => tracing::warn!(%table, "{error}"),
            (Err(error), _) => return tracing::warn!(%table, "{error}"),
        }
    }
}
