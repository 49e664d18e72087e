//! Corrections and repairs on three replicas behind one address, with every kind of report.

use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use weir_testbed::payments::Payments;
use weir_testbed::{Relay, Shard, Weir, wait_until};

use super::keeper::await_writable;
use super::tables::{INSERT_TIMEOUT, KEEPER_TIMEOUT, PATIENT_KEEPER_TIMEOUT};
use crate::common::{BRISK, WEIR, execute, flush_patiently, gauge};

const ROWS: &str = "(today(), 1, 1, 100), (today(), 2, 1, 5), (today() - 1, 3, 2, 7)";
const SWAP: &str = "ALTER TABLE `default`.`daily`";

struct Site {
    weir: Weir,
    front: Relay,
    pay: Payments,
    shard: Shard,
}

impl Site {
    /// weir's account has the grants for delivery alone.
    fn start(keeper_timeout: Duration, engine: &str, current: &str) -> Self {
        let shard = Shard::start(keeper_timeout);
        let pay = Payments::create(&shard.replicas[0], "default", engine, current);
        shard.grant_weir("default.pay");
        shard.on_each("GRANT SELECT ON default.daily TO weir");
        let front = Relay::to(&shard.replicas.each_ref().map(|replica| replica.native_port()));
        let replicas = Shard::weir_config_for(&[(shard.http_front.port(), front.port())]);
        let weir =
            Weir::start(WEIR, &[&replicas, INSERT_TIMEOUT, BRISK, &pay.weir_config()].concat());
        Self { weir, front, pay, shard }
    }

    fn run(&self, words: &[&str]) -> (i32, Value) {
        let (mut command, file) = (Command::new(WEIR), self.weir.config_file());
        let output = command
            .args(words)
            .args(["--json", "--config"])
            .arg(&file)
            .current_dir(file.parent().unwrap())
            .output()
            .unwrap();
        let report = serde_json::from_slice(&output.stdout);
        (output.status.code().unwrap(), report.unwrap_or_else(|_| panic!("{output:?}")))
    }

    fn grant_what_check_asks_for(&self) {
        let (_, report) = self.run(&["check"]);
        let findings = report["tables"][0]["findings"].as_array().unwrap().iter();
        let fixes = findings
            .filter(|found| found["topic"] == "reports")
            .filter_map(|found| found["fix"].as_str());
        for grant in
            fixes.filter(|fix| fix.starts_with("GRANT")).flat_map(|fix| fix.split_terminator(';'))
        {
            self.shard.on_each(grant);
        }
    }

    #[track_caller]
    fn send(&self, rows: &str) {
        let insert = self.pay.insert(rows);
        let today = self.shard.query("SELECT today()");
        execute(&self.weir, &insert.replace("today()", &format!("toDate('{today}')")));
    }

    #[track_caller]
    fn assert_exact(&self, total: &str) {
        flush_patiently(&self.weir);
        wait_until("the reports to be mended", || gauge(&self.weir, "view_groups_waiting") == 0);
        self.shard.replicas.iter().for_each(await_writable);
        self.shard.sync_database("default");
        for replica in &self.shard.replicas {
            self.pay.assert_exact(replica);
            assert_eq!(
                replica.query("SELECT sum(n), sum(total) FROM daily"),
                total,
                "on {}",
                replica.name
            );
        }
    }
}

fn replacing(keeper_timeout: Duration) -> Site {
    Site::start(keeper_timeout, "ReplicatedReplacingMergeTree", "@.pay FINAL")
}

#[test]
fn a_correction_is_stored_without_the_grants_and_reported_once_they_are_there() {
    let site = replacing(PATIENT_KEEPER_TIMEOUT);
    site.send(ROWS);
    site.assert_exact("3\t112");
    site.send("(today(), 1, 3, 40)");
    site.weir.flush();
    assert_eq!(site.shard.replicas[0].query("SELECT sum(amount) FROM pay FINAL"), "52");
    let (status, report) = site.run(&["status"]);
    assert!(status == 3 && report.to_string().contains("ON `default`.`_weir_daily`"), "{report:#}");
    assert!(gauge(&site.weir, "view_groups_waiting") > 0);
    assert_eq!(site.run(&["check"]).1["tables"][0]["promises"]["exact_reports"], "limited");

    site.grant_what_check_asks_for();
    site.assert_exact("3\t52");
    assert_eq!(site.run(&["check"]).1["tables"][0]["promises"]["exact_reports"], "holds");
    site.send("(today() - 1, 3, 1, -7)");
    site.assert_exact("3\t38");
    assert_eq!(site.run(&["audit"]).0, 0);
}

