//! `weir repair`, on one server.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use weir_testbed::{ClickHouse, Relay, Weir, clickhouse_section};

use super::{PLAIN, REPLACING, Rig};
use crate::commands::{Ran, command, configured, execute};
use crate::common::{Bed, WEIR};

const ROWS: &str =
    "SELECT groupArray((id, amount)) FROM (SELECT * FROM pay WHERE id < 100 ORDER BY id, amount)";

/// Days long past, which only their duplicates bring into a repair.
fn plant(rig: &Rig) {
    rig.write_around("('2025-01-01', 1, 1, 100), ('2025-01-01', 2, 1, 5), ('2025-01-02', 3, 2, 7)");
    rig.write_around("('2025-01-01', 1, 1, 100), ('2025-01-01', 2, 3, 900)");
    rig.query("OPTIMIZE TABLE pay FINAL");
    rig.write_around("('2025-01-01', 1, 1, 100)");
}

fn repair(rig: &Rig, words: &[&str]) -> Ran {
    configured(&rig.toml(""), &[&["repair"], words].concat())
}

fn id(report: &Value) -> String {
    report["tables"][0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_repair_is_planned_carried_out_undone_and_discarded() {
    let rig = Rig::new(PLAIN);
    plant(&rig);
    let (rows, reports) = (rig.query(ROWS), rig.pay.reports(rig.server()));
    repair(&rig, &[])
        .exits(3)
        .says("remove 3 of 5 rows")
        .says("sum(amount): 1205 before, 105 after");
    let plan =
        repair(&rig, &["--json", "--keys-per-query", "2"]).exits(3).json()["tables"][0]["plan"]
            .take();
    assert_eq!(
        (&plan["conflicts"], &plan["partitions"][0]["rows_to_remove"]),
        (&json!(["('2025-01-01',2)"]), &json!(3))
    );
    assert!(plan["disk_bytes"].as_u64().unwrap() > 0);
    assert_eq!(rig.query(ROWS), rows);

    let id = id(&repair(&rig, &["--yes", "--json"]).exits(0).json());
    assert_eq!(rig.query(ROWS), "[(1,100),(2,5),(3,7)]");
    rig.assert_exact("3\t112");
    repair(&rig, &["--yes"]).exits(0).says("nothing to repair").says(&id);
    configured(&rig.toml(""), &["audit", "--days", "40000"]).exits(0);

    for _ in 0..2 {
        repair(&rig, &["--undo", &id]).exits(0);
        assert_eq!((&rig.query(ROWS), &rig.pay.reports(rig.server())), (&rows, &reports));
    }
    repair(&rig, &["--discard-snapshot", &id]).exits(0);
    assert_eq!(rig.query("SELECT count() FROM system.tables WHERE name LIKE '\\_weir%'"), "0");
    repair(&rig, &["--undo", &id]).exits(1).says("no server has");
}

#[test]
fn rows_that_flow_through_a_repair_and_its_undo_are_all_kept() {
    let rig = Rig::new(PLAIN);
    plant(&rig);
    let (weir, is_done) =
        (Weir::start(WEIR, &rig.toml("[batch]\nmax_delay = '100ms'")), AtomicBool::new(false));
    let (sent, repaired) = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let send = |id| {
                execute(&weir, &rig.pay.insert(&format!("('2025-01-01', {id}, 1, 1)")));
                std::thread::sleep(std::time::Duration::from_millis(30));
            };
            (100..5000).take_while(|_| !is_done.load(Ordering::Relaxed)).map(send).count()
        });
        let repaired = repair(&rig, &["--yes", "--json"]);
        is_done.store(true, Ordering::Relaxed);
        (writer.join().unwrap(), repaired)
    });
    let id = id(&repaired.exits(0).json());
    rig.deliver(&weir, "('2025-01-01', 50, 1, 1)");
    rig.assert_exact(&format!("{}\t{}", 4 + sent, 113 + sent));
    repair(&rig, &["--undo", &id]).exits(0);
    rig.assert_exact(&format!("{}\t{}", 7 + sent, 1213 + sent));
}

