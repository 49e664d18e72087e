//! SIGHUP: takes up `[batch]`, `[tables]` and renewed certificates.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::signal::unix::Signal;
use tokio::sync::OwnedRwLockWriteGuard;
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout};
use weir_admin::Reporter;
use weir_catalog::{Changes, TableHandle, Tables, check_key};
use weir_config::{Config, Fixed, Flags};
use weir_delivery::{Policy, Upsert};
use weir_upstream::TableName;

/// For each step that waits on ClickHouse. None of them is needed for the rows' safety.
const STEP_TIME_MAX: Duration = Duration::from_secs(5);

pub struct Reloader {
    pub flags: Flags,
    /// As they were at the start.
    pub fixed: Fixed,
    pub config: Arc<Config>,
    pub tables: Arc<Tables>,
    pub changes: Changes,
    pub reporter: Arc<Reporter>,
}

impl Reloader {
    pub async fn run(self, mut hangups: Signal) {
        while hangups.recv().await.is_some() {
            block_in_place(|| self.config.reload_tls());
            let outcome = self.reload().await;
            self.reporter.note_reload(outcome.clone());
            match outcome {
                Ok(needs_restart) => {
                    if !needs_restart.is_empty() {
                        tracing::warn!(
                            "these changes need a restart: {}",
                            needs_restart.join(", ")
                        );
                    }
                    tracing::info!("table settings reloaded");
                }
                Err(error) => {
                    tracing::error!("the reload failed, and the old settings stand: {error}")
                }
            }
        }
    }

    /// Returns what needs a restart.
    async fn reload(&self) -> Result<Vec<String>, String> {
        let (new, now_fixed) =
            block_in_place(|| (Config::load(&self.flags), Fixed::read(&self.flags)));
        let new = new.map_err(|error| error.0)?;
        if new.tables.need_redis() && self.config.redis.is_none() {
            return Err("`ack = \"redis\"` needs [redis], which takes a restart".into());
        }
        let routing = &self.tables.routing;
        let _ = timeout(STEP_TIME_MAX, routing.since(Instant::now())).await;
        new.tables.follow(&routing.last());
        let mut rekeyed = new.keyed().to_vec();
        let old = self.config.keyed();
        let upserted = old.iter().filter(|name| self.config.table(name).policy.upsert().is_some());
        rekeyed.extend(upserted.filter(|name| !new.keyed().contains(name)).cloned());
        rekeyed.retain(|name| {
            !routing.is_alias(name)
                && needs(&new.table(name).policy) != needs(&self.config.table(name).policy)
        });
        let keyed = new.keyed();
        let checks = keyed.iter().map(async |name| self.check(name, &new.table(name).policy).await);
        join_all(checks).await.into_iter().collect::<Result<(), _>>()?;
        let mut handles = Vec::new();
        for name in &rekeyed {
            handles.push(self.tables.enter(name).await.map_err(|error| format!("{error:#}"))?.0);
        }
        let gates = join_all(handles.iter().map(|handle| settle(&self.tables, handle))).await;
        // The front ends decode rows by the rule, so no INSERT may be under way when it changes.
        for (name, _) in rekeyed.iter().zip(&gates).filter(|(_, gate)| gate.is_none()) {
            if new.table(name).policy.upsert() != self.config.table(name).policy.upsert() {
                return Err(format!(
                    "{name}: `on_conflict` changes only once its rows are delivered"
                ));
            }
        }
        block_in_place(|| self.tables.change_settings(|settings| settings.replace(&new.tables)));
        let tables = self.tables.every_journal();
        join_all(tables.iter().map(|handle| self.tables.reconfigure(handle))).await;
        self.changes.note();
        drop(gates);

        let mut names = self.fixed.differences(&now_fixed);
        if new.clickhouse.account.password != self.config.clickhouse.account.password {
            names.insert("clickhouse.password".into());
        }
        for table in tables.iter().map(|handle| &handle.table) {
            if table.policy().quota_bytes != new.table(table.name()).policy.quota_bytes {
                names.insert(format!("journal_quota of {}", table.name()));
            }
        }
        Ok(names.into_iter().collect())
    }

    /// A key that does not fit would have every INSERT refused. A table that cannot be seen now
    /// passes.
    async fn check(&self, name: &TableName, policy: &Policy) -> Result<(), String> {
        let described = self.tables.routing.destination(name, policy.key());
        match (timeout(STEP_TIME_MAX, described).await, policy.key()) {
            (Ok(Ok(table)), Some(key)) => {
                check_key(key, &table).map_err(|why| format!("{name}: {why}"))
            }
            _ => Ok(()),
        }
    }
}

/// The columns that every row must have, and what a row means.
fn needs(policy: &Policy) -> (Vec<&String>, Option<&Upsert>) {
    let columns = policy.key().into_iter().flat_map(|key| key.columns.iter().chain(&key.version));
    (columns.collect(), policy.upsert())
}

/// Delivers the rows that came before a new key, which may lack its columns, and holds back more.
async fn settle(tables: &Tables, handle: &TableHandle) -> Option<OwnedRwLockWriteGuard<()>> {
    let flush = async || {
        let journals = tables.journals(|name| name == handle.table.name()).await;
        join_all(journals.iter().map(|journal| journal.table.flush_unless_held())).await;
    };
    timeout(STEP_TIME_MAX, flush()).await.ok()?;
    let gate = timeout(STEP_TIME_MAX, handle.gate.clone().write_owned()).await.ok()?;
    let _ = timeout(STEP_TIME_MAX, flush()).await;
    Some(gate)
}
