//! A block for a table without a key is never sent again where it could be stored twice.

use std::ops::Range;

use weir_testbed::{Weir, wait_until};

use crate::common::*;

/// Loses the reply to a block once the view has it, and runs `meanwhile` before weir notices.
fn lose_reply(bed: &Bed, weir: &Weir, ids: Range<u64>, meanwhile: impl FnOnce()) {
    let counted = || bed.server.query_u64("SELECT sum(n) FROM counted");
    let (expected, trap) = (counted() + ids.end - ids.start, bed.link.trap(&[MARK]));
    insert(weir, ids);
    let reply = trap.wait().forward_and_hold_reply();
    wait_until("the view to have the block", || counted() == expected);
    meanwhile();
    drop(reply);
    flush_patiently(weir);
}

fn set_window(bed: &Bed, table: &str, blocks: u64) {
    let setting = format!("non_replicated_deduplication_window = {blocks}");
    bed.server.query(&format!("ALTER TABLE {table} MODIFY SETTING {setting}"));
}

#[test]
fn a_stored_block_is_found_whatever_the_windows() {
    let bed = Bed::new();
    let weir = bed.weir(&[BRISK]);
    for (step, (table, target)) in (0..).zip([(0, 0), (1000, 0), (1, 1), (1000, 1000)]) {
        set_window(&bed, "t", table);
        set_window(&bed, "counted", target);
        let (first, last) = (step * 1001, step * 1001 + 1000);
        // Another writer's block pushes weir's out of a short window.
        let other = || drop(bed.server.send(&insert_request([last])));
        lose_reply(&bed, &weir, first..last, other);
        bed.assert_holds(0..=last);
    }
    assert_eq!(rows_counted(&weir, "dead_lettered"), 0);
}

#[test]
fn a_stored_block_is_found_after_a_crash_and_a_merge() {
    let bed = Bed::new();
    set_window(&bed, "t", 0);
    // ClickHouse's default, where the test servers' is 0. The merge's sources are the evidence.
    bed.server.query("ALTER TABLE t MODIFY SETTING old_parts_lifetime = 480");
    let weir = bed.weir(&[BRISK]);
    insert(&weir, 0..10);
    weir.flush();
    lose_reply(&bed, &weir, 10..20, || {
        weir.kill();
        bed.server.query("OPTIMIZE TABLE t FINAL");
        weir.restart();
    });
    bed.assert_holds(0..20);
    assert_eq!(rows_counted(&weir, "dead_lettered"), 0);
}

#[test]
fn a_block_that_never_arrived_is_sent_although_the_table_has_equal_rows() {
    let bed = Bed::new();
    set_window(&bed, "t", 0);
    let weir = bed.weir(&[BRISK]);
    insert(&weir, 0..10);
    weir.flush();
    let trap = bed.link.trap(&[MARK]);
    insert(&weir, 0..10);
    let rows = trap.wait();
    bed.server.send(&insert_request([10]));
    drop(rows);
    flush_patiently(&weir);
    assert_eq!(bed.server.query("SELECT count(), (SELECT sum(n) FROM counted) FROM t"), "21\t21");
}

#[test]
fn a_block_of_several_partitions_is_found_in_each() {
    let bed = Bed::new();
    bed.server.query(
        "CREATE OR REPLACE TABLE t (id UInt64, s String) \
         ENGINE = MergeTree PARTITION BY sipHash64(id) % 3 ORDER BY id",
    );
    bed.server.query("DROP VIEW v");
    bed.server.query("CREATE MATERIALIZED VIEW v TO counted AS SELECT count() AS n FROM t");
    let weir = bed.weir(&[BRISK]);
    lose_reply(&bed, &weir, 0..30, || ());
    bed.assert_holds(0..30);
    assert_eq!(rows_counted(&weir, "dead_lettered"), 0);
}

#[test]
fn a_block_whose_outcome_cannot_be_told_is_a_dead_letter_that_says_so() {
    let bed = Bed::new();
    let server = &bed.server;
    server.query("CREATE TABLE sums (s String, n UInt64) ENGINE = SummingMergeTree ORDER BY s");
    let (weir, trap) = (bed.weir(&[BRISK]), bed.link.trap(&[MARK]));
    execute(&weir, &format!("INSERT INTO sums VALUES ('{MARK}', 1), ('{MARK}', 2)"));
    let reply = trap.wait().forward_and_hold_reply();
    wait_until("the block", || server.query_u64("SELECT sum(n) FROM sums") == 3);
    drop(reply);
    flush_patiently(&weir);
    assert_eq!(server.query_u64("SELECT sum(n) FROM sums"), 3);
    let letters = command(&["dead-letters", "list", "--data-dir"], weir.data_dir());
    assert!(String::from_utf8_lossy(&letters).contains("the table may hold these rows"));

    let replay = |force: &[&str]| {
        let mut replay = std::process::Command::new(WEIR);
        replay.args(["dead-letters", "replay", "--all", "--data-dir"]).arg(weir.data_dir());
        replay.args(["--admin", &format!("127.0.0.1:{}", weir.admin_port())]).args(force);
        let output = replay.output().unwrap();
        (output.status.code(), String::from_utf8_lossy(&output.stderr).contains("--force"))
    };
    assert_eq!(replay(&[]), (Some(2), true));
    assert_eq!(server.query_u64("SELECT sum(n) FROM sums"), 3);
    assert_eq!(replay(&["--force"]), (Some(0), false));
    assert_eq!(server.query_u64("SELECT sum(n) FROM sums"), 6);
}

#[test]
fn a_key_that_a_restart_removes_still_guards_the_rows_that_came_under_it() {
    let bed = Bed::new();
    set_window(&bed, "t", 0);
    let weir = bed.weir(&[BRISK, KEYED]);
    lose_reply(&bed, &weir, 0..10, || {
        insert(&weir, 5..15);
        weir.kill();
        weir.edit_config(KEYED, "");
        weir.restart();
    });
    bed.assert_holds(0..15);
}
