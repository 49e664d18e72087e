//! Takes an INSERT from either wire into the journal.
//!
//! Everything that can be refused is refused before the reply, and by ClickHouse itself wherever
//! it can be asked. No rows of a client reach a keyed table except through here.

mod accept;
mod account;
mod admit;
mod answers;
mod blocks;
mod bounds;
mod caller;
mod columns;
mod context;
mod decoding;
mod defaults;
mod flow;
mod guard;
mod input;
mod key;
mod key_fields;
mod large;
mod permit;
mod plan;
mod profile;
mod record;
mod row_rights;
mod schema;
mod server_parse;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use weir_formats::sql::{self, Insert, Scan};
use weir_upstream::Error;
use weir_wire::Code;

pub use self::accept::{Payload, Receipt};
pub use self::admit::{Admitted, admit};
pub use self::bounds::past;
pub use self::caller::{Caller, EXTERNAL, External, Manners, TOKEN_SETTING, lists, stand_in};
pub use self::decoding::{INLINE_BYTES_MAX, cost};
pub use self::guard::{guard, refuse_unchecked};
pub use self::key::check_key;
pub use self::large::{Reader, Source};
use self::permit::Permit;
use self::profile::Profile;
pub use self::schema::Obstacle;
use self::watch::Watches;
use crate::cache::{Cache, Pulse};
use crate::proxy::Proxy;
use crate::refusal::Refusal;

pub struct Caches {
    profiles: Cache<Profile>,
    permits: Cache<Permit>,
    watches: Watches,
    pub pulse: Pulse,
}

impl Caches {
    pub fn new(auth_grace: Duration) -> Self {
        Self {
            profiles: Cache::weighed(auth_grace, Profile::bytes),
            permits: Cache::weighed(auth_grace, Permit::bytes),
            watches: Watches::default(),
            pulse: Pulse::default(),
        }
    }
}

/// The INSERT, if it is one that [`admit`] can judge.
pub fn plain_insert(scan: &Scan) -> Option<(&Insert, &str, usize)> {
    match scan {
        Scan::Insert(
            insert @ Insert { table: Some(_), source: sql::Source::Data { format, offset }, .. },
        ) => Some((insert, format, *offset)),
        _ => None,
    }
}

/// A load-test target lets no INSERT through, since it promises to write nothing.
pub fn may_pass(proxy: &Proxy, scan: &Scan) -> Result<(), Refusal> {
    let why = "it runs with --discard, and this INSERT could only pass through to ClickHouse";
    let writes = proxy.config.discard && *scan != Scan::Other;
    if writes { Err(Refusal::new(Code::NOT_IMPLEMENTED, why)) } else { Ok(()) }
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
