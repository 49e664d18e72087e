//! Rows that reached the table and not a view get there without an operator.

use std::path::Path;

use weir_testbed::{Relay, Weir, clickhouse_section, wait_until};

use super::{PLAIN, REPLACING, Rig, groups_waiting};
use crate::commands::{beside, execute};
use crate::common::{HOLD_BATCHES, WEIR};

const ROWS: &str = "('2027-01-01', 1, 1, 100), ('2027-01-01', 2, 1, 13), ('2027-01-02', 3, 2, 5)";
const DAILY: &str = "CREATE MATERIALIZED VIEW to_daily TO daily AS \
    SELECT day, account, count() AS n, sum(amount) AS total FROM pay GROUP BY day, account";

fn keyed_and_not(test: impl Fn(&Rig, &Weir)) {
    for is_keyed in [true, false] {
        let rig = Rig::new(PLAIN);
        let key = if is_keyed { rig.pay.weir_config() } else { String::new() };
        test(&rig, &Weir::start(WEIR, &(rig.server().weir_config() + &key + HOLD_BATCHES)));
    }
}

#[test]
fn a_row_that_a_view_refuses_costs_that_row_alone_until_the_view_is_mended() {
    keyed_and_not(|rig, weir| {
        rig.query("DROP VIEW to_daily");
        rig.query(&DAILY.replace("sum(amount)", "sum(amount + throwIf(amount = 13))"));
        rig.deliver(weir, ROWS);
        assert_eq!((rig.total(), groups_waiting(weir)), ("2\t105".into(), 2));
        beside(weir, &["status"]).says("refuses rows");
        weir.kill();
        rig.query("DROP VIEW to_daily");
        rig.query(DAILY);
        weir.restart();
        weir.flush();
        rig.assert_exact("3\t118");
        assert_eq!((rig.query("SELECT count() FROM log"), groups_waiting(weir)), ("3".into(), 0));
    });
}

#[test]
fn an_insert_that_ends_between_the_table_and_the_views_is_made_up_for() {
    keyed_and_not(|rig, weir| {
        let slow = "CREATE MATERIALIZED VIEW slow ENGINE = SummingMergeTree ORDER BY account AS \
                    SELECT account, amount FROM pay WHERE sleepEachRow(0.4) = 0";
        rig.query(slow);
        rig.deliver(weir, "('2027-01-01', 9, 1, 1)");
        execute(weir, &rig.pay.insert("('2027-01-01', 1, 1, 100), ('2027-01-01', 2, 1, 18)"));
        std::thread::scope(|scope| {
            scope.spawn(|| weir.flush());
            wait_until("the table to have the rows", || {
                rig.query("SELECT count() FROM pay") == "3"
            });
            rig.query("KILL QUERY WHERE query_id LIKE 'weir:default.pay:%' SYNC");
        });
        rig.assert_exact("3\t119");
        assert_eq!(rig.query("SELECT count(), (SELECT sum(amount) FROM slow) FROM log"), "3\t119");
    });
}

#[test]
fn a_marker_of_version_1_heals() {
    let rig = Rig::new(PLAIN);
    let weir = rig.weir("");
    rig.deliver(&weir, "('2027-01-01', 9, 1, 1)");
    weir.terminate();
    rig.query("DETACH TABLE to_daily");
    rig.query("DETACH TABLE to_log");
    rig.write_around(ROWS);
    rig.query("ATTACH TABLE to_daily");
    rig.query("ATTACH TABLE to_log");
    let views = views_directory(&weir.data_dir());
    std::fs::write(views.join("0000000000000001.gap"), "1\n2027-01-01\n").unwrap();
    std::fs::write(views.join("0000000000000002.doubt"), "1\n*\n").unwrap();
    weir.restart();
    wait_until("the markers to heal", || rig.total() == "4\t119");
    weir.flush();
    rig.assert_exact("4\t119");
    assert_eq!(rig.query("SELECT count() FROM log"), "4");
    beside(&weir, &["status"]).exits(0);
}

