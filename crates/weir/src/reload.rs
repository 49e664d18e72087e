//! SIGHUP: takes up `[batch]`, `[tables]` and renewed certificates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::signal::unix::Signal;
use tokio::sync::OwnedRwLockWriteGuard;
use tokio::task::block_in_place;
use tokio::time::timeout;
use weir_delivery::Policy;
use weir_upstream::TableName;

use crate::cache::lock;
use crate::config::{Config, Flags};
use crate::intake::check_key;
use crate::proxy::Proxy;
use crate::tables::Hosted;

/// For each step that waits on ClickHouse. None of them is needed for the rows' safety.
const STEP_TIME_MAX: Duration = Duration::from_secs(5);

/// How the last reload went.
#[derive(Default)]
pub struct Reloaded {
    pub error: Option<String>,
    /// The keys whose new values are not in effect.
    pub needs_restart: Vec<String>,
}

/// The settings that are read once, by their dotted names.
pub struct Fixed(BTreeMap<String, toml::Value>);

impl Fixed {
    pub fn read(flags: &Flags) -> Self {
        let text = flags.config.as_ref().and_then(|path| std::fs::read_to_string(path).ok());
        let text = text.as_deref().unwrap_or_default().trim_start_matches('\u{feff}');
        let mut values = BTreeMap::new();
        for (name, value) in toml::from_str::<toml::Table>(text).unwrap_or_default() {
            match value {
                _ if name == "batch" || name == "tables" => {}
                toml::Value::Table(section) if !section.is_empty() => {
                    values
                        .extend(section.into_iter().map(|(key, of)| (format!("{name}.{key}"), of)));
                }
                value => values.extend([(name, value)]),
            }
        }
        Self(values)
    }

    fn differences(&self, other: &Self) -> BTreeSet<String> {
        let names = self.0.keys().chain(other.0.keys());
        names.filter(|name| self.0.get(*name) != other.0.get(*name)).cloned().collect()
    }
}

pub async fn run(proxy: Arc<Proxy>, mut hangups: Signal, (flags, fixed): (Flags, Fixed)) {
    while hangups.recv().await.is_some() {
        block_in_place(|| proxy.config.reload_tls());
        match reload(&proxy, &flags, &fixed).await {
            Ok(needs_restart) => {
                if !needs_restart.is_empty() {
                    tracing::warn!("these changes need a restart: {}", needs_restart.join(", "));
                }
                *lock(&proxy.reloaded) = Reloaded { error: None, needs_restart };
                tracing::info!("table settings reloaded");
            }
            Err(error) => {
                lock(&proxy.reloaded).error = Some(error.clone());
                tracing::error!("the reload failed, and the old settings stand: {error}");
            }
        }
    }
}

/// Returns what needs a restart.
async fn reload(proxy: &Proxy, flags: &Flags, fixed: &Fixed) -> Result<Vec<String>, String> {
    let (new, now_fixed) = block_in_place(|| (Config::load(flags), Fixed::read(flags)));
    let new = new.map_err(|error| error.0)?;
    let mut rekeyed = new.keyed().to_vec();
    rekeyed
        .retain(|name| needs(&new.table(name).policy) != needs(&proxy.config.table(name).policy));
    let keyed = new.keyed();
    let checks = keyed.iter().map(async |name| check(proxy, name, &new.table(name).policy).await);
    join_all(checks).await.into_iter().collect::<Result<(), _>>()?;
    let mut hosted = Vec::new();
    for name in &rekeyed {
        hosted.push(proxy.tables.enter(name).await.map_err(|error| format!("{error:#}"))?.0);
    }
    let gates = join_all(hosted.iter().map(|hosted| settle(hosted))).await;
    block_in_place(|| proxy.tables.replace_settings(&new.tables));
    let tables = proxy.tables.all();
    join_all(tables.iter().map(|hosted| reconfigure(proxy, hosted))).await;
    proxy.note_change();
    drop(gates);

    let mut names = fixed.differences(&now_fixed);
    if new.clickhouse.account.password != proxy.config.clickhouse.account.password {
        names.insert("clickhouse.password".into());
    }
    for table in tables.iter().map(|hosted| &hosted.table) {
        if table.policy().quota_bytes != new.table(table.name()).policy.quota_bytes {
            names.insert(format!("journal_quota of {}", table.name()));
        }
    }
    Ok(names.into_iter().collect())
}

/// The columns that every row must have.
fn needs(policy: &Policy) -> Vec<&String> {
    policy.key.iter().flat_map(|key| key.columns.iter().chain(&key.version)).collect()
}

/// A key that does not fit would have every INSERT refused. A table that cannot be seen now passes.
async fn check(proxy: &Proxy, name: &TableName, policy: &Policy) -> Result<(), String> {
    let described = async { proxy.cluster.any().await?.describe(name).await };
    match (timeout(STEP_TIME_MAX, described).await, &policy.key) {
        (Ok(Ok(table)), Some(key)) => {
            check_key(key, &table).map_err(|why| format!("{name}: {why}"))
        }
        _ => Ok(()),
    }
}

/// Delivers the rows that came before a new key, which may lack its columns, and holds back more.
async fn settle(hosted: &Hosted) -> Option<OwnedRwLockWriteGuard<()>> {
    timeout(STEP_TIME_MAX, hosted.table.flush_unless_held()).await.ok()?;
    let gate = timeout(STEP_TIME_MAX, hosted.gate.clone().write_owned()).await.ok()?;
    let _ = timeout(STEP_TIME_MAX, hosted.table.flush_unless_held()).await;
    Some(gate)
}

async fn reconfigure(proxy: &Proxy, hosted: &Hosted) {
    let (old, new) = (hosted.table.policy(), proxy.config.table(hosted.table.name()));
    // Without a key, an INSERT may have passed through, and still be running.
    let around = if old.key.is_none() { old.insert_life } else { Duration::ZERO };
    hosted.table.reconfigure(new.policy.clone(), around).await;
}
