//! Takes an INSERT from either wire into the journal.
//!
//! Everything that can be refused is refused before the reply, and by ClickHouse itself wherever
//! it can be asked. No rows of a client reach a keyed table except through here.

mod accept;
mod admit;
mod caller;
mod guard;
mod misfits;
mod permit;
mod profile;
mod row_rights;
mod schema;
mod server_parse;

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use weir_formats::sql::{Insert, Scan, Source};
use weir_upstream::{Error, TableName};

pub use self::accept::Receipt;
pub use self::admit::{Admitted, admit};
pub use self::caller::{Caller, EXTERNAL, External, Manners, TOKEN_SETTING, lists, stand_in};
pub use self::guard::{guard, refuse_unchecked};
use self::misfits::Misfits;
use self::permit::Permit;
use self::profile::Profile;
pub use self::schema::{Obstacle, check_key};
use crate::cache::{Cache, Pulse};
use crate::proxy::Proxy;

pub struct Caches {
    profiles: Cache<Profile>,
    permits: Cache<Permit>,
    misfits: DashMap<TableName, Misfits>,
    pub pulse: Pulse,
}

impl Caches {
    pub fn new(auth_grace: Duration) -> Self {
        Self {
            profiles: Cache::weighed(auth_grace, Profile::bytes),
            permits: Cache::weighed(auth_grace, Permit::bytes),
            misfits: DashMap::new(),
            pulse: Pulse::default(),
        }
    }
}

/// The INSERT, if it is one that [`admit`] can judge.
pub fn plain_insert(scan: &Scan) -> Option<(&Insert, &str, usize)> {
    match scan {
        Scan::Insert(
            insert @ Insert { table: Some(_), source: Source::Data { format, offset }, .. },
        ) => Some((insert, format, *offset)),
        _ => None,
    }
}

/// Logs at start-up what would otherwise show only with the first INSERT.
pub async fn report_on_tables(proxy: Arc<Proxy>) {
    if let Err(error) = proxy.cluster.any().await {
        return tracing::warn!("weir's own account cannot connect: {error}");
    }
    for (table, config) in &proxy.config.tables.listed() {
        let described = async { proxy.cluster.any().await?.describe(table).await };
        match (described.await, &config.policy.key) {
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
