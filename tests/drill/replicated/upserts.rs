//! Partial updates on three replicas behind one address, with a fault at each step.

use weir_testbed::payments::Payments;
use weir_testbed::{Relay, Shard, Weir, manual, wait_until};

use super::keeper::await_writable;
use super::tables::{INSERT_TIMEOUT, KEEPER_TIMEOUT};
use crate::common::{BRISK, WEIR, execute, flush_patiently, gauge};

const LOG: &str = "INSERT INTO `default`.`_weir_changes_pay`";
const DELETE: &str = "IN PARTITION ID";
const TABLE: &str = "[tables.'default.pay']\nkey = ['id']\non_conflict = 'merge'\ndeleted = 'gone'\nverify = 'all'\n";

#[test]
fn no_fault_in_a_step_loses_a_column_or_leaves_a_second_row() {
    let shard = Shard::start(KEEPER_TIMEOUT);
    let pay = Payments::create(&shard.replicas[0], "default", "ReplicatedMergeTree", "@.pay");
    // One report is enough here, and the account has just the manual's grants.
    for view in ["to_totals", "stats", "credits", "debits", "to_log"] {
        shard.query(&format!("DROP TABLE {view}"));
    }
    let grants = manual::least_grants("default.pay")
        .into_iter()
        .chain(manual::statements("upserts.md", "Grants"));
    for grant in grants {
        shard.on_each(
            &grant.replace("totals", "daily").replace("shop.", "default.").replace("orders", "pay"),
        );
    }
    let front = Relay::to(&shard.replicas.each_ref().map(|replica| replica.native_port()));
    let replicas = Shard::weir_config_for(&[(shard.http_front.port(), front.port())]);
    let [weir, other] =
        [(); 2].map(|()| Weir::start(WEIR, &[&replicas, INSERT_TIMEOUT, BRISK, TABLE].concat()));
    let change = |weir: &Weir, column: &str, value: u32| {
        execute(weir, &format!("INSERT INTO pay (id, {column}) VALUES (1, {value})"));
    };
    let assert_row = |wanted: &str| {
        flush_patiently(&weir);
        wait_until("the report to be mended", || gauge(&weir, "view_groups_waiting") == 0);
        shard.replicas.iter().for_each(await_writable);
        shard.sync_database("default");
        for replica in &shard.replicas {
            let mutations = "SELECT countIf(NOT is_done) FROM system.mutations";
            wait_until("the deletes", || replica.query(mutations) == "0");
            let rows = replica.query("SELECT account, amount, rev FROM pay WHERE id = 1");
            assert_eq!(rows, wanted, "on {}", replica.name);
            let report = replica
                .query("SELECT account, sum(n), sum(total) FROM daily GROUP BY 1 ORDER BY 1");
            assert_eq!(
                report,
                replica
                    .query("SELECT account, count(), sum(amount) FROM pay GROUP BY 1 ORDER BY 1")
            );
        }
    };
    execute(&weir, &pay.insert("('2027-01-01', 1, 7, 100), ('2027-01-01', 2, 7, 5)"));
    assert_row("7\t100\t0");

    // Killed before the intent is written, and then with the delete on its way.
    for (needle, amount) in [(LOG, 1), (DELETE, 2)] {
        let trap = front.trap(&[needle]);
        change(&weir, "amount", amount);
        let request = trap.wait();
        weir.kill();
        request.forward();
        weir.restart();
        assert_row(&format!("7\t{amount}\t0"));
    }

    // The old row is gone, and its instance too. Another one has a change of its own.
    let trap = front.trap(&["INSERT INTO `default`.`pay` (`day`, `id`"]);
    change(&weir, "amount", 3);
    let request = trap.wait();
    weir.kill();
    drop(request);
    assert_eq!(shard.query("SELECT count() FROM pay WHERE id = 1"), "0");
    change(&other, "rev", 9);
    flush_patiently(&other);
    assert_eq!(shard.query("SELECT account, amount, rev FROM pay WHERE id = 1"), "7\t3\t9");
    weir.restart();
    assert_row("7\t3\t9");

    // The new row is committed, and its replica dies before it can say so.
    let trap = shard.trap_commit("default.pay");
    change(&weir, "account", 8);
    let commit = trap.wait();
    let replica = commit.replica;
    commit.cut_after_keeper_has_it();
    replica.kill();
    replica.restart();
    assert_row("8\t3\t9");

    // A replica misses the delete.
    let trap = front.trap(&[DELETE]);
    change(&weir, "amount", 4);
    let request = trap.wait();
    let absent = &shard.replicas[(request.target + 1) % 3];
    absent.kill();
    request.forward();
    flush_patiently(&weir);
    absent.restart();
    assert_row("8\t4\t9");
    change(&weir, "gone", 1);
    assert_row("");
}