#[test]
fn the_reports_are_exact_after_each_fault_in_a_correction() {
    let site = replacing(KEEPER_TIMEOUT);
    site.grant_what_check_asks_for();
    site.send(ROWS);
    site.assert_exact("3\t112");
    let (shard, weir) = (&site.shard, &site.weir);
    let at_the_swap = |rows: &str| {
        let trap = site.front.trap(&[SWAP]);
        site.send(rows);
        trap.wait()
    };

    // The connection closes before the swap.
    drop(at_the_swap("(today(), 1, 2, 1)"));
    site.assert_exact("3\t13");

    let swap = at_the_swap("(today(), 1, 3, 2)");
    let replica = &shard.replicas[swap.target];
    let before = replica.sessions_lost();
    shard.zookeeper.freeze();
    swap.forward();
    wait_until("the replica to give up its session", || replica.sessions_lost() > before);
    shard.zookeeper.thaw();
    site.assert_exact("3\t14");

    // The old row is out of the reports, and the new one is in the table alone.
    let trap = shard.trap_commit("default.daily");
    site.send("(today(), 1, 4, 3)");
    let commit = trap.wait();
    let replica = commit.replica;
    replica.kill();
    commit.cut_before_keeper_has_it();
    replica.restart();
    site.assert_exact("3\t15");

    let swap = at_the_swap("(today(), 1, 5, 4)");
    weir.kill();
    swap.forward();
    weir.restart();
    site.assert_exact("3\t16");

    // A replica that stays down swaps when it returns.
    let swap = at_the_swap("(today(), 1, 6, 5)");
    let other = &shard.replicas[(swap.target + 1) % 3];
    other.kill();
    swap.forward();
    flush_patiently(weir);
    other.restart();
    site.assert_exact("3\t17");
}

#[test]
fn a_repair_and_its_undo_reach_every_replica() {
    let site = Site::start(PATIENT_KEEPER_TIMEOUT, "ReplicatedMergeTree", "@.pay");
    site.shard.on_each(
        "GRANT SELECT, INSERT, ALTER DELETE, CREATE TABLE, DROP TABLE ON default.* TO weir",
    );
    site.shard.on_each("GRANT SELECT ON system.disks TO weir");
    site.shard.query(&site.pay.insert(ROWS));
    site.shard.query(&site.pay.insert("(today(), 1, 1, 100), (today(), 2, 3, 900)"));
    site.assert_exact("5\t1112");

    let laggard = &site.shard.replicas[2];
    laggard.query("SYSTEM STOP FETCHES default.pay");
    site.shard.replicas[0].query(&site.pay.insert("(today(), 4, 1, 1)"));
    let (_, plan) = site.run(&["repair"]);
    assert!(
        plan["tables"][0]["plan"]["obstacles"].to_string().contains("r3 lacks parts"),
        "{plan:#}"
    );
    laggard.query("SYSTEM START FETCHES default.pay");

    let (status, report) = std::thread::scope(|scope| {
        let repair = scope.spawn(|| site.run(&["repair", "--yes"]));
        for id in 100..120 {
            site.send(&format!("(today(), {id}, 1, 1)"));
            std::thread::sleep(Duration::from_millis(400));
        }
        repair.join().unwrap()
    });
    assert_eq!(status, 0, "{report:#}");
    site.assert_exact("24\t133");
    assert_eq!(site.run(&["audit"]).0, 0);
    assert_eq!(site.run(&["repair", "--undo", report["tables"][0]["id"].as_str().unwrap()]).0, 0);
    site.assert_exact("26\t1133");
}
