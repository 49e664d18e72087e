//! A correction takes its key's old row out of every report.

use std::sync::atomic::{AtomicBool, Ordering};

use weir_testbed::{Redis, Weir, wait_until};

use super::{REPLACING, Rig, groups_waiting};
use crate::commands::{beside, execute};
use crate::common::WEIR;

const FIRST: &str = "('2027-01-01', 1, 1, 100), ('2027-01-01', 2, 1, 5), ('2027-02-01', 3, 2, -7)";
const VERSIONED: &str = "INSERT INTO pay (day, id, account, amount, rev, gone) VALUES";

#[test]
fn every_kind_of_report_follows_a_correction() {
    let rig = Rig::new(REPLACING);
    let weir = rig.weir("");
    rig.deliver(&weir, FIRST);
    rig.deliver(&weir, "('2027-01-01', 1, 1, 2)");
    rig.assert_exact("3\t0");
    // The only row of a group moves to another, beside a new row and a duplicate.
    rig.deliver(
        &weir,
        "('2027-02-01', 3, 9, 30), ('2027-02-01', 4, 9, 1), ('2027-01-01', 2, 1, 5)",
    );
    rig.assert_exact("4\t38");
    rig.query("OPTIMIZE TABLE pay FINAL");
    rig.deliver(&weir, "('2027-01-01', 5, 1, 1), ('2027-01-01', 5, 3, 2), ('2027-01-01', 5, 4, 3)");
    rig.assert_exact("5\t41");
    let log = "SELECT arraySort(groupArray(amount)) FROM log";
    assert_eq!(rig.query(log), "[-7,1,1,2,2,3,5,30,100]");
    assert_eq!(groups_waiting(&weir), 0);
    assert_eq!(rig.query("SELECT count() FROM system.tables WHERE name LIKE '\\_weir%'"), "0");
}

#[test]
fn a_replay_of_a_row_and_its_correction_leaves_the_reports_right() {
    let rig = Rig::new(REPLACING);
    let weir = rig.weir("");
    let [old, new] = ["('2027-01-01', 1, 1, 100)", "('2027-01-01', 1, 2, 40)"];
    for rows in [old, new, old, new, &format!("{old}, {new}")] {
        rig.deliver(&weir, rows);
        rig.assert_exact(if rows == old { "1\t100" } else { "1\t40" });
    }
}

#[test]
fn a_tombstone_takes_its_row_out_and_an_old_version_changes_nothing() {
    for section in ["", "version = 'rev'"] {
        let rig = Rig::new(["ReplacingMergeTree(rev, gone)", "@.pay FINAL"]);
        let weir = rig.weir(section);
        for (rows, total) in [
            ("('2027-01-01', 1, 1, 100, 1, 0), ('2027-01-01', 2, 1, 5, 5, 0)", "2\t105"),
            ("('2027-01-01', 1, 1, 100, 2, 1), ('2027-01-01', 2, 1, 77, 4, 0)", "1\t5"),
            ("('2027-01-01', 3, 1, 9, 1, 1)", "1\t5"),
            ("('2027-01-01', 1, 4, 8, 3, 0)", "2\t13"),
        ] {
            execute(&weir, &format!("{VERSIONED} {rows}"));
            weir.flush();
            rig.assert_exact(total);
        }
    }
}

#[test]
fn a_plain_table_with_a_version_counts_the_highest() {
    let rig = Rig::new(["MergeTree", "(SELECT * FROM @.pay ORDER BY rev DESC LIMIT 1 BY day, id)"]);
    let weir = rig.weir("version = 'rev'");
    for rev in [1, 3, 2] {
        execute(&weir, &format!("{VERSIONED} ('2027-01-01', 1, {rev}, {rev}0, {rev}, 0)"));
        weir.flush();
    }
    rig.assert_exact("1\t30");
}

#[test]
fn with_append_a_correction_is_one_more_row() {
    let rig = Rig::new(REPLACING);
    let weir = rig.weir("views = 'append'");
    rig.deliver(&weir, "('2027-01-01', 1, 1, 100)");
    rig.deliver(&weir, "('2027-01-01', 1, 1, 40)");
    assert_eq!(rig.total(), "2\t140");
}

#[test]
fn no_reader_sees_a_key_twice_while_two_instances_correct_it() {
    let (rig, redis) = (Rig::new(REPLACING), Redis::start());
    let toml = rig.toml("[batch]\nmax_delay = '50ms'") + &redis.weir_config();
    let weirs = [(); 2].map(|()| Weir::start(WEIR, &toml));
    rig.deliver(&weirs[0], FIRST);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let counts = "SELECT greatest((SELECT sum(n) FROM daily), (SELECT sum(n) FROM totals))";
            let reads = std::iter::repeat_with(|| rig.server().query_u64(counts));
            reads.take_while(|_| !is_done.load(Ordering::Relaxed)).max()
        });
        let writers = weirs.each_ref().map(|weir| {
            scope.spawn(|| {
                for round in 0..4 {
                    let amount = u32::from(weir.http_port()) + round;
                    rig.deliver(
                        weir,
                        &format!("('2027-01-01', {}, {round}, {amount})", 1 + round % 2),
                    );
                }
            })
        });
        let written = writers.map(|writer| writer.join().is_ok());
        is_done.store(true, Ordering::Relaxed);
        assert_eq!((reader.join().unwrap(), written), (Some(3), [true; 2]));
    });
    weirs.iter().for_each(Weir::flush);
    rig.pay.assert_exact(rig.server());
    // Nobody has to flush.
    execute(&weirs[1], &rig.pay.insert("('2027-01-01', 1, 1, 1), ('2027-01-01', 2, 1, 1)"));
    wait_until("the corrections to be reported", || rig.total() == "3\t-5");
}

#[test]
fn groups_of_any_type_follow_through_a_null_table_and_an_array_join() {
    let rig = Rig::new(REPLACING);
    let select = "SELECT if(account = 1, NULL, toString(account)) AS name, toLowCardinality(tag) AS kind, \
                  sum(toDecimal64(amount, 2)) AS total, sumMapState([account], [amount]) AS each, \
                  quantileExactState(0.5)(amount) AS middle FROM $ AS p \
                  ARRAY JOIN ['a', toString(p.amount % 2)] AS tag WHERE p.amount != 13 GROUP BY name, kind";
    for statement in [
        "CREATE TABLE fan (account UInt8, amount Int64) ENGINE = Null",
        "CREATE MATERIALIZED VIEW to_fan TO fan AS SELECT account, amount FROM pay",
        &format!(
            "CREATE MATERIALIZED VIEW `odd one` ENGINE = SummingMergeTree PARTITION BY kind \
             ORDER BY (name, kind) SETTINGS allow_nullable_key = 1 AS {}",
            select.replace('$', "fan")
        ),
    ] {
        rig.query(statement);
    }
    let weir = rig.weir("");
    rig.deliver(&weir, FIRST);
    let read = |rows: &str| {
        rig.query(&format!(
            "SELECT name, kind, sum(total), sumMapMerge(each), quantileExactMerge(0.5)(middle) \
             FROM {rows} GROUP BY name, kind ORDER BY name, kind"
        ))
    };
    for rows in ["('2027-01-01', 1, 2, 3)", "('2027-01-01', 2, 1, 13), ('2027-02-01', 3, 1, 8)"] {
        rig.deliver(&weir, rows);
        let expected = select.replace('$', "(SELECT * FROM pay FINAL)");
        assert_eq!(read("`odd one`"), read(&format!("({expected})")));
    }
    beside(&weir, &["audit", "--days", "40000"]).exits(0);
}
