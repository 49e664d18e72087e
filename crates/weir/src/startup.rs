//! Checks at start-up, which only log.

use std::sync::Arc;

use weir_catalog::{Tables, check_key};
use weir_config::Config;
use weir_upstream::Error;

/// Logs at start-up what would otherwise show only with the first INSERT.
pub async fn report_on_tables(config: Arc<Config>, tables: Arc<Tables>) {
    if let Err(error) = tables.routing.session(None).await {
        return tracing::warn!("weir's own account cannot connect: {error}");
    }
    for (table, settings) in &config.tables.listed() {
        let described = tables.routing.destination(table, settings.policy.key());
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
