//! A database of the test's own on the shared server, and a weir that reaches it through a relay.

use serde_json::Value;
use weir_testbed::http::{Reply, Request};
use weir_testbed::{ClickHouse, Relay, Weir, clickhouse_section};

use crate::common::{HOLD_BATCHES, WEIR};

pub const COLUMNS: &str = "(id UInt64, ver UInt32, note String)";
pub const PLAIN: &str = "ENGINE MergeTree ORDER BY id";
pub const WINDOW: &str = "SETTINGS non_replicated_deduplication_window = 1000";
/// A note that stays whole when its block is compressed, so that the relay can catch the block.
pub const MARK: &str = "Qz7#kW!x9";

pub struct Rig {
    pub weir: Weir,
    pub relay: Relay,
    pub server: &'static ClickHouse,
    pub database: String,
}

impl Rig {
    /// In `toml`, `DB` stands for the database. weir delivers only when something makes it.
    pub fn start(name: &str, toml: &str) -> Self {
        Self::with(name, &[HOLD_BATCHES, toml].concat(), |toml| Weir::start(WEIR, toml))
    }

    pub fn with(name: &str, toml: &str, start: impl FnOnce(&str) -> Weir) -> Self {
        let (server, database) = (ClickHouse::shared(), format!("operate_{name}"));
        server.query(&format!("CREATE DATABASE {database}"));
        let relay = Relay::to(&[server.native_port()]);
        let replica = clickhouse_section(&[(server.http_port(), relay.port())]);
        Self { weir: start(&(replica + &toml.replace("DB", &database))), relay, server, database }
    }

    /// Past weir. `DB` stands for the database.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.server.query(&sql.replace("DB", &self.database))
    }

    pub fn name(&self, table: &str) -> String {
        format!("{}.{table}", self.database)
    }

    pub fn request(&self, table: &str, csv: &str) -> Request {
        let query = format!("INSERT INTO {} FORMAT CSV", self.name(table));
        Request::post("/").params(&[("query", &query), ("async_insert", "0")]).body(csv)
    }

    /// An empty token stands for none.
    #[track_caller]
    pub fn insert(&self, table: &str, token: &str, csv: &str) {
        let request = self.request(table, csv).param("insert_deduplication_token", token);
        self.weir.send(&request).into_result().unwrap();
    }

    /// The ids in a table, in order.
    pub fn ids(&self, table: &str) -> String {
        self.sql(&format!("SELECT id FROM DB.{table} ORDER BY id")).replace('\n', " ")
    }

    pub fn post(&self, route: &str, table: &str) -> Reply {
        self.weir.admin(&Request::post(route).param("table", &self.name(table)))
    }

    #[track_caller]
    pub fn act(&self, route: &str, table: &str) {
        let reply = self.post(route, table);
        assert_eq!(reply.status, 200, "{route}: {}", reply.text());
    }

    #[track_caller]
    pub fn json(&self, request: &Request) -> Value {
        let reply = self.weir.admin(request);
        assert_eq!(reply.header("Content-Type"), Some("application/json"), "{}", reply.text());
        serde_json::from_str(&reply.text()).unwrap()
    }

    pub fn status(&self) -> Value {
        self.json(&Request::get("/status"))
    }

    /// Null if the status does not list it.
    pub fn table(&self, table: &str) -> Value {
        let (status, name) = (self.status(), self.name(table));
        let mut tables = status["tables"].as_array().unwrap().iter();
        tables.find(|table| table["name"] == name).cloned().unwrap_or_default()
    }

    /// Received, then stored, duplicate, stale, dead-lettered and pending, which must add up to it.
    #[track_caller]
    pub fn books(&self, table: &str) -> [u64; 6] {
        let books = &self.table(table)["books"];
        let names = ["received", "stored", "duplicate", "stale", "dead_lettered", "pending"];
        let figures = names.map(|name| books[name].as_u64().unwrap());
        assert_eq!(figures[0], figures[1..].iter().sum::<u64>(), "{books}");
        figures
    }

    /// Each line as `reason key token rows`, oldest first.
    pub fn drops(&self, table: &str) -> Vec<String> {
        let lines = self.json(&Request::get("/drops").param("table", &self.name(table)));
        let line = |dropped: &Value| {
            let [reason, key, token] =
                ["reason", "key", "token"].map(|at| dropped[at].as_str().unwrap());
            format!("{reason} [{key}] {token} {}", dropped["rows"])
        };
        lines.as_array().unwrap().iter().rev().map(line).collect()
    }

    pub fn metric(&self, name: &str, table: &str, labels: &[(&str, &str)]) -> u64 {
        self.weir.metric(name, &[&[("table", &*self.name(table))], labels].concat())
    }

    /// Has ClickHouse store the block that holds [`MARK`], and kills weir before it hears of that.
    pub fn crash_after_storing(&self, table: &str, ids: &str) {
        let trap = self.relay.trap(&[MARK]);
        let flush = Request::post("/flush").param("table", &self.name(table));
        let port = self.weir.admin_port();
        let flushing = std::thread::spawn(move || flush.send(port));
        let _reply = trap.wait().forward_and_hold_reply();
        // What is held can be a report of progress, from before the commit.
        weir_testbed::wait_until("the block to be stored", || self.ids(table) == ids);
        self.weir.kill();
        assert!(flushing.join().unwrap().is_err());
    }
}

/// The kinds of trouble that a table, or the whole status, lists.
pub fn troubles(status: &Value) -> Vec<String> {
    let kind = |trouble: &Value| {
        assert!(!trouble["next_step"].as_str().unwrap().is_empty());
        trouble["kind"].as_str().unwrap().to_owned()
    };
    status["troubles"].as_array().unwrap().iter().map(kind).collect()
}
