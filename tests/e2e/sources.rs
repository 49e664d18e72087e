//! Tables that hand their rows on: `Null` tables with views, and `Buffer` tables.

use weir_testbed::Weir;
use weir_testbed::http::Request;

use crate::commands::{beside, execute};
use crate::common::{Bed, HOLD_BATCHES, WEIR};

const LOOKUP: &str = "[tables.'default.raw']\nkey = ['id']\nlookup = 'default.t'\n";
const KEYED: &str = "[tables.'default.t']\nkey = ['id']\n";
const FILLING: &str =
    "SELECT id, toUInt32(JSONExtractUInt(body, 'cents')) AS cents FROM raw WHERE body != ''";

/// `raw` is a Null table whose view fills `t`, and `totals` sums `t`.
struct Rig {
    weir: Weir,
    bed: Bed,
}

impl Rig {
    fn start(toml: &str) -> Self {
        let bed = Bed::new();
        for sql in [
            "CREATE TABLE raw (id UInt64, body String) ENGINE Null",
            "CREATE TABLE t (id UInt64, cents UInt32) ENGINE MergeTree ORDER BY id \
             SETTINGS non_replicated_deduplication_window = 100",
            &format!("CREATE MATERIALIZED VIEW filling TO t AS {FILLING}"),
            "CREATE TABLE totals (lot UInt8, cents UInt64) ENGINE SummingMergeTree ORDER BY lot",
            "CREATE MATERIALIZED VIEW summing TO totals AS \
             SELECT toUInt8(id % 2) AS lot, sum(cents) AS cents FROM t GROUP BY lot",
        ] {
            bed.server.query(sql);
        }
        Self {
            weir: Weir::start(WEIR, &[&bed.server.weir_config(), HOLD_BATCHES, toml].concat()),
            bed,
        }
    }

    /// The rows of `t`, and what its report sums up to.
    fn stored(&self) -> String {
        self.weir.flush();
        self.bed
            .server
            .query("SELECT count(), (SELECT sum(cents) FROM totals) FROM t")
            .replace('\t', " ")
    }

    #[track_caller]
    fn assert_refused(&self, sql: &str, why: &str) {
        let reply = self.weir.send(&Request::post("/").body(sql));
        assert!(
            reply.exception_code() == Some(48) && reply.text().contains(why),
            "{sql}: {}",
            reply.text()
        );
    }
}

fn raw(ids: impl IntoIterator<Item = u64>) -> String {
    let rows = Vec::from_iter(ids.into_iter().map(|id| format!("({id}, '{{\"cents\": 10}}')")));
    format!("INSERT INTO raw VALUES {}", rows.join(", "))
}

#[test]
fn a_null_table_is_batched_and_only_a_token_marks_a_repeat() {
    let rig = Rig::start("");
    for _ in 0..2 {
        let plain =
            Request::post("/").param("deduplicate_blocks_in_dependent_materialized_views", "0");
        rig.weir.send(&plain.body(raw([1]))).into_result().unwrap();
        let request = Request::post("/").param("insert_deduplication_token", "a").body(raw([2]));
        rig.weir.send(&request).into_result().unwrap();
    }
    let seen = rig.weir.send(&Request::post("/").body("SELECT sum(cents) FROM totals")).text();
    assert_eq!((seen.trim(), &*rig.stored()), ("30", "3 30"));
    assert_eq!(rig.weir.metric("weir_inserts_total", &[]), 4);
}

#[test]
fn with_lookup_a_key_is_stored_once_by_either_way() {
    let rig = Rig::start(LOOKUP);
    execute(&rig.weir, "INSERT INTO t SELECT 1, 10");
    execute(&rig.weir, &raw([1, 2, 2, 3]));
    execute(&rig.weir, "INSERT INTO raw VALUES (9, '')");
    assert_eq!(rig.stored(), "3 30");
    execute(&rig.weir, "INSERT INTO t VALUES (3, 10), (4, 10)");
    assert_eq!(rig.stored(), "4 40");
    execute(&rig.weir, &raw(1..=5));
    rig.weir.restart();
    assert_eq!(rig.stored(), "5 50");
    assert_eq!(rig.weir.metric("weir_dead_letters", &[]), 0);

    // What the view makes of a row decides whether it is the same.
    execute(
        &rig.weir,
        r#"INSERT INTO raw VALUES (1, '{"cents":10,"more":1}'), (2, '{"cents": 11}')"#,
    );
    assert_eq!((&*rig.stored(), rig.weir.metric("weir_dead_letters", &[])), ("5 50", 1));
    beside(&rig.weir, &["check"]).exits(0).says("with their keys unchanged");
    beside(&rig.weir, &["audit"]).exits(0).says("Table default.t");
}