fn views_directory(data_dir: &Path) -> std::path::PathBuf {
    let tables =
        std::fs::read_dir(data_dir.join("tables")).unwrap().map(|entry| entry.unwrap().path());
    tables
        .map(|table| table.join("views"))
        .find(|path| path.to_string_lossy().contains("pay"))
        .unwrap()
}

#[test]
fn a_kill_at_any_step_of_a_correction_leaves_the_reports_exact() {
    let rig = Rig::new(REPLACING);
    let relay = Relay::to(&[rig.server().native_port()]);
    let server = clickhouse_section(&[(rig.server().http_port(), relay.port())]);
    let weir = Weir::start(WEIR, &(server + &rig.pay.weir_config()));
    rig.deliver(&weir, ROWS);
    let steps: [&[&str]; 6] = [
        &["CREATE TABLE `default`.`_weir_daily`"],
        &["INSERT INTO `default`.`_weir_daily`"],
        &["ALTER TABLE `default`.`daily`"],
        &["DROP TABLE IF EXISTS `default`.`_weir_daily`"],
        &["CREATE TABLE `default`.`_weir_totals`"],
        &["DROP TABLE IF EXISTS `default`.`_weir_totals`"],
    ];
    for (amount, step) in steps.into_iter().enumerate() {
        let trap = relay.trap(step);
        execute(&weir, &rig.pay.insert(&format!("('2027-01-01', 1, {amount}, {amount})")));
        let held = trap.wait();
        weir.kill();
        held.forward();
        assert!(rig.server().query_u64("SELECT sum(n) FROM daily") <= 3);
        weir.restart();
        weir.flush();
        rig.assert_exact(&format!("3\t{}", 18 + amount));
        assert_eq!(groups_waiting(&weir), 0);
    }
}

#[test]
fn a_view_with_a_join_is_raised_with_the_command() {
    let rig = Rig::new(REPLACING);
    rig.query("CREATE TABLE owners ENGINE = MergeTree ORDER BY account AS SELECT toUInt8(1) AS account, 'a' AS owner");
    rig.query(
        "CREATE MATERIALIZED VIEW owned ENGINE = SummingMergeTree ORDER BY owner AS \
         SELECT owner, sum(amount) AS total FROM pay JOIN owners USING account GROUP BY owner",
    );
    let weir = rig.weir("");
    let check = beside(&weir, &["check", "default.pay"]).says("default.owned: not kept exact");
    check.says("default.to_daily: kept exact").says("default.to_log: keeps a row");
    rig.deliver(&weir, ROWS);
    rig.deliver(&weir, "('2027-01-01', 1, 1, 1)");
    rig.assert_exact("3\t19");
    beside(&weir, &["status"]).exits(3).says("has a join").says("weir repair default.pay");
    beside(&weir, &["repair", "--yes", "--force"]).exits(0);
    assert_eq!(rig.query("SELECT sum(total) FROM owned"), "14");
    beside(&weir, &["status"]).exits(0);
}

/// Neither instance's rows account for all that the group lacks.
#[test]
fn two_instances_heal_one_group_unless_the_table_is_expiring() {
    for (ttl, total) in
        [("SELECT 1", "3\t27"), ("ALTER TABLE pay MODIFY TTL toDateTime(day) + 86399", "1\t1")]
    {
        let rig = Rig::new(PLAIN);
        rig.query(ttl);
        rig.query("DROP VIEW to_daily");
        rig.query(&DAILY.replace("sum(amount)", "sum(amount + throwIf(amount = 13))"));
        let (weirs, day) =
            ([(); 2].map(|()| rig.weir("verify = 'all'")), rig.query("SELECT today()"));
        rig.deliver(&weirs[0], &format!("('{day}', 1, 1, 1), ('{day}', 2, 1, 13)"));
        rig.deliver(&weirs[1], &format!("('{day}', 3, 1, 13)"));
        rig.query(&DAILY.replace(
            "CREATE MATERIALIZED VIEW to_daily TO daily AS",
            "ALTER TABLE to_daily MODIFY QUERY",
        ));
        weirs.iter().for_each(Weir::flush);
        assert_eq!(rig.total(), total);
    }
}
