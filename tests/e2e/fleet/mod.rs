//! Instances that share a Redis: adoption, commands for all, and what statements wait for.

mod adoption;
mod commands;
mod commit;
mod deployed;
mod failover;
mod limits;
mod recovery;
mod statements;

use std::ops::Range;

use serde_json::Value;
use weir_testbed::http::{Reply, Request};
use weir_testbed::{ClickHouse, Redis, Relay, ServerError, Weir, clickhouse_section, wait_until};

use crate::common::WEIR;

/// Only a flush, a statement or an adoption delivers.
const IN_REDIS: &str = "[batch]\nack = 'redis'\nmax_delay = '10m'\n";
/// A note that stays whole when its block is compressed, so that a relay can catch the block.
const MARK: &str = "Qz7#kW!x9";

/// A database on the shared server, with the tables `keyed` and `plain`. Neither has a
/// deduplication window, so the server hides no row that is sent twice.
struct Site {
    server: &'static ClickHouse,
    database: String,
    /// The `[redis]` section.
    redis: String,
}

impl Site {
    fn new(name: &str, redis: &Redis) -> Self {
        Self::with(name, redis.weir_config())
    }

    fn with(name: &str, redis: String) -> Self {
        let site = Self { server: ClickHouse::shared(), database: format!("fleet_{name}"), redis };
        site.sql("CREATE DATABASE DB");
        for table in ["keyed", "plain"] {
            site.sql(&format!(
                "CREATE TABLE DB.{table} (id UInt64, note String, CONSTRAINT c CHECK note != 'bad') \
                 ENGINE MergeTree ORDER BY id"
            ));
        }
        site
    }

    /// `toml` may begin with further keys of `[redis]`.
    fn config(&self, native_port: u16, toml: &str) -> String {
        let replica = clickhouse_section(&[(self.server.http_port(), native_port)]);
        let toml = format!("{}{toml}[tables.'DB.keyed']\nkey = ['id']\n", self.redis);
        replica + &toml.replace("DB", &self.database)
    }

    fn weir(&self, toml: &str) -> Weir {
        Weir::start(WEIR, &self.config(self.server.native_port(), toml))
    }

    fn weir_behind_relay(&self, toml: &str) -> (Weir, Relay) {
        let relay = Relay::to(&[self.server.native_port()]);
        (Weir::start(WEIR, &self.config(relay.port(), toml)), relay)
    }

    /// Past weir. `DB` stands for the database.
    #[track_caller]
    fn sql(&self, sql: &str) -> String {
        self.server.query(&sql.replace("DB", &self.database))
    }

    fn through(&self, weir: &Weir, sql: &str) -> Result<String, ServerError> {
        let request = Request::post("/").body(sql.replace("DB", &self.database));
        Ok(weir.send(&request).into_result()?.text().trim().to_owned())
    }

    fn request(&self, table: &str, ids: Range<u64>, note: &str) -> Request {
        let query = format!("INSERT INTO {}.{table} FORMAT CSV", self.database);
        let rows = String::from_iter(ids.map(|id| format!("{id},{note}\n")));
        Request::post("/").params(&[("query", &query), ("async_insert", "0")]).body(rows)
    }

    #[track_caller]
    fn insert(&self, weir: &Weir, table: &str, ids: Range<u64>, note: &str) {
        weir.send(&self.request(table, ids, note)).into_result().unwrap();
    }

    /// The rows, and the distinct ids.
    fn counts(&self, table: &str) -> [u64; 2] {
        let counts = self.sql(&format!("SELECT count(), uniqExact(id) FROM DB.{table}"));
        let (rows, ids) = counts.split_once('\t').unwrap();
        [rows, ids].map(|count| count.parse().unwrap())
    }

    #[track_caller]
    fn await_rows(&self, table: &str, rows: u64) {
        wait_until(&format!("{rows} rows in {table}"), || self.counts(table)[0] >= rows);
        assert_eq!(self.counts(table), [rows, rows]);
    }
}

fn post(weir: &Weir, route: &str) -> Reply {
    weir.admin(&Request::post(route))
}

fn status(weir: &Weir) -> Value {
    serde_json::from_str(&weir.admin(&Request::get("/status")).text()).unwrap()
}

/// Waits until the status holds this text.
#[track_caller]
fn await_status(weir: &Weir, text: &str) {
    wait_until(&format!("the status to say {text:?}"), || status(weir).to_string().contains(text));
}

/// What the copies of all journals take.
fn copied_bytes(redis: &Redis) -> u64 {
    redis.run("HGET weir:{fleet}:meta bytes").parse().unwrap_or(0)
}
