//! Errors that only the write can raise: a constraint, and a view that throws.

use std::fs;

use weir_testbed::http::Request;
use weir_testbed::{Weir, wait_until};

use crate::common::*;

const VIOLATED_CONSTRAINT: i32 = 469;
const CONSTRAINT: &str = "ALTER TABLE t ADD CONSTRAINT lucky CHECK id % 50 != 13";

with_and_without_a_key!(
    a_constraint_costs_only_the_guilty_rows,
    a_client_that_waits_for_the_commit_gets_the_error,
    a_view_that_throws_is_reported_until_it_is_mended,
);

/// The fields of each line of `weir dead-letters list`.
fn letters(weir: &Weir) -> Vec<Vec<String>> {
    let list = command(&["dead-letters", "list", "--data-dir"], weir.data_dir());
    let fields = |line: &str| line.split('\t').map(str::to_owned).collect();
    String::from_utf8_lossy(&list).lines().map(fields).collect()
}

fn a_constraint_costs_only_the_guilty_rows(key: &str) {
    let bed = Bed::new();
    bed.server.query(CONSTRAINT);
    let weir = bed.weir(&[HOLD_BATCHES, key]);
    insert(&weir, 0..40);
    insert(&weir, 40..80);
    weir.flush();
    bed.assert_holds((0..80).filter(|id| id % 50 != 13));
    assert_eq!(rows_counted(&weir, "dead_lettered"), 2);
    assert_eq!(gauge(&weir, "view_gaps"), 0);

    weir.restart();
    execute(&weir, "ALTER TABLE t DROP CONSTRAINT lucky");
    let letters = letters(&weir);
    let [letter] = &letters[..] else { panic!("{letters:?}") };
    let [id, table, _, rows, reason] = &letter[..] else { panic!("{letter:?}") };
    assert_eq!([table, rows], ["default.t", "2"]);
    assert!(reason.contains("Code: 469") && reason.contains("lucky"), "{reason}");
    let block = command(&["dead-letters", "export", id, "--data-dir"], weir.data_dir());
    let replay = Request::post("/").param("query", "INSERT INTO t FORMAT Native").body(block);
    weir.send(&replay).into_result().expect("the letter was not taken");
    weir.flush();
    bed.assert_holds(0..80);
}

fn a_client_that_waits_for_the_commit_gets_the_error(key: &str) {
    let bed = Bed::new();
    bed.server.query(CONSTRAINT);
    let weir = bed.weir(&[BRISK, "ack = \"commit\"\n", key]);
    insert(&weir, 0..10);
    bed.assert_holds(0..10);
    let refusal = try_insert(&weir, 10..20).expect_err("a row breaks the constraint");
    assert_eq!(refusal.code, VIOLATED_CONSTRAINT, "{refusal}");
    weir.flush();
    bed.assert_holds((0..20).filter(|id| *id != 13));
    assert_eq!(letters(&weir).len(), 1);
}

fn a_view_that_throws_is_reported_until_it_is_mended(key: &str) {
    let bed = Bed::new();
    let server = &bed.server;
    server.query(
        "CREATE TABLE payments (id UInt64, day Date, amount UInt64) ENGINE = MergeTree \
         PARTITION BY toYYYYMMDD(day) ORDER BY id SETTINGS non_replicated_deduplication_window = 100",
    );
    server.query(
        "CREATE TABLE totals (day Date, amount UInt64) \
         ENGINE = SummingMergeTree PARTITION BY toYYYYMMDD(day) ORDER BY day",
    );
    server.query(
        "CREATE MATERIALIZED VIEW summing TO totals AS \
         SELECT day, sum(amount + throwIf(id = 3)) AS amount FROM payments GROUP BY day",
    );
    let weir = bed.weir(&[HOLD_BATCHES, &key.replace("default.t", "default.payments")]);
    execute(
        &weir,
        "INSERT INTO payments VALUES (1, '2025-02-28', 1), (2, '2025-03-01', 10), \
         (3, '2025-03-01', 100), (4, '2025-03-01', 1000)",
    );
    weir.flush();
    let sums =
        |table| server.query(&format!("SELECT sum(amount) FROM {table} GROUP BY day ORDER BY day"));
    assert_eq!(sums("payments"), "1\n1110");
    assert_ne!(sums("totals"), sums("payments"));

    weir.restart();
    weir.flush();
    assert_eq!(gauge(&weir, "view_gaps"), 1);
    server.query("ALTER TABLE summing MODIFY QUERY SELECT day, sum(amount) AS amount FROM payments GROUP BY day");
    wait_until("the gap to heal", || gauge(&weir, "view_gaps") == 0);
    assert_eq!(sums("totals"), sums("payments"));
    assert_eq!(
        fs::read_dir(weir.data_dir().join("tables/default.payments/views")).unwrap().count(),
        0
    );
}