#[test]
fn a_repair_that_is_killed_is_finished_by_the_next() {
    for step in [
        "ATTACH PARTITION",
        "CREATE TABLE `default`.`_weir_daily`",
        "CREATE TABLE `default`.`_weir_totals`",
    ] {
        let rig = Rig::new(PLAIN);
        // In this report, only the snapshot tells a removed duplicate from history.
        rig.query("CREATE MATERIALIZED VIEW whole ENGINE = SummingMergeTree ORDER BY account AS SELECT account, amount FROM pay");
        plant(&rig);
        let relay = Relay::to(&[rig.server().native_port()]);
        let (trap, directory) =
            (relay.trap(&[step]), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let toml = clickhouse_section(&[(rig.server().http_port(), relay.port())])
            + &rig.pay.weir_config();
        std::fs::write(directory.path().join("weir.toml"), toml).unwrap();
        let mut first = command(&["repair", "--yes", "--config", "weir.toml"])
            .current_dir(&directory)
            .spawn()
            .unwrap();
        let held = trap.wait();
        first.kill().unwrap();
        first.wait().unwrap();
        drop(held);
        repair(&rig, &[]).exits(3).says("was cut short");
        let id = id(&repair(&rig, &["--yes", "--json"]).exits(0).json());
        rig.assert_exact("3\t112");
        assert_eq!(rig.query("SELECT sum(amount) FROM whole"), "112");
        repair(&rig, &["--undo", &id]).exits(0);
        rig.assert_exact("6\t1212");
    }
}

#[test]
fn corrections_that_the_views_counted_twice_are_taken_out() {
    let rig = Rig::new(REPLACING);
    rig.write_around("(today(), 1, 1, 100), (today(), 2, 1, 5)");
    rig.write_around("(today(), 1, 2, 40)");
    rig.query("OPTIMIZE TABLE pay FINAL");
    configured(&rig.toml(""), &["audit"])
        .exits(3)
        .says("total is 105 and the table gives 5 (+100)");
    repair(&rig, &["--yes"]).exits(0);
    rig.assert_exact("2\t45");
}

#[test]
fn a_key_in_two_partitions_keeps_its_first_row_and_history_stays() {
    let rig = Rig::new(PLAIN);
    rig.write_around("('2024-12-31', 9, 1, 1000), ('2025-01-02', 1, 1, 100)");
    rig.write_around("('2025-01-01', 1, 1, 30)");
    rig.query("ALTER TABLE pay DROP PARTITION '2024-12-31'");
    let toml = rig.toml("").replace("'day', ", "");
    configured(&toml, &["repair", "--yes", "--force", "--days", "40000"]).exits(0);
    assert_eq!([rig.query(ROWS), rig.total()], ["[(1,100)]", "2\t1100"]);
}

#[test]
fn an_unfinished_mutation_stops_a_repair_before_it_starts() {
    let rig = Rig::new(PLAIN);
    plant(&rig);
    rig.query("SYSTEM STOP MERGES pay");
    rig.query("ALTER TABLE pay UPDATE rev = 1 WHERE id = 3 SETTINGS mutations_sync = 0");
    repair(&rig, &["--yes"]).exits(1).says("nothing was changed").says("unfinished mutation");
    assert_eq!(rig.total(), "6\t1212");
}

#[test]
fn parts_on_a_second_disk_are_repaired() {
    let cold = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let disks = format!(
        "<storage_configuration><disks><cold><path>{}/</path></cold></disks><policies><tiered><volumes>\
         <default><disk>default</disk></default><old><disk>cold</disk></old></volumes></tiered>\
         </policies></storage_configuration>",
        cold.path().display()
    );
    let rig = Rig::on(Bed::on(ClickHouse::builder().server_xml(&disks)), PLAIN);
    plant(&rig);
    for (table, partition) in [("pay", "'2025-01-01'"), ("daily", "202501")] {
        rig.query(&format!("ALTER TABLE {table} MODIFY SETTING storage_policy = 'tiered'"));
        rig.query(&format!("ALTER TABLE {table} MOVE PARTITION {partition} TO DISK 'cold'"));
    }
    repair(&rig, &["--yes"]).exits(0);
    rig.assert_exact("3\t112");
}
