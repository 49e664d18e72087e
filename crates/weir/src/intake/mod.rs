//! Takes an INSERT from either wire into the journal.
//!
//! Everything that can be refused is refused before the reply, and by ClickHouse itself wherever
//! it can be asked. No rows of a client reach a keyed table except through here.

mod accept;
mod admit;
mod caller;
mod misfits;
mod permit;
mod profile;
mod schema;
mod server_parse;

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use weir_formats::sql::{self, Insert, Outline, Scan, Source};
use weir_upstream::{Error, TableName};
use weir_wire::Code;

pub use self::accept::Receipt;
pub use self::admit::{Admitted, admit};
pub use self::caller::{Caller, EXTERNAL, External, Manners, TOKEN_SETTING, is_volatile};
use self::misfits::Misfits;
use self::permit::Permit;
use self::profile::Profile;
pub use self::schema::{Obstacle, check_key};
use crate::cache::Cache;
use crate::passage::names;
use crate::proxy::Proxy;
use crate::refusal::Refusal;

pub struct Caches {
    profiles: Cache<Profile>,
    permits: Cache<Permit>,
    misfits: DashMap<TableName, Misfits>,
}

impl Caches {
    pub fn new(auth_grace: Duration) -> Self {
        let (profiles, permits) = (Cache::new(auth_grace), Cache::new(auth_grace));
        Self { profiles, permits, misfits: DashMap::new() }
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

/// Checks a statement that passes through without having been admitted: it is refused if it may
/// carry the client's data to a keyed table. Its words alone decide, whatever the database.
pub fn guard(proxy: &Proxy, scan: &Scan, outline: &Outline) -> Result<(), Refusal> {
    let (target, reason, why) = match scan {
        Scan::Other | Scan::Insert(Insert { source: Source::Select { takes_data: false }, .. }) => {
            return Ok(());
        }
        Scan::Insert(Insert { table: None, .. }) => {
            (None, "statement", "it goes through a function")
        }
        Scan::Insert(Insert { table, source: Source::Select { .. }, .. }) => {
            (table.as_ref(), "statement", "it reads them through input()")
        }
        Scan::Insert(insert) => (insert.table.as_ref(), "request", "it needs a plain POST to /"),
        Scan::Unreadable | Scan::NeedMore => (None, "statement", "weir cannot read the statement"),
    };
    let may_reach = |keyed: &&TableName| match target {
        Some(target) => may_be(target, keyed),
        None => names(outline, &keyed.name),
    };
    let keyed = proxy.config.keyed();
    let Some(keyed) = keyed.iter().find(may_reach) else {
        proxy.count_unbatched(None, reason);
        return Ok(());
    };
    let mut refusal = Refusal::unchecked(keyed, why);
    if *scan == Scan::Unreadable {
        refusal.exception.code = Code::SYNTAX_ERROR;
    }
    Err(refusal)
}

/// Whether a name in a statement can mean this table, given some current database.
fn may_be(written: &sql::TableName, table: &TableName) -> bool {
    written.name == table.name && written.database.as_ref().is_none_or(|db| *db == table.database)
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
