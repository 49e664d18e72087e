//! Rows that are pending during an `ALTER` end up as the rows that were stored before it.

use weir_testbed::{Weir, wait_until};

use crate::common::*;

with_and_without_a_key!(
    pending_rows_follow_an_alter_as_stored_rows_do,
    a_row_that_cannot_be_converted_is_a_dead_letter,
    rows_with_a_renamed_column_wait_and_hold_up_no_others,
    a_held_row_never_undoes_a_later_one,
);

fn pending_rows_follow_an_alter_as_stored_rows_do(key: &str) {
    let bed = Bed::new();
    let server = &bed.server;
    // Some versions take `count()` to read the smallest column, which then cannot be dropped.
    server.query("ALTER TABLE v MODIFY QUERY SELECT uniqExact(id) AS n FROM t");
    let weir = bed.weir(&[HOLD_BATCHES, key]);
    let changes = [
        ("DateTime", "'2026-03-01 10:00:00'", "MODIFY COLUMN v DateTime64(3)"),
        ("Decimal(9, 3)", "1.257", "MODIFY COLUMN v Decimal(20, 2)"),
        ("UInt64", "300", "MODIFY COLUMN v UInt8"),
        ("String", "'17'", "MODIFY COLUMN v Nullable(Float64)"),
        ("Enum8('a' = 1)", "'a'", "MODIFY COLUMN v LowCardinality(String)"),
        ("UInt8", "3", "MODIFY COLUMN v UInt8 MATERIALIZED 9"),
        ("String", "'old'", "DROP COLUMN v"),
        ("String", "'old'", "DROP COLUMN v, ADD COLUMN w UInt8 DEFAULT 4 FIRST"),
    ];
    for (id, (type_name, value, change)) in (0..).step_by(2).zip(changes) {
        execute(&weir, "ALTER TABLE t DROP COLUMN IF EXISTS v");
        execute(&weir, &format!("ALTER TABLE t ADD COLUMN v {type_name}"));
        server.query(&format!("INSERT INTO t VALUES ({id}, 's', {value})"));
        execute(&weir, &format!("INSERT INTO t VALUES ({}, 's', {value})", id + 1));
        server.query(&format!("ALTER TABLE t {change} SETTINGS mutations_sync = 2"));
        weir.flush();
        let [stored, pending] = [id, id + 1].map(|id| {
            let all = "SETTINGS asterisk_include_materialized_columns = 1";
            server.query(&format!("SELECT * EXCEPT id FROM t WHERE id = {id} {all}"))
        });
        assert!(!stored.is_empty() && pending == stored, "{change}: {pending} for {stored}");
    }
}

fn a_row_that_cannot_be_converted_is_a_dead_letter(key: &str) {
    let bed = Bed::new();
    let weir = bed.weir(&[HOLD_BATCHES, key]);
    execute(&weir, "INSERT INTO t VALUES (1, '10'), (2, 'x'), (3, '30')");
    bed.server.query("ALTER TABLE t MODIFY COLUMN s UInt8");
    weir.flush();
    assert_eq!(bed.server.query("SELECT * FROM t ORDER BY id"), "1\t10\n3\t30");
    assert_eq!(rows_counted(&weir, "dead_lettered"), 1);
}

fn await_held(weir: &Weir) {
    wait_until("rows to be held", || gauge(weir, "delivery_trouble") == 2);
}

fn rows_with_a_renamed_column_wait_and_hold_up_no_others(key: &str) {
    let bed = Bed::new();
    let weir = bed.weir(&[HOLD_BATCHES, "max_rows = 50\n", key]);
    weir.admin(&weir_testbed::http::Request::post("/pause"));
    (0..5).for_each(|at| insert(&weir, at * 40..at * 40 + 40));
    bed.server.query("ALTER TABLE t RENAME COLUMN s TO z");
    weir.admin(&weir_testbed::http::Request::post("/resume"));
    for id in [200, 201] {
        await_held(&weir);
        execute(&weir, &format!("INSERT INTO t VALUES ({id}, '{MARK}')"));
        // A read through weir waits for the new row, and not for the held ones.
        execute(&weir, &format!("SELECT throwIf(count() != {}) FROM t", id - 199));
        assert_eq!((gauge(&weir, "journal_bytes"), gauge(&weir, "rows_pending")), (0, 200));
        weir.restart();
    }
    bed.server.query("ALTER TABLE t RENAME COLUMN z TO s");
    flush_patiently(&weir);
    bed.assert_holds(0..202);
    assert_eq!(gauge(&weir, "delivery_trouble"), 0);
}

fn a_held_row_never_undoes_a_later_one(key: &str) {
    let bed = Bed::new();
    let server = &bed.server;
    server.query("CREATE TABLE r (id UInt64, s String) ENGINE = ReplacingMergeTree ORDER BY id");
    let weir = bed.weir(&[HOLD_BATCHES, &key.replace("default.t", "default.r")]);
    execute(&weir, "INSERT INTO r VALUES (1, 'old'), (2, 'only')");
    server.query("ALTER TABLE r RENAME COLUMN s TO z");
    execute(&weir, "INSERT INTO r VALUES (1, 'new')");
    execute(&weir, "ALTER TABLE r RENAME COLUMN z TO s");
    flush_patiently(&weir);
    assert_eq!(server.query("SELECT * FROM r FINAL ORDER BY id"), "1\tnew\n2\tonly");
    assert_eq!(rows_counted(&weir, "dead_lettered"), 1);
}
