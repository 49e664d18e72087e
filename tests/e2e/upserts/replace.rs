//! The later row wins, and a delete removes its key.

use std::sync::atomic::{AtomicBool, Ordering};

use weir_testbed::payments::Payments;
use weir_testbed::{Weir, wait_until};

use super::{DELETED, REPLACE, Rig, json, section};
use crate::commands::{beside, execute};
use crate::common::{Bed, HOLD_BATCHES, WEIR};

#[test]
fn a_key_keeps_one_row_wherever_it_moves_and_each_partition_gets_one_delete() {
    let rig = Rig::of_profiles(&[REPLACE, DELETED]);
    rig.query("INSERT INTO t (id, name) VALUES (9, 'twice'), (9, 'over')");
    rig.deliver(&[&json(
        r#"{"id":1,"name":"a","score":1} {"id":2,"name":"b"} {"id":3,"day":"2027-02-01"}"#,
    )]);
    assert_eq!(rig.weir.metric("weir_deletes_total", &[]), 0);
    rig.deliver(&[
        &json(r#"{"id":1,"name":"x"} {"id":2,"name":"b"} {"id":3,"gone":1} {"id":4,"gone":1}"#),
        &json(r#"{"id":1,"day":"2027-03-01","score":5} {"id":9,"name":"once"} {"id":5}"#),
    ]);
    assert_eq!(rig.rows(), r"1 new 5; 2 b \N; 5 new \N; 9 once \N");
    assert_eq!(rig.query("SELECT day, letters FROM t WHERE id = 1"), "2027-03-01 3");
    let mutations = "SELECT count(), countIf(command LIKE '%IN PARTITION%') FROM system.mutations";
    assert_eq!(rig.query(mutations), "2 2");
    assert_eq!(["stored", "duplicate"].map(|outcome| rig.counted(outcome)), [9, 1]);

    rig.deliver(&[&json(r#"{"id":3,"name":"back"} {"id":5,"gone":1} {"id":5,"score":7}"#)]);
    assert_eq!(rig.rows(), r"1 new 5; 2 b \N; 3 back \N; 5 new 7; 9 once \N");
    beside(&rig.weir, &["audit", "default.t"]).exits(0);
}

#[test]
fn a_key_of_any_type_is_deleted_and_no_other() {
    let types = [
        ("Int64", "-9223372036854775808", "9223372036854775807"),
        (
            "UInt128",
            "340282366920938463463374607431768211455",
            "340282366920938463463374607431768211454",
        ),
        ("LowCardinality(String)", r"'it\'s \\ \xFF\0'", r"'it\'s \\ \xFF'"),
        ("FixedString(3)", "'a'", "'ab'"),
        (
            "UUID",
            "'00112233-4455-6677-8899-aabbccddeeff'",
            "'77665544-3322-1100-ffee-ddccbbaa9988'",
        ),
        ("Date", "'2027-01-01'", "'2027-01-02'"),
        ("Date32", "'1950-01-01'", "'1950-01-02'"),
        ("DateTime('Europe/Berlin')", "1824942600", "1824946200"),
        ("DateTime64(3)", "'2027-01-01 00:00:00.001'", "'2027-01-01 00:00:00.002'"),
        ("Enum8('a' = -1, 'b' = 2)", "'a'", "'b'"),
        ("Decimal(20, 4)", "1.0001", "1.0002"),
        ("Nullable(UInt8)", "NULL", "0"),
        ("Array(String)", r"['a', 'b\n']", "['a,b']"),
    ];
    let names = Vec::from_iter((0..types.len()).map(|at| format!("k{at}")));
    let columns = String::from_iter(
        names.iter().zip(types).map(|(name, (type_name, ..))| format!("{name} {type_name}, ")),
    );
    let definition = format!("({columns} v UInt8) ENGINE = MergeTree ORDER BY (k0, k2, k4, k5)");
    let toml = format!(
        "[tables.'default.t']\nkey = {names:?}\n{REPLACE}[tables.'default.u']\nkey = ['k4']\n{REPLACE}"
    );
    let rig = Rig::new(&[("t", &definition), ("u", &definition)], &toml);
    // Each row differs from the first in one column of its key.
    let row = |other: usize, value: u8| {
        let cells =
            types.iter().enumerate().map(|(at, (_, a, b))| if at == other { *b } else { *a });
        format!("({}, {value})", Vec::from_iter(cells).join(", "))
    };
    let all = Vec::from_iter((0..=types.len()).map(|other| row(other, 1))).join(", ");
    rig.deliver(&[&format!("INSERT INTO t VALUES {all}"), &format!("INSERT INTO u VALUES {all}")]);
    let first = row(types.len(), 2);
    rig.deliver(&[
        &format!("INSERT INTO t VALUES {first}"),
        &format!("INSERT INTO u VALUES {first}"),
    ]);
    assert_eq!(rig.query("SELECT count(), sum(v) FROM t"), "14 15");
    assert_eq!(rig.query("SELECT count(), sum(v) FROM u"), "2 3");
    rig.deliver(&[&format!("INSERT INTO t VALUES {all}").replace(", 1)", ", 3)")]);
    assert_eq!(rig.query("SELECT count(), sum(v) FROM t"), "14 42");
}

#[test]
fn no_reader_sees_two_rows_however_the_table_deletes() {
    let columns = "(id UInt64, v UInt64, gone UInt8)";
    let mut tables = vec![
        ("replacing", format!("{columns} ENGINE = ReplacingMergeTree(v, gone) ORDER BY id")),
        ("projected", "(id UInt64, v UInt64, gone UInt8, PROJECTION p (SELECT gone, sum(v) GROUP BY gone)) ENGINE = MergeTree ORDER BY id".into()),
    ];
    let patched = "SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1";
    tables.push(("patched", format!("{columns} ENGINE = MergeTree ORDER BY id {patched}")));
    let sections =
        String::from_iter(tables.iter().map(|(name, _)| section(name, &[REPLACE, DELETED])));
    let rig = Rig::new(
        &Vec::from_iter(tables.iter().map(|(name, definition)| (*name, &**definition))),
        &sections,
    );
    for (name, _) in &tables {
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for v in [3, 2, 1] {
                    rig.deliver(&[&format!(
                        "INSERT INTO {name} VALUES (1, {v}, 0), (2, {v}, 0), (3, {v}, {})",
                        v % 2
                    )]);
                }
                is_done.store(true, Ordering::Relaxed);
            });
            wait_until("the changes to be delivered", || {
                assert_eq!(rig.query(&format!("SELECT count() - uniqExact(id) FROM {name}")), "0");
                is_done.load(Ordering::Relaxed)
            });
        });
        assert_eq!(
            rig.query(&format!("SELECT gone, sum(v) FROM {name} GROUP BY gone")),
            "0 2",
            "{name}"
        );
        beside(&rig.weir, &["audit", &format!("default.{name}")]).exits(0);
    }
    let mutations = rig.query("SELECT count() FROM system.mutations WHERE table = 'patched'");
    assert_eq!(mutations, "2");
}

#[test]
fn every_kind_of_report_follows_replacements_merges_and_deletes() {
    let bed = Bed::new();
    let (mut toml, mut tables) = (bed.server.weir_config(), Vec::new());
    for (database, engine, rule) in
        [("a", "MergeTree", "replace"), ("b", "ReplacingMergeTree", "merge")]
    {
        bed.server.query(&format!("CREATE DATABASE {database}"));
        tables.push(Payments::create(&bed.server, database, engine, "@.pay"));
        toml +=
            &format!("[tables.'{database}.pay']\nkey = ['id']\non_conflict = '{rule}'\n{DELETED}");
    }
    let weir = Weir::start(WEIR, &(toml + HOLD_BATCHES));
    let first = "('2027-01-01', 1, 1, 100), ('2027-01-01', 2, 1, 5), ('2027-02-01', 3, 2, -7)";
    for (columns, rows, totals) in [
        ("day, id, account, amount", first, ["3\t98", "3\t98"]),
        ("id, day, amount", "(1, '2027-02-01', 40), (4, '2027-02-01', 1)", ["4\t39", "4\t39"]),
        ("id, day, account", "(2, '2027-01-01', 9)", ["4\t34", "4\t39"]),
        ("id, gone", "(3, 1), (1, 1)", ["2\t1", "2\t6"]),
    ] {
        for (pay, total) in tables.iter().zip(totals) {
            execute(&weir, &pay.sql(&format!("INSERT INTO @.pay ({columns}) VALUES {rows}")));
            weir.flush();
            pay.assert_exact(&bed.server);
            assert_eq!(bed.server.query(&pay.sql("SELECT sum(n), sum(total) FROM @.daily")), total);
        }
    }
    assert_eq!(weir.metric("weir_view_groups_waiting", &[]), 0);
    beside(&weir, &["audit"]).exits(0);
}

#[test]
fn no_delete_joins_a_queue_of_mutations_and_new_keys_flow_meanwhile() {
    let rig = Rig::of_profiles(&[REPLACE, "max_delay = '50ms'\n"]);
    rig.deliver(&[&json(r#"{"id":1,"name":"a"}"#)]);
    let mut id = 100;
    wait_until("the filter to be warm", || {
        id += 1;
        rig.deliver(&[&json(&format!(r#"{{"id":{id}}}"#))]);
        rig.weir.metric("weir_slices_warmed_total", &[]) >= 64
    });
    rig.query("SYSTEM STOP MERGES t");
    rig.query("ALTER TABLE t UPDATE rev = 1 WHERE 1 SETTINGS mutations_sync = 0");
    for (id, name) in [(2, "b"), (3, "c")] {
        execute(&rig.weir, &json(&format!(r#"{{"id":1,"name":"{name}"}} {{"id":{id}}}"#)));
        wait_until("the new key", || {
            rig.query(&format!("SELECT count() FROM t WHERE id = {id}")) == "1"
        });
    }
    wait_until("weir to say why", || rig.weir.log().contains("wait for the table's mutations"));
    assert_eq!(rig.query("SELECT count() FROM system.mutations"), "1");
    rig.query("SYSTEM START MERGES t");
    rig.weir.flush();
    assert_eq!(rig.query("SELECT name FROM t WHERE id = 1"), "c");
    assert_eq!(rig.query("SELECT count() FROM system.mutations"), "2");
}
