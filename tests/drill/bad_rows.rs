//! A row that the table or a view refuses costs that row alone, and a bounded amount of work.

use std::fs;

use weir_testbed::{ClickHouse, Weir};

use crate::common::*;

with_and_without_a_key!(
    a_row_that_a_view_refuses_is_stored_once_and_costs_the_view_no_other,
    ignoring_a_views_errors_hides_none_of_the_tables,
    a_row_that_any_expression_of_the_table_refuses_is_a_dead_letter,
    an_insert_of_nothing_but_bad_rows_makes_one_letter,
    a_rows_text_steers_no_decision,
    a_row_that_only_the_write_refuses_is_found_too,
);

/// `t` has no deduplication window, which would hide a resend.
fn server(statements: &[&str]) -> Bed {
    let bed = Bed::new();
    bed.server.query("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 0");
    statements.iter().for_each(|statement| drop(bed.server.query(statement)));
    bed
}

fn numbers(weir: &Weir, rows: impl IntoIterator<Item = (u64, &'static str)>) {
    let rows = rows.into_iter().map(|(id, text)| format!("{id}\t{text}\n"));
    execute(weir, &format!("INSERT INTO t (id, s) FORMAT TSV\n{}", String::from_iter(rows)));
}

fn good(ids: std::ops::Range<u64>) -> impl Iterator<Item = (u64, &'static str)> {
    ids.map(|id| (id, "1"))
}

fn letter_files(weir: &Weir) -> usize {
    fs::read_dir(weir.data_dir().join("tables/default.t/dead-letters")).unwrap().count()
}

fn counts(server: &ClickHouse) -> String {
    server.query("SELECT count(), uniqExact(id), (SELECT sum(n) FROM counted) FROM t")
}

fn a_row_that_a_view_refuses_is_stored_once_and_costs_the_view_no_other(key: &str) {
    let bed = server(&[
        "CREATE TABLE parsed (id UInt64, n UInt32, CONSTRAINT small CHECK n < 100) \
         ENGINE = MergeTree ORDER BY id",
        "CREATE MATERIALIZED VIEW parse TO parsed AS SELECT t.id AS id, toUInt32(s) AS n FROM t",
        "CREATE MATERIALIZED VIEW shares ENGINE = SummingMergeTree ORDER BY n \
         AS SELECT n, sum(intDiv(10, n)) AS share FROM parsed GROUP BY n",
    ]);
    let weir = bed.weir(&[HOLD_BATCHES, key]);
    numbers(&weir, good(0..500));
    // Two that the view's query refuses, one for its target, and one for the view behind that.
    numbers(&weir, [(2000, ""), (2001, "1"), (2002, "x"), (2003, "100"), (2004, "0")]);
    numbers(&weir, good(500..1000));
    weir.flush();
    assert_eq!(counts(&bed.server), "1005\t1005\t1005");
    assert_eq!(bed.server.query_u64("SELECT count() FROM parsed WHERE n = 1"), 1001);
    assert_eq!(bed.server.query_u64("SELECT sum(share) FROM shares"), 10_010);
    // The row that only the last view refuses has reached the one before it.
    assert_eq!(bed.server.query_u64("SELECT count() FROM parsed WHERE n != 1"), 1);
    assert_eq!((gauge(&weir, "view_gaps"), letter_files(&weir)), (1, 0));
}

/// Under `materialized_views_ignore_errors`, 24.8 reports success whatever the table has said.
fn ignoring_a_views_errors_hides_none_of_the_tables(key: &str) {
    let bed = server(&[
        "ALTER TABLE t ADD CONSTRAINT c CHECK id != 13",
        "CREATE MATERIALIZED VIEW parse ENGINE = Null AS SELECT toUInt32(s) AS n FROM t",
    ]);
    let weir = bed.weir(&[HOLD_BATCHES, key]);
    numbers(&weir, [(1, "1"), (12, "x"), (13, "x")]);
    flush_patiently(&weir);
    let ignoring = "INSERT INTO t SETTINGS materialized_views_ignore_errors = 1 VALUES";
    execute(&weir, &format!("{ignoring} (2, '1')"));
    execute(&weir, &format!("{ignoring} (13, '1')"));
    flush_patiently(&weir);
    assert_eq!(bed.server.query("SELECT id FROM t ORDER BY id"), "1\n2\n12");
    assert_eq!(rows_counted(&weir, "dead_lettered"), 2);
}

fn a_row_that_any_expression_of_the_table_refuses_is_a_dead_letter(key: &str) {
    let bed = server(&["ALTER TABLE t ADD COLUMN n UInt32 MATERIALIZED toUInt32(s), \
         ADD COLUMN d UInt8 DEFAULT intDiv(1, id != 2001), \
         ADD INDEX i throwIf(id = 2002) TYPE minmax"]);
    let weir = bed.weir(&[HOLD_BATCHES, key]);
    numbers(&weir, good(0..500));
    numbers(&weir, [(2000, ""), (2001, "1"), (2002, "1"), (2003, "1")]);
    weir.flush();
    assert_eq!(counts(&bed.server), "501\t501\t501");
    assert_eq!((rows_counted(&weir, "dead_lettered"), gauge(&weir, "view_gaps")), (3, 0));
}

fn an_insert_of_nothing_but_bad_rows_makes_one_letter(key: &str) {
    for rule in ["CONSTRAINT c CHECK s = '1'", "COLUMN n UInt8 MATERIALIZED toUInt8(s)"] {
        let bed = server(&[&format!("ALTER TABLE t ADD {rule}")]);
        let weir = bed.weir(&[HOLD_BATCHES, key]);
        numbers(&weir, (10..20_010).map(|id| (id, "x")));
        numbers(&weir, good(0..10));
        weir.flush();
        assert_eq!(counts(&bed.server), "10\t10\t10");
        assert_eq!((rows_counted(&weir, "dead_lettered"), letter_files(&weir)), (20_000, 1));
        let failed = "SELECT value FROM system.events WHERE event = 'FailedQuery'";
        assert!(bed.server.query_u64(failed) < 25, "{rule}");
    }
}

fn a_rows_text_steers_no_decision(key: &str) {
    let bed = server(&["ALTER TABLE t ADD CONSTRAINT c CHECK s = '1'"]);
    let weir = bed.weir(&[HOLD_BATCHES, key]);
    numbers(&weir, good(0..1000).chain([(1000, "while pushing to view default.v")]));
    weir.flush();
    assert_eq!(counts(&bed.server), "1000\t1000\t1000");
    assert_eq!((rows_counted(&weir, "dead_lettered"), gauge(&weir, "view_gaps")), (1, 0));
}

fn a_row_that_only_the_write_refuses_is_found_too(key: &str) {
    let bed = server(&["ALTER TABLE t ADD PROJECTION p (SELECT sum(toUInt8(s)) GROUP BY id)"]);
    let weir = bed.weir(&[HOLD_BATCHES, key]);
    numbers(&weir, good(0..10));
    numbers(&weir, good(10..13).chain([(13, "x")]));
    weir.flush();
    assert_eq!(counts(&bed.server), "13\t13\t13");
    assert_eq!(rows_counted(&weir, "dead_lettered"), 1);
}