#[test]
fn in_shadow_mode_a_null_tables_duplicates_are_counted_and_stored() {
    let rig = Rig::start(&format!("{LOOKUP}dedup = 'shadow'\n"));
    execute(&rig.weir, &raw([1, 2, 2]));
    assert_eq!(rig.stored(), "3 30");
    execute(&rig.weir, &raw([1, 3]));
    assert_eq!(rig.stored(), "5 50");
    let counted = |verdict| rig.weir.metric("weir_shadow_rows_total", &[("verdict", verdict)]);
    assert_eq!(["duplicate", "conflict", "unchecked"].map(counted), [2, 0, 0]);
}

#[test]
fn a_database_whose_remote_system_is_down_stops_nothing() {
    let (rig, nowhere) = (Rig::start(LOOKUP), weir_testbed::Port::reserve());
    let engine = format!("PostgreSQL('127.0.0.1:{}', 'd', 'u', 'p')", nowhere.number());
    rig.bed.server.query(&format!("CREATE DATABASE outside ENGINE = {engine}"));
    rig.weir.restart();
    execute(&rig.weir, &raw([1, 1]));
    assert_eq!(rig.stored(), "1 10");
}

#[test]
fn a_key_that_does_not_reach_the_table_unchanged_is_refused() {
    let rig = Rig::start(LOOKUP);
    for (select, why) in [
        ("SELECT id + 1 AS id, 1 AS cents FROM raw", "computes a column of that name"),
        ("SELECT 1 AS cents FROM raw", "does not fill a column of that name"),
        ("SELECT id, count() AS cents FROM raw GROUP BY id", "aggregates"),
    ] {
        execute(&rig.weir, "DROP TABLE filling");
        execute(&rig.weir, &format!("CREATE MATERIALIZED VIEW filling TO t AS {select}"));
        rig.assert_refused(&raw([1]), why);
        beside(&rig.weir, &["check"]).exits(3).says(why);
    }
    rig.weir.edit_config("lookup = 'default.t'\n", "");
    rig.weir.restart();
    rig.assert_refused(&raw([1]), "set `lookup`");
    assert_eq!(rig.stored(), "0 0");
}

#[test]
fn no_view_and_no_buffer_leads_around_a_key() {
    let rig = Rig::start(KEYED);
    let through_input =
        "INSERT INTO raw SELECT * FROM input('id UInt64, body String') FORMAT CSV 1,x";
    for sql in [&raw([1]), through_input] {
        rig.assert_refused(sql, "the view default.filling writes into it");
    }
    beside(&rig.weir, &["check"]).says("weir refuses INSERTs into default.raw");

    // Both are made past weir, while it runs.
    let buffer = |name, to| {
        format!("CREATE TABLE {name} AS {to} ENGINE Buffer(default, {to}, 1, 1, 1, 1, 1, 1, 1)")
    };
    rig.bed.server.query(&buffer("buffered", "t"));
    rig.bed.server.query(&buffer("raw_buffered", "raw"));
    execute(&rig.weir, "INSERT INTO buffered VALUES (1, 10), (1, 10), (2, 10)");
    execute(&rig.weir, "INSERT INTO t VALUES (2, 10)");
    rig.assert_refused("INSERT INTO raw_buffered VALUES (3, 'x')", "writes into it");
    let seen = rig.weir.send(&Request::post("/").body("SELECT count() FROM buffered")).text();
    assert_eq!((seen.trim(), &*rig.stored()), ("2", "2 20"));

    // The server's own rows cannot be checked, and the filter learns of them.
    execute(&rig.weir, r#"INSERT INTO raw SELECT 7, '{"cents": 10}'"#);
    execute(&rig.weir, "INSERT INTO t VALUES (7, 10)");
    assert_eq!(rig.stored(), "3 30");
}
