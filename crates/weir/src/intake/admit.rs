//! Decides, before any data is read, whether an INSERT is batched, passed through or refused.

use std::sync::Arc;

use tokio::time::Instant;
use weir_formats::sql::{Columns, Insert};
use weir_upstream::TableName;

use super::caller::{Caller, TOKEN_SETTING};
use super::guard::{may_be, refuse_unchecked};
use super::permit::{Permit, own_settings};
use super::profile::Profile;
use super::schema::{Obstacle, Schema};
use crate::cache::{Key, KeyBuilder};
use crate::proxy::Proxy;
use crate::refusal::Refusal;

/// An INSERT that the client may make, and that weir can batch if its data is plain enough.
pub struct Admitted<'a> {
    pub(super) proxy: &'a Proxy,
    pub(super) insert: &'a Insert,
    pub(super) table: TableName,
    pub(super) token: Vec<u8>,
    /// Stands for the client, the statement's settings, the table and the column list.
    permit_key: Key,
    pub profile: Arc<Profile>,
    pub permit: Arc<Permit>,
}

/// `None` means that the INSERT passes through, and ClickHouse has the last word on it.
pub async fn admit<'a>(
    proxy: &'a Proxy,
    caller: &mut dyn Caller,
    insert: &'a Insert,
) -> Result<Option<Admitted<'a>>, Refusal> {
    let pass = |reason| {
        proxy.count_unbatched(None, reason);
        Ok(None)
    };
    let Some(target) = &insert.table else { return pass("statement") };
    let settings = own_settings(insert);
    let identity = identity(caller, &settings);
    let profile = match profile(proxy, caller, identity, &settings).await {
        Ok(profile) => profile,
        Err(refusal) if refusal.is_outage() => return Err(refusal),
        Err(refusal) => {
            let keyed = proxy.config.keyed();
            let Some(keyed) = keyed.iter().find(|keyed| may_be(target, keyed)) else {
                return pass("refused");
            };
            if refusal.is_failed_login() {
                return Err(refusal);
            }
            let why =
                format!("the client's settings cannot be read: {}", refusal.exception.message);
            return Err(refuse_unchecked(caller, Some(insert), keyed, &why).await);
        }
    };
    if target.database.is_none() && profile.temporary_tables.contains(&target.name) {
        return pass("engine");
    }
    let table = TableName::new(target.database.as_ref().unwrap_or(&profile.database), &target.name);
    let permit_key = permit_key(identity, &table, &insert.columns);
    let permit = match permit(proxy, caller, (permit_key, &table, insert), None).await {
        Err(refusal) if !refusal.is_outage() && !is_keyed(proxy, &table) => return pass("refused"),
        permit => permit?,
    };
    let in_clause = insert.settings.iter().rfind(|(name, _)| name == TOKEN_SETTING);
    let token = in_clause.map(|(_, token)| token.as_bytes()).or(caller.token());
    let token = token.unwrap_or(profile.token.as_bytes()).to_vec();
    let admitted = Admitted { proxy, insert, table, token, permit_key, profile, permit };
    match admitted.schema() {
        Ok(_) => Ok(Some(admitted)),
        Err(obstacle) => admitted.decline(&obstacle).map(|()| None),
    }
}

fn identity(caller: &dyn Caller, settings: &[(&str, &str)]) -> Key {
    if settings.is_empty() {
        return caller.identity();
    }
    let mut key = KeyBuilder::new();
    key.add(caller.identity().as_bytes());
    settings.iter().fold(&mut key, |key, (name, value)| key.add(name).add(value)).finish()
}

async fn profile(
    proxy: &Proxy,
    caller: &mut dyn Caller,
    identity: Key,
    settings: &[(&str, &str)],
) -> Result<Arc<Profile>, Refusal> {
    let current = |_: &Profile, asked| proxy.unchanged_since(asked);
    if let Some(profile) = proxy.caches.profiles.fresh(identity, current) {
        return Ok(profile);
    }
    let (user, is_up) = (caller.user().to_owned(), |since| is_up(proxy, since));
    let ask = Profile::ask(caller, settings);
    Box::pin(proxy.caches.profiles.get_for((identity, &user), current, ask, is_up)).await
}

