//! `Distributed` tables, on servers that do not replicate. `tests/drill/sharded.rs` has faults.

mod changes;
mod keys;
mod operate;
mod placement;

use std::sync::OnceLock;

use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Layout, Weir, define_cluster, unreplicated_servers};

use crate::commands::execute;
use crate::common::{HOLD_BATCHES, WEIR};

const TWO: Layout<'_> = &[(1, &[0]), (1, &[1])];
const ROWS: &str = "(id UInt64, amount UInt32) ENGINE MergeTree ORDER BY id";
const KEY_ON_FRONT: &str = "[tables.'DB.all']\nkey = ['id']\n";
const KEY_ON_LOCAL: &str = "[tables.'DB.t']\nkey = ['id']\n";

/// A database and a cluster of the test's own, both named `DB` in SQL and in TOML.
struct Site {
    name: String,
    servers: [&'static ClickHouse; 3],
}

impl Site {
    fn new(name: &str, layout: Layout<'_>) -> Self {
        static SERVERS: OnceLock<[ClickHouse; 3]> = OnceLock::new();
        let site = Self {
            name: name.into(),
            servers: SERVERS.get_or_init(unreplicated_servers).each_ref(),
        };
        site.define(layout);
        site.on_each("CREATE DATABASE DB");
        site
    }

    /// With `t`, and `all` in front of it.
    fn with_table(name: &str, layout: Layout<'_>, definition: &str, sharding_key: &str) -> Self {
        let site = Self::new(name, layout);
        site.create(("t", definition), "all", sharding_key);
        site
    }

    fn define(&self, layout: Layout<'_>) {
        define_cluster(&self.servers, &self.name, layout);
    }

    fn create(&self, (table, definition): (&str, &str), front: &str, sharding_key: &str) {
        self.on_each(&format!("CREATE TABLE DB.{table} {definition}"));
        let engine = format!("Distributed(DB, DB, {table}, {sharding_key})");
        self.on_each(&format!("CREATE TABLE DB.{front} AS DB.{table} ENGINE {engine}"));
    }

    /// `totals` sums the amounts of `t`.
    fn add_view(&self) {
        self.on_each("CREATE TABLE DB.totals (part UInt8, amount UInt64) ENGINE SummingMergeTree ORDER BY part");
        self.on_each(
            "CREATE MATERIALIZED VIEW DB.summing TO DB.totals AS \
             SELECT toUInt8(id % 2) AS part, sum(amount) AS amount FROM DB.t GROUP BY part",
        );
    }

    fn text(&self, text: &str) -> String {
        text.replace("DB", &self.name)
    }

    /// On one server, past weir.
    #[track_caller]
    fn on(&self, server: usize, sql: &str) -> String {
        self.servers[server].query(&self.text(sql)).replace('\t', ":").replace('\n', " ")
    }

    #[track_caller]
    fn on_each(&self, sql: &str) -> [String; 3] {
        [self.on(0, sql), self.on(1, sql), self.on(2, sql)]
    }

    /// It knows the first server alone, and delivers only when something makes it.
    fn weir(&self, toml: &str) -> Weir {
        Weir::start(WEIR, &(self.servers[0].weir_config() + &self.text(toml) + HOLD_BATCHES))
    }

    #[track_caller]
    fn execute(&self, weir: &Weir, sql: &str) {
        execute(weir, &self.text(sql));
    }

    #[track_caller]
    fn read(&self, weir: &Weir, sql: &str) -> String {
        weir.send(&Request::post("/").body(self.text(sql)))
            .into_result()
            .unwrap()
            .text()
            .trim()
            .into()
    }

    #[track_caller]
    fn refusal(&self, weir: &Weir, sql: &str) -> String {
        let reply = weir.send(&Request::post("/").body(self.text(sql)));
        assert_ne!(reply.status, 200, "{sql} was taken");
        reply.text()
    }

    /// The rows and the different keys of `all`.
    fn counts(&self) -> String {
        self.on(0, "SELECT count(), uniqExact(id) FROM DB.all")
    }
}

/// Each row's amount is 1.
fn insert(table: &str, ids: impl IntoIterator<Item = u64>) -> String {
    let rows = Vec::from_iter(ids.into_iter().map(|id| format!("({id}, 1)")));
    format!("INSERT INTO DB.{table} VALUES {}", rows.join(", "))
}

fn outcome(weir: &Weir, outcome: &str) -> u64 {
    weir.metric("weir_rows_total", &[("outcome", outcome)])
}
