//! Keys, corrections, and rows that change behind weir's back.

mod behind;
mod corrections;
mod lookups;
mod memory;

use std::time::{SystemTime, UNIX_EPOCH};

use weir_testbed::{Redis, Weir, wait_until};

use crate::common::{Bed, HOLD_BATCHES, WEIR};
use crate::twins::insert;

const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 86_400_000;

/// The columns of most tables here.
const COLUMNS: &str = "(ms UInt64, id UInt64, amount UInt64)";
const BY_DAY: &str =
    "ENGINE MergeTree PARTITION BY toYYYYMMDD(toDateTime(ms / 1000)) ORDER BY (ms, id)";
const TIMED: &str = "key = ['ms', 'id']\ntime = 'ms'";
const UNTIMED: &str = "key = ['id']";

/// Two instances with one Redis, which deliver only when they are flushed.
struct Rig {
    weirs: [Weir; 2],
    redis: Redis,
    bed: Bed,
}

/// A table's name, what follows it in CREATE TABLE, and its section of the configuration.
type Table<'a> = (&'a str, &'a str, &'a str);

impl Rig {
    fn start(tables: &[Table<'_>], more_toml: &str) -> Self {
        let (bed, redis) = (Bed::new(), Redis::start());
        let mut toml = bed.server.weir_config() + &redis.weir_config() + HOLD_BATCHES + more_toml;
        for (name, definition, section) in tables {
            bed.server.query(&format!("CREATE TABLE {name} {definition}"));
            toml += &format!("[tables.'default.{name}']\n{section}\n");
        }
        Self { weirs: [(); 2].map(|()| Weir::start(WEIR, &toml)), redis, bed }
    }

    /// Has one INSERT of CSV acknowledged.
    #[track_caller]
    fn send(&self, which: usize, table: &str, csv: &str) {
        self.weirs[which].send(&insert(table, "CSV", csv)).into_result().unwrap();
    }

    #[track_caller]
    fn deliver(&self, which: usize, table: &str, csv: &str) {
        self.send(which, table, csv);
        self.weirs[which].flush();
    }

    /// Delivers new rows through both instances until neither has a suspect.
    #[track_caller]
    fn await_warm(&self, table: &str, mut new_rows: impl FnMut() -> String) {
        wait_until("the filter to be warm", || {
            let before = self.count("suspects", table);
            (0..2).for_each(|which| self.deliver(which, table, &new_rows()));
            self.count("suspects", table) == before
        });
    }

    /// A counter, over both instances.
    fn count(&self, name: &str, table: &str) -> u64 {
        self.sum(&format!("weir_{name}_total"), table, &[])
    }

    fn rows_counted(&self, outcome: &str, table: &str) -> u64 {
        self.sum("weir_rows_total", table, &[("outcome", outcome)])
    }

    fn sum(&self, metric: &str, table: &str, labels: &[(&str, &str)]) -> u64 {
        let table = format!("default.{table}");
        let labels = [labels, &[("table", &table)]].concat();
        self.weirs.iter().map(|weir| weir.metric(metric, &labels)).sum()
    }

    #[track_caller]
    fn query(&self, sql: &str) -> String {
        self.bed.server.query(sql)
    }

    /// Asserts that the table holds each id below `end` once, and no other.
    #[track_caller]
    fn assert_holds(&self, table: &str, end: u64) {
        let found = self.query(&format!("SELECT count(), uniqExact(id), max(id) + 1 FROM {table}"));
        assert_eq!(found, format!("{end}\t{end}\t{end}"), "{table}");
    }
}

/// Makes rows with the ids from 0, and keeps them for a replay.
#[derive(Default)]
struct Stream {
    ids: u64,
    inserts: Vec<String>,
}

impl Stream {
    fn rows(&mut self, times_ms: impl IntoIterator<Item = u64>) -> String {
        let row = |ms| {
            self.ids += 1;
            format!("{ms},{},7\n", self.ids - 1)
        };
        let rows = String::from_iter(times_ms.into_iter().map(row));
        self.inserts.push(rows.clone());
        rows
    }
}

fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64
}
