//! The table `t (id UInt64, s String)`, its rows, and the checks that the tests share.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::{Command, Output};

use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Relay, ServerError, Weir, clickhouse_section, wait_until};

pub const WEIR: &str = env!("CARGO_BIN_EXE_weir");

/// The `s` of every row. It has no repeats, so it shows even in a compressed block, and a lookup
/// sends keys only: a request that contains it carries an INSERT's rows.
pub const MARK: &str = "Zq7#xK9@vB2";

pub const KEYED: &str = "[tables.\"default.t\"]\nkey = [\"id\"]\n";
pub const UNKEYED: &str = "";
pub const BRISK: &str = "[batch]\nmax_delay = \"100ms\"\n";
/// Longer than any test, so that only a flush delivers.
pub const HOLD_BATCHES: &str = "[batch]\nmax_delay = \"10m\"\n";

/// What a replicated table has by default.
const WINDOW: &str = "SETTINGS non_replicated_deduplication_window = 1000";

/// Makes two tests of each function that takes [`KEYED`] or [`UNKEYED`].
macro_rules! with_and_without_a_key {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn keyed() {
                super::$name($crate::common::KEYED);
            }

            #[test]
            fn unkeyed() {
                super::$name($crate::common::UNKEYED);
            }
        }
    )*};
}
pub(crate) use with_and_without_a_key;

/// A single server with `t`, and a view that counts its rows.
pub struct Bed {
    pub server: ClickHouse,
    /// Carries weir's native connections.
    pub link: Relay,
}

impl Bed {
    pub fn new() -> Self {
        let server = ClickHouse::start();
        let bed = Self { link: Relay::to(&[server.native_port()]), server };
        bed.server.query(&create("t"));
        bed.server.query(&format!(
            "CREATE TABLE counted (n UInt64) ENGINE = SummingMergeTree ORDER BY () {WINDOW}"
        ));
        bed.server.query("CREATE MATERIALIZED VIEW v TO counted AS SELECT count() AS n FROM t");
        bed
    }

    /// `sections` follow `[clickhouse]`, so the first may add keys to it.
    pub fn config(&self, sections: &[&str]) -> String {
        clickhouse_section(&[(self.server.http_port(), self.link.port())]) + &sections.concat()
    }

    pub fn weir(&self, sections: &[&str]) -> Weir {
        Weir::start(WEIR, &self.config(sections))
    }

    /// Asserts that `t` holds each of these rows once and no other, and that the view agrees.
    #[track_caller]
    pub fn assert_holds(&self, ids: impl IntoIterator<Item = u64>) {
        let ids = Vec::from_iter(ids);
        self.assert_table_holds("t", ids.clone());
        assert_eq!(self.server.query_u64("SELECT sum(n) FROM counted"), ids.len() as u64, "view");
    }

    #[track_caller]
    pub fn assert_table_holds(&self, table: &str, ids: impl IntoIterator<Item = u64>) {
        let rows = self.server.query(&format!("SELECT id, s FROM {table}"));
        assert_eq!(Tally::of(&rows, ids), Tally::default(), "the rows of {table}");
    }
}

/// The statement that makes a table like `t`.
pub fn create(table: &str) -> String {
    format!("CREATE TABLE {table} (id UInt64, s String) ENGINE = MergeTree ORDER BY id {WINDOW}")
}

/// How a table differs from holding each expected row once.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub missing: Vec<u64>,
    pub repeated: Vec<u64>,
    pub foreign: Vec<String>,
}

impl Tally {
    /// `rows` is the output of `SELECT id, s`.
    pub fn of(rows: &str, ids: impl IntoIterator<Item = u64>) -> Self {
        let mut counts = BTreeMap::new();
        rows.lines().for_each(|row| *counts.entry(row).or_insert(0) += 1);
        let mut tally = Self::default();
        for id in ids {
            match counts.remove(row(id).trim_end()) {
                None => tally.missing.push(id),
                Some(1) => {}
                Some(_) => tally.repeated.push(id),
            }
        }
        Self { foreign: counts.into_keys().map(str::to_owned).collect(), ..tally }
    }
}

fn row(id: u64) -> String {
    format!("{id}\t{MARK}\n")
}

pub fn insert_request(ids: impl IntoIterator<Item = u64>) -> Request {
    let body = String::from_iter(ids.into_iter().map(row));
    Request::post("/").param("query", "INSERT INTO t (id, s) FORMAT TabSeparated").body(body)
}

pub fn try_insert(weir: &Weir, ids: impl IntoIterator<Item = u64>) -> Result<(), ServerError> {
    weir.send(&insert_request(ids)).into_result().map(drop)
}

#[track_caller]
pub fn insert(weir: &Weir, ids: impl IntoIterator<Item = u64>) {
    try_insert(weir, ids).expect("an INSERT was not acknowledged");
}

/// Runs a statement through weir.
#[track_caller]
pub fn execute(weir: &Weir, sql: &str) {
    weir.send(&Request::post("/").body(sql)).into_result().expect(sql);
}

/// Waits, with no flush to prompt it, until weir has delivered all that it acknowledged.
#[track_caller]
pub fn await_drained(weir: &Weir) {
    wait_until("the rows to be settled", || gauge(weir, "rows_pending") == 0);
    // After a restart, the backlog may not have been counted yet.
    flush_patiently(weir);
}

/// Flushes, through trouble that lasts longer than one flush waits.
#[track_caller]
pub fn flush_patiently(weir: &Weir) {
    wait_until("a flush to succeed", || flushes(weir));
}

/// For a fleet in which another instance is dead or frozen, and so cannot be flushed.
#[track_caller]
pub fn flush_locally(weir: &Weir) {
    wait_until("a local flush to succeed", || {
        Request::post("/flush?local=1").succeeds(weir.admin_port())
    });
}

pub fn flushes(weir: &Weir) -> bool {
    let reply = weir.admin(&Request::post("/flush"));
    if reply.status != 200 {
        eprintln!("/flush: {}", reply.text().trim());
    }
    reply.status == 200
}

#[track_caller]
pub fn await_log(weir: &Weir, text: &str) {
    wait_until(&format!("weir to log {text:?}"), || weir.log().contains(text));
}

pub fn gauge(weir: &Weir, name: &str) -> u64 {
    weir.metric(&format!("weir_{name}"), &[])
}

pub fn counter(weir: &Weir, name: &str) -> u64 {
    weir.metric(&format!("weir_{name}_total"), &[])
}

pub fn rows_counted(weir: &Weir, outcome: &str) -> u64 {
    weir.metric("weir_rows_total", &[("outcome", outcome)])
}

/// Runs one of weir's commands, which must succeed, and returns its standard output.
#[track_caller]
pub fn command(words: &[&str], last: impl AsRef<OsStr>) -> Vec<u8> {
    let output = Command::new(WEIR).args(words).arg(last).output();
    let Output { status, stdout, stderr } = output.expect("cannot start weir");
    assert!(status.success(), "weir {words:?}: {}", String::from_utf8_lossy(&stderr));
    stdout
}
