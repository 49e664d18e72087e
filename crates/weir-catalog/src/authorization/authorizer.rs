//! Takes profiles and authorizations from their caches, or asks ClickHouse for them.

use std::sync::Arc;

use tokio::time::Instant;
use weir_config::Config;
use weir_formats::sql::Columns;
use weir_upstream::{Cluster, TableName};

use super::account_cache::AccountCache;
use super::cached::{Authorization, InsertRequest, Sources};
use super::caller::Caller;
use super::profile::{Literals, Profile};
use super::watch::Watches;
use crate::cache::{Cache, Key, KeyBuilder, Liveness};
use crate::changes::Changes;
use crate::health::Health;
use crate::refusal::Refusal;
use crate::tables::Tables;

pub struct Authorizer {
    sources: Sources,
    changes: Changes,
    liveness: Liveness,
    profiles: Cache<Profile>,
    authorizations: Cache<Authorization>,
}

impl Authorizer {
    pub fn new(
        config: Arc<Config>,
        cluster: Cluster,
        tables: Arc<Tables>,
        health: Arc<Health>,
        changes: Changes,
    ) -> Self {
        Self {
            profiles: Cache::weighed(config.auth_grace, Profile::bytes),
            authorizations: Cache::weighed(config.auth_grace, Authorization::bytes),
            sources: Sources {
                watches: Watches::new(cluster.clone(), health),
                account_cache: AccountCache::default(),
                config,
                cluster,
                tables,
            },
            liveness: Liveness::default(),
            changes,
        }
    }

    pub async fn profile(
        &self,
        caller: &mut dyn Caller,
        identity: Key,
        settings: &Literals,
    ) -> Result<Arc<Profile>, Refusal> {
        if let Some(profile) = self.profiles.fresh(identity, self.is_current(|_| true)) {
            return Ok(profile);
        }
        let user = caller.user().to_owned();
        let ask = Profile::ask(caller, settings);
        Box::pin(self.cached(&self.profiles, identity, &user, |_| true, ask)).await
    }

    /// A cached authorization counts only if it `holds`.
    pub async fn authorization(
        &self,
        request: InsertRequest<'_>,
        caller: &mut dyn Caller,
        key: Key,
        holds: impl Fn(&Authorization) -> bool,
    ) -> Result<Arc<Authorization>, Refusal> {
        let holds = |authorization: &Authorization| {
            holds(authorization)
                && authorization.matches_delivery(&self.sources.tables, request.name)
        };
        if let Some(authorization) = self.authorizations.fresh(key, self.is_current(holds)) {
            return Ok(authorization);
        }
        let user = caller.user().to_owned();
        let ask = async {
            let expiring = self.authorizations.last(key, self.is_current(holds));
            Authorization::ask(&self.sources, request, expiring.as_deref(), caller).await
        };
        // Boxed, so that an INSERT that finds its authorization cached does not carry this state
        // around.
        Box::pin(self.cached(&self.authorizations, key, &user, holds, ask)).await
    }

    /// ClickHouse's consent to something that `user` asks for, from `cache` or else from `ask`.
    ///
    /// A cached answer counts if it `holds` and nothing has changed since. It outlives its
    /// freshness only while no replica answers at all.
    pub async fn cached<V>(
        &self,
        cache: &Cache<V>,
        key: Key,
        user: &str,
        holds: impl Fn(&V) -> bool,
        ask: impl Future<Output = Result<V, Refusal>>,
    ) -> Result<Arc<V>, Refusal> {
        let is_up = |since| self.liveness.is_up(&self.sources.cluster, since);
        cache.get_for(key, user, self.is_current(holds), ask, is_up).await
    }

    fn is_current<V>(&self, holds: impl Fn(&V) -> bool) -> impl Fn(&V, Instant) -> bool {
        move |answer, asked| self.changes.none_since(asked) && holds(answer)
    }
}

/// Stands for a client together with the `SETTINGS` clause of its statement.
pub fn identity(caller: &dyn Caller, settings: &Literals) -> Key {
    if settings.is_empty() {
        return caller.identity();
    }
    let mut key = KeyBuilder::default();
    key.add(caller.identity().as_bytes());
    settings.iter().fold(&mut key, |key, (name, value)| key.add(name).add(value)).finish()
}

pub fn authorization_key(identity: Key, table: &TableName, columns: &Columns) -> Key {
    let mut key = KeyBuilder::default();
    key.add(identity.as_bytes()).add(&table.database).add(&table.name);
    match columns {
        Columns::All => key.add("all"),
        Columns::Pattern => key.add("pattern"),
        Columns::Matched { text, .. } => key.add("matched").add(text),
        Columns::Named(names) => names.iter().fold(key.add("named"), KeyBuilder::add),
        Columns::Except(names) => names.iter().fold(key.add("except"), KeyBuilder::add),
    }
    .finish()
}
