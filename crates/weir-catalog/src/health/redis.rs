//! Whether Redis is usable, and whose its namespace is.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use tokio::time::{sleep, timeout};
use weir_config::Config;
use weir_delivery::Fatal;
use weir_filter::Store;
use weir_status::Redis;

use super::state::{Health, INTERVAL};
use crate::data_dir::Purpose;
use crate::tables::Tables;

/// A real run starts without Redis, so it does not wait long for an answer.
const CLAIM_TIME_MAX: Duration = Duration::from_secs(1);

/// Keeps real runs and those with `--discard` out of each other's namespace.
pub async fn claim_namespace(config: &Config, store: &Store) -> anyhow::Result<()> {
    let purpose = Purpose::of(config);
    let patience = if config.discard { Duration::MAX } else { CLAIM_TIME_MAX };
    match timeout(patience, store.claim_purpose(purpose.name())).await {
        Ok(Ok(marked)) if marked != purpose.name() => bail!(taken(config)),
        Ok(Err(error)) if config.discard => {
            bail!("--discard must see that no real run uses its Redis namespace: {error}")
        }
        _ => Ok(()),
    }
}

fn taken(config: &Config) -> String {
    let namespace = config.redis.as_ref().map_or("", |redis| &redis.namespace);
    let user = Purpose::of(config).other_user();
    format!("the Redis namespace {namespace:?} belongs to {user}: set another [redis] namespace")
}

/// It claims the namespace again each time, since Redis may have been emptied.
pub async fn watch_redis(health: Arc<Health>, config: Arc<Config>, tables: Arc<Tables>) {
    let Some(store) = tables.shared_store() else { return };
    let purpose = Purpose::of(&config);
    loop {
        let claimed = async {
            store.probe().await?;
            store.claim_purpose(purpose.name()).await
        };
        let error = match claimed.await {
            Ok(marked) if marked == purpose.name() => None,
            Ok(_) if config.discard => return tables.fail(Fatal(taken(&config))),
            Ok(_) => Some(taken(&config)),
            Err(error) => Some(error.to_string()),
        };
        *health.redis.lock() = Redis { up: error.is_none(), error, ..Redis::default() };
        sleep(INTERVAL).await;
    }
}
