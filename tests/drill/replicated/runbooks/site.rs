//! The tables that the manual's runbook names, on replicas that lag as much as they can.

use std::ops::Range;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use weir_testbed::http::Request;
use weir_testbed::{Replica, ServerError, Shard, Weir, manual};

use crate::common::{BRISK, WEIR};
use crate::replicated::tables::KEEPER_TIMEOUT;
use crate::sender::as_sink;

/// A statement that takes longer than this is taken to wait for the replicas that lag.
const WAIT: Duration = Duration::from_millis(700);

/// The manual's name for the table that weir writes.
pub const TABLE: &str = "events";

pub fn statements() -> Vec<String> {
    manual::statements("operations.md", "Replacing a table")
}

/// Which replica a statement reaches.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// The next one behind the one address.
    InTurn,
    /// The copy is made on the replica that lacks rows of the table, and all else on another.
    CopyOnTheLaggard,
    /// The copy is made on a replica that has all rows, and all else on the one that lacks some.
    RestOnTheLaggard,
}

pub struct Site {
    pub weir: Weir,
    pub shard: Shard,
}

impl Site {
    /// The keyed table has the partitions 20250301 and 20250302, and its view writes to `totals`.
    pub fn start() -> Self {
        let (shard, table) = (Shard::start(KEEPER_TIMEOUT), TABLE);
        shard.query(&format!(
            "CREATE TABLE {table} (settle_ms UInt64, id UInt64, rev Int8, day Date, amount UInt64) \
             ENGINE = ReplicatedMergeTree PARTITION BY toYYYYMMDD(day) ORDER BY (settle_ms, id, rev)"
        ));
        shard.query(
            "CREATE TABLE totals (day Date, amount UInt64) \
             ENGINE = ReplicatedSummingMergeTree PARTITION BY toYYYYMMDD(day) ORDER BY day",
        );
        shard.query(&format!(
            "CREATE MATERIALIZED VIEW summing TO totals \
             AS SELECT day, sum(amount) AS amount FROM {table} GROUP BY day"
        ));
        shard.grant_weir(&format!("default.{table}"));
        let key = format!("[tables.\"default.{table}\"]\nkey = [\"settle_ms\", \"id\", \"rev\"]\n");
        let weir =
            Weir::start(WEIR, &[&shard.weir_config_with_each_address(), BRISK, &key].concat());
        Self { weir, shard }
    }

    /// weir writes to the first replica, so this one can lag without a fault for weir.
    pub fn laggard(&self) -> &Replica {
        &self.shard.replicas[2]
    }

    /// An INSERT of these rows, whose amounts are their ids. Even ids are in the first partition.
    pub fn insert_sql(&self, ids: Range<u64>) -> String {
        let row = |id| format!("(0, {id}, 1, '2025-03-0{}', {id})", 1 + id % 2);
        format!("INSERT INTO {} VALUES {}", TABLE, Vec::from_iter(ids.map(row)).join(", "))
    }

    #[track_caller]
    pub fn insert(&self, ids: Range<u64>) {
        let request = as_sink(Request::post("/").body(self.insert_sql(ids)));
        self.weir.send(&request).into_result().unwrap();
    }

    #[track_caller]
    pub fn act(&self, route: &str) {
        let reply = self.weir.admin(&Request::post(route));
        assert_eq!(reply.status, 200, "{route}: {}", reply.text());
    }

    /// Runs the statements until one fails. The replicas fetch only while one waits for them.
    pub fn run(&self, statements: &[String], route: Route) -> Result<(), ServerError> {
        let outcome = statements.iter().try_for_each(|statement| {
            self.shard.on_each("SYSTEM STOP FETCHES");
            thread::scope(|scope| {
                let (running, ended) = channel::<()>();
                scope.spawn(move || {
                    if ended.recv_timeout(WAIT) == Err(RecvTimeoutError::Timeout) {
                        self.shard.on_each("SYSTEM START FETCHES");
                    }
                });
                let outcome = self.send(statement, route);
                drop(running);
                outcome
            })
        });
        self.shard.on_each("SYSTEM START FETCHES");
        outcome
    }

    pub fn send(&self, statement: &str, route: Route) -> Result<(), ServerError> {
        let port = match (route, statement.starts_with("INSERT")) {
            (Route::InTurn, _) => self.shard.http_front.port(),
            (Route::CopyOnTheLaggard, true) | (Route::RestOnTheLaggard, false) => {
                self.laggard().http_port()
            }
            _ => self.shard.replicas[0].http_port(),
        };
        let request = Request::post("/").param("wait_end_of_query", "1").body(statement);
        request.send(port).expect(statement).into_result().map(drop)
    }

    /// The rows, the distinct ids and the sum of the table, and the sum of the view, on each replica.
    pub fn contents(&self) -> [[u64; 4]; 3] {
        let table = TABLE;
        [table, "totals"].iter().for_each(|table| self.shard.sync(table));
        let figures = [
            ("count()", table),
            ("uniqExact(id)", table),
            ("sum(amount)", table),
            ("sum(amount)", "totals"),
        ];
        self.shard.replicas.each_ref().map(|replica| {
            figures.map(|(figure, from)| replica.query_u64(&format!("SELECT {figure} FROM {from}")))
        })
    }

    /// Asserts that each replica has the ids below `end` once, and that its view sums them.
    #[track_caller]
    pub fn assert_exact(&self, end: u64, case: impl std::fmt::Debug) {
        let sum = (0..end).sum();
        assert_eq!(self.contents(), [[end, end, sum, sum]; 3], "{case:?}");
    }
}
