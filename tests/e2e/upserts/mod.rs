//! `on_conflict`, on one server. `tests/drill/replicated` has replicas and faults.

mod formats;
mod merge;
mod order;
mod refusals;
mod replace;

use weir_testbed::Weir;
use weir_testbed::http::Request;

use crate::commands::execute;
use crate::common::{Bed, HOLD_BATCHES, WEIR};

const REPLACE: &str = "on_conflict = 'replace'\n";
const MERGE: &str = "on_conflict = 'merge'\n";
const DELETED: &str = "deleted = 'gone'\n";
const VERSION: &str = "version = 'rev'\n";

/// A row can move to another partition, and to another place in the order.
const PROFILES: &str = "(id UInt64, day Date DEFAULT '2027-01-01', name String DEFAULT 'new', \
    score Nullable(Int32), rev UInt32, gone UInt8, letters UInt8 MATERIALIZED length(name)) \
    ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY (name, id)";

struct Rig {
    weir: Weir,
    toml: String,
    bed: Bed,
}

/// The section of a table whose key is `id`.
fn section(table: &str, lines: &[&str]) -> String {
    format!("[tables.'default.{table}']\nkey = ['id']\n{}", lines.concat())
}

impl Rig {
    /// Each table is a name and a definition.
    fn new(tables: &[(&str, &str)], sections: &str) -> Self {
        let bed = Bed::new();
        for (name, definition) in tables {
            bed.server.query(&format!("CREATE TABLE {name} {definition}"));
        }
        let toml = bed.server.weir_config() + sections + HOLD_BATCHES;
        Self { weir: Weir::start(WEIR, &toml), toml, bed }
    }

    /// With the table `t`, of [`PROFILES`].
    fn of_profiles(lines: &[&str]) -> Self {
        Self::new(&[("t", PROFILES)], &section("t", lines))
    }

    /// Each INSERT is acknowledged on its own, and all go in one batch.
    #[track_caller]
    fn deliver(&self, inserts: &[&str]) {
        inserts.iter().for_each(|sql| execute(&self.weir, sql));
        self.weir.flush();
    }

    #[track_caller]
    fn query(&self, sql: &str) -> String {
        self.bed.server.query(sql).replace('\t', " ").replace('\n', "; ")
    }

    /// Of `t`, read around weir.
    #[track_caller]
    fn rows(&self) -> String {
        self.query("SELECT id, name, score FROM t ORDER BY id")
    }

    fn counted(&self, outcome: &str) -> u64 {
        self.weir.metric("weir_rows_total", &[("outcome", outcome)])
    }
}

fn json(rows: &str) -> String {
    format!("INSERT INTO t FORMAT JSONEachRow {rows}")
}

fn with_token(token: &str, sql: &str) -> Request {
    Request::post("/").param("insert_deduplication_token", token).body(sql)
}
