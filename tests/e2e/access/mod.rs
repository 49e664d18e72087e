//! Who is let in, what stays secret, and names that stay text.

mod account;
mod caches;
mod credentials;
mod disturbance;
mod names;
mod refusals;
mod secrets;
pub mod wire;

use std::sync::atomic::{AtomicU32, Ordering};

use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, ClickHouseBuilder, Weir};

use self::wire::Login;
use crate::common::{Bed, HOLD_BATCHES, WEIR};
use crate::twins::{Twins, keyed, sql};

/// `t` has a key, and `u` has none.
const TABLES: [&str; 2] = ["t", "u"];
const PASSWORD: &str = "pw";

/// A user with [`PASSWORD`]. `DB` in a grant stands for both `direct` and `behind`.
fn user(name: &str, grants: &[&str], more_xml: &str) -> String {
    let both = |grant: &&str| ["direct", "behind"].map(|database| grant.replace("DB", database));
    let queries: String =
        grants.iter().flat_map(both).map(|grant| format!("<query>{grant}</query>")).collect();
    format!("<{name}><password>{PASSWORD}</password><grants>{queries}</grants>{more_xml}</{name}>")
}

/// Twins with both [`TABLES`].
fn twins(server: ClickHouseBuilder, more_toml: &str) -> Twins {
    let bed = Bed::on(server);
    bed.server.query("CREATE DATABASE direct");
    bed.server.query("CREATE DATABASE behind");
    let toml = [&bed.server.weir_config(), HOLD_BATCHES, &keyed("t", &["id"]), more_toml].concat();
    let twins = Twins { weir: Weir::start(WEIR, &toml), bed };
    for table in TABLES {
        twins.create(table, "(id UInt32, s String) ENGINE MergeTree ORDER BY id");
    }
    twins
}

fn new_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// An INSERT of one row with a new key.
fn one_row(table: &str) -> Request {
    sql(format!("INSERT INTO {table} VALUES ({}, '')", new_id()))
}

/// Logs in and inserts one row on both native ports, asserts that both give the same verdict, and
/// returns its error code.
#[track_caller]
fn agree_natively(twins: &Twins, login: Login<'_>, head: &str) -> Option<i32> {
    let id = new_id();
    let direct = login.insert((twins.bed.server.native_port(), "direct"), head, id).err();
    let behind = login.insert((twins.weir.native_port(), "behind"), head, id).err();
    let [expected, got] = [&direct, &behind].map(|error| error.as_ref().map(|error| error.code.0));
    assert_eq!(got, expected, "{login:?} {head}\nClickHouse: {direct:?}\nweir: {behind:?}");
    expected
}

/// How often weir has asked for a client's settings.
fn profiles_asked(server: &ClickHouse) -> u64 {
    server.query("SYSTEM FLUSH LOGS");
    server.query_u64(
        "SELECT count() FROM system.query_log WHERE type = 'QueryFinish' \
         AND query LIKE 'SELECT [currentDatabase()], groupArray(name), %'",
    )
}