async fn is_up(proxy: &Proxy, since: Instant) -> bool {
    proxy.caches.pulse.is_up(&proxy.cluster, since).await
}

fn is_keyed(proxy: &Proxy, table: &TableName) -> bool {
    proxy.config.table(table).policy.key.is_some()
}

fn permit_key(identity: Key, table: &TableName, columns: &Columns) -> Key {
    let mut key = KeyBuilder::new();
    key.add(identity.as_bytes()).add(&table.database).add(&table.name);
    match columns {
        Columns::All => key.add("all"),
        Columns::Pattern => key.add("pattern"),
        Columns::Named(names) => names.iter().fold(key.add("named"), KeyBuilder::add),
        Columns::Except(names) => names.iter().fold(key.add("except"), KeyBuilder::add),
    }
    .finish()
}

async fn permit(
    proxy: &Proxy,
    caller: &mut dyn Caller,
    (key, table, insert): (Key, &TableName, &Insert),
    not_before: Option<Instant>,
) -> Result<Arc<Permit>, Refusal> {
    let current = |permit: &Permit, asked| {
        proxy.unchanged_since(asked)
            && Some(asked) >= not_before
            && permit.matches_delivery(proxy, table)
    };
    if let Some(permit) = proxy.caches.permits.fresh(key, current) {
        return Ok(permit);
    }
    let (user, is_up) = (caller.user().to_owned(), |since| is_up(proxy, since));
    let settings = own_settings(insert);
    let ask = Permit::ask(proxy, caller, (table, &insert.columns), &settings);
    // Boxed, so that an INSERT that finds its permit does not carry the question's state around.
    Box::pin(proxy.caches.permits.get_for((key, &user), current, ask, is_up)).await
}

impl Admitted<'_> {
    pub fn is_keyed(&self) -> bool {
        is_keyed(self.proxy, &self.table)
    }

    pub fn schema(&self) -> Result<&Schema, Obstacle> {
        let combines_rows = self.permit.table.as_ref().is_some_and(|table| table.combines_rows());
        let unmerged =
            (self.profile.keeps_rows_apart && combines_rows).then_some("optimize_on_insert");
        if let Some(setting) = self.profile.obstacle.as_deref().or(unmerged) {
            return Err(Obstacle::new("setting", format!("the setting {setting} is changed")));
        }
        if !self.proxy.tables.has_room_for(&self.table) {
            return Err(Obstacle::new("max_tables", "weir holds too many tables"));
        }
        self.permit.schema.as_ref().map_err(Obstacle::clone)
    }

    /// Gives up on batching. `Ok` means that the INSERT may pass through.
    pub fn decline(&self, obstacle: &Obstacle) -> Result<(), Refusal> {
        if self.is_keyed() {
            return Err(Refusal::unchecked(&self.table, &obstacle.detail));
        }
        if self.proxy.tables.is_paused(&self.table) {
            let (table, why) = (&self.table, &obstacle.detail);
            let message = format!("{table} is paused, and these rows cannot be journaled: {why}");
            return Err(Refusal::new(weir_wire::Code::TOO_MANY_PARTS, message));
        }
        tracing::debug!(table = %self.table, "not batched: {}", obstacle.detail);
        self.proxy.count_unbatched(Some(&self.table), obstacle.reason);
        Ok(())
    }

    /// Takes the permit anew if it is outdated, or older than `not_before`.
    pub(super) async fn renew(
        &mut self,
        caller: &mut dyn Caller,
        not_before: Option<Instant>,
    ) -> Result<(), Refusal> {
        let of = (self.permit_key, &self.table, self.insert);
        self.permit = permit(self.proxy, caller, of, not_before).await?;
        Ok(())
    }
}
