//! What a report holds beyond its table stays there.

use std::sync::atomic::{AtomicBool, Ordering};

use weir_testbed::wait_until;

use super::{REPLACING, Rig};
use crate::commands::{beside, execute};

#[test]
fn a_dropped_partition_stays_in_the_reports() {
    let rig = Rig::new(REPLACING);
    let weir = rig.weir("");
    rig.deliver(&weir, "('2027-01-01', 1, 1, 1000), ('2027-01-02', 2, 1, 50)");
    rig.query("ALTER TABLE pay DROP PARTITION '2027-01-01'");
    rig.deliver(&weir, "('2027-01-02', 2, 1, 7)");
    assert_eq!([rig.total(), rig.query("SELECT sum(n), sum(total) FROM totals")], ["2\t1007"; 2]);
}

#[test]
fn a_group_that_the_table_does_not_reproduce_is_left_and_raised() {
    let rig = Rig::new(REPLACING);
    let weir = rig.weir("");
    rig.deliver(
        &weir,
        "('2027-01-01', 1, 1, 1000), ('2027-01-01', 2, 1, 50), ('2027-01-01', 3, 2, 5)",
    );
    rig.query("DELETE FROM pay WHERE id = 1");
    rig.deliver(&weir, "('2027-01-01', 2, 1, 7), ('2027-01-01', 3, 2, 6)");
    assert_eq!(rig.query("SELECT sum(amount) FROM pay FINAL"), "13");
    let groups = "SELECT sumIf(total, account = 1), sumIf(total, account = 2) FROM daily";
    assert_eq!(rig.query(groups), "1057\t6");
    beside(&weir, &["status"]).exits(3).says("does not reproduce the group ('2027-01-01',1");
    beside(&weir, &["repair", "--yes", "--days", "40000"]).exits(3).says("add --force");
    assert_eq!(rig.query(groups), "1057\t6");
    beside(&weir, &["repair", "--yes", "--force"]).exits(0);
    weir.flush();
    rig.assert_exact("2\t13");
    beside(&weir, &["status"]).exits(0);
}

#[test]
fn nothing_that_is_written_around_weir_during_corrections_is_lost() {
    let rig = Rig::new(REPLACING);
    let weir = rig.weir("");
    rig.deliver(&weir, "('2027-01-01', 1, 1, 0)");
    let is_done = AtomicBool::new(false);
    let written = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let ids = (100..400_u64).take_while(|_| !is_done.load(Ordering::Relaxed));
            let write = |id| {
                rig.write_around(&format!("('2027-01-01', {id}, 2, 1)"));
                std::thread::sleep(std::time::Duration::from_millis(id % 7 * 40));
            };
            ids.map(write).count()
        });
        for amount in 1..4 {
            execute(&weir, &rig.pay.insert(&format!("('2027-01-01', 1, 1, {amount})")));
            beside(&weir, &["flush", "--wait", "2"]);
        }
        is_done.store(true, Ordering::Relaxed);
        writer.join().unwrap()
    });
    weir.flush();
    wait_until("the reports to be exact", || {
        rig.pay.reports(rig.server()) == rig.pay.expected(rig.server())
    });
    rig.assert_exact(&format!("{}\t{}", written + 1, written + 3));
}
