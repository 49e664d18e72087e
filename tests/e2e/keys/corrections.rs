//! The same key with other content.

use std::process::Command;
use std::thread;

use super::*;

const ROW: &str = "(id UInt64, v UInt64, amount UInt64, note String, gone UInt8)";
const VERSIONED: &str = "key = ['id']\nversion = 'v'";
const OUTCOMES: [&str; 4] = ["stored", "duplicate", "stale", "dead_lettered"];

#[test]
fn nothing_that_differs_is_dropped_silently() {
    let with = |engine: &str| format!("{ROW} ENGINE {engine} ORDER BY id");
    let (replacing, marked) = (with("ReplacingMergeTree"), with("ReplacingMergeTree(v, gone)"));
    let tables = [
        ("plain", &*with("MergeTree"), "key = ['id']\nignore = ['note']"),
        ("replacing", &replacing, UNTIMED),
        ("versioned", &marked, VERSIONED),
        ("raced", &replacing, VERSIONED),
        ("odd", "(id UInt64, v Nullable(Float64)) ENGINE MergeTree ORDER BY id", VERSIONED),
    ];
    let rig = Rig::start(&tables, "");
    for (table, ..) in &tables[..4] {
        rig.query(&format!("SYSTEM STOP MERGES {table}"));
        let mut ids = 1000..;
        rig.await_warm(table, || format!("{},1,1,a,0\n", ids.next().unwrap()));
    }
    the_first_row_stays(&rig);
    a_replacing_table_takes_corrections(&rig);
    only_a_higher_version_passes(&rig);
    racing_instances_leave_the_highest_version(&rig);
    null_and_nan_are_the_lowest_versions(&rig);
}

/// Delivers each INSERT through the other instance than the last, and checks what became of it.
#[track_caller]
fn expect(rig: &Rig, table: &str, steps: &[(&str, &[&str])]) {
    let counts = || OUTCOMES.map(|outcome| rig.rows_counted(outcome, table));
    for (step, (rows, outcomes)) in steps.iter().enumerate() {
        let mut expected = counts();
        for outcome in *outcomes {
            expected[OUTCOMES.iter().position(|known| known == outcome).unwrap()] += 1;
        }
        rig.deliver(step % 2, table, &rows.replace(' ', "\n"));
        assert_eq!(counts(), expected, "{OUTCOMES:?} after {rows:?} into {table}");
    }
}

fn letters(weir: &Weir) -> String {
    let list = Command::new(WEIR)
        .args(["dead-letters", "list", "--data-dir"])
        .arg(weir.data_dir())
        .output();
    String::from_utf8(list.unwrap().stdout).unwrap()
}

fn the_first_row_stays(rig: &Rig) {
    expect(
        rig,
        "plain",
        &[
            ("1,1,10,a,0", &["stored"]),
            ("1,1,11,b,1", &["dead_lettered"]),
            ("1,1,10,other,0", &["duplicate"]),
            ("2,1,20,a,0 2,2,20,a,0 2,1,20,a,0", &["stored", "dead_lettered", "duplicate"]),
        ],
    );
    let stored = rig.query("SELECT * FROM plain WHERE id < 1000 ORDER BY id FORMAT Values");
    assert_eq!(stored, "(1,1,10,'a',0),(2,1,20,'a',0)");
    let letters = letters(&rig.weirs[1]);
    assert!(
        letters.contains("differs in amount, gone") && letters.contains("differs in v"),
        "{letters}"
    );
}

fn a_replacing_table_takes_corrections(rig: &Rig) {
    expect(
        rig,
        "replacing",
        &[
            ("1,1,10,a,0", &["stored"]),
            ("1,1,11,a,0", &["stored"]),
            ("1,1,11,a,0", &["duplicate"]),
            // Back to a value that an unmerged part still shows.
            ("1,1,10,a,0", &["stored"]),
            ("1,1,12,a,0 1,1,12,a,0 1,1,10,a,0", &["stored", "duplicate", "stored"]),
        ],
    );
    assert_eq!(rig.query("SELECT amount FROM replacing FINAL WHERE id = 1"), "10");
}

fn only_a_higher_version_passes(rig: &Rig) {
    let current = || rig.query("SELECT amount FROM versioned FINAL WHERE id = 1");
    expect(
        rig,
        "versioned",
        &[
            ("1,5,50,a,0", &["stored"]),
            ("1,3,30,a,0", &["stale"]),
            ("1,5,50,a,0", &["duplicate"]),
            ("1,5,51,a,0", &["dead_lettered"]),
            ("1,7,70,a,0 1,6,60,a,0", &["stored", "stale"]),
        ],
    );
    assert_eq!(current(), "70");
    expect(rig, "versioned", &[("1,9,0,a,1", &["stored"]), ("1,8,80,a,0", &["stale"])]);
    // The marker outlasts a merge, although FINAL hides it.
    rig.query("SYSTEM START MERGES versioned");
    rig.query("OPTIMIZE TABLE versioned FINAL");
    expect(rig, "versioned", &[("1,7,70,a,0", &["stale"]), ("1,9,0,a,1", &["duplicate"])]);
    assert_eq!(current(), "");
    expect(rig, "versioned", &[("1,10,100,a,0", &["stored"])]);
    assert_eq!(current(), "100");
}

/// The engine knows no version and keeps the last row, so a stale row that passed would show.
fn racing_instances_leave_the_highest_version(rig: &Rig) {
    const KEYS: u64 = 50;
    thread::scope(|scope| {
        for which in 0..2 {
            scope.spawn(move || {
                for round in 0..4 {
                    // Each key gets the versions 0 to 7, in an order of its own.
                    let version = |id: u64| ((round * 2 + which) * (id | 1) + id / 2) % 8;
                    let rows = (0..KEYS).map(|id| format!("{id},{},1,a,0\n", version(id)));
                    rig.deliver(which as usize, "raced", &String::from_iter(rows));
                }
            });
        }
    });
    let current = rig.query("SELECT count(), min(v) FROM raced FINAL WHERE id < 1000");
    assert_eq!(current, format!("{KEYS}\t7"));
    let stored = rig.bed.server.query_u64("SELECT count() FROM raced WHERE id < 1000");
    assert_eq!(stored + rig.rows_counted("stale", "raced"), 8 * KEYS);
}

fn null_and_nan_are_the_lowest_versions(rig: &Rig) {
    expect(
        rig,
        "odd",
        &[
            ("1,\\N", &["stored"]),
            ("1,\\N", &["duplicate"]),
            ("1,nan", &["stored"]),
            ("1,nan 1,\\N", &["duplicate", "stale"]),
            ("1,-1", &["stored"]),
            ("1,\\N 1,nan 1,-1", &["stale", "stale", "duplicate"]),
        ],
    );
}
