//! Takes profiles and permits from their caches, or asks for them.

use std::sync::Arc;

use tokio::time::Instant;
use weir_formats::sql::Columns;
use weir_upstream::TableName;

use super::caller::Caller;
use super::permit::{Application, Permit};
use super::profile::{Literals, Profile};
use crate::cache::{Key, KeyBuilder};
use crate::proxy::Proxy;
use crate::refusal::Refusal;

pub fn identity(caller: &dyn Caller, settings: &Literals) -> Key {
    if settings.is_empty() {
        return caller.identity();
    }
    let mut key = KeyBuilder::new();
    key.add(caller.identity().as_bytes());
    settings.iter().fold(&mut key, |key, (name, value)| key.add(name).add(value)).finish()
}

pub async fn profile(
    proxy: &Proxy,
    caller: &mut dyn Caller,
    identity: Key,
    settings: &Literals,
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

pub fn permit_key(identity: Key, table: &TableName, columns: &Columns) -> Key {
    let mut key = KeyBuilder::new();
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

/// A cached permit counts only if it `holds`.
pub async fn permit(
    of: Application<'_>,
    caller: &mut dyn Caller,
    key: Key,
    holds: impl Fn(&Permit) -> bool,
) -> Result<Arc<Permit>, Refusal> {
    let proxy = of.proxy;
    let current = |permit: &Permit, asked| {
        proxy.unchanged_since(asked) && holds(permit) && permit.matches_delivery(proxy, of.name)
    };
    if let Some(permit) = proxy.caches.permits.fresh(key, current) {
        return Ok(permit);
    }
    let (user, is_up) = (caller.user().to_owned(), |since| is_up(proxy, since));
    let ask = Permit::ask(of, caller);
    // Boxed, so that an INSERT that finds its permit does not carry the question's state around.
    Box::pin(proxy.caches.permits.get_for((key, &user), current, ask, is_up)).await
}
