//! The drill: faults on three replicas in a `Replicated` database, with a view that sums the table.

mod cuts;
mod drill;
mod faults;
mod health;
mod keeper;
mod reports;
mod runbooks;
pub mod tables;
mod uncommitted;
mod upserts;

use weir_testbed::{Replica, wait_until};

use self::drill::{Drill, Setup, USUAL_WINDOW};
use self::tables::{PATIENT_KEEPER_TIMEOUT, assert_exact, contents};
use crate::common::{UNKEYED, await_log, counter};

/// The faults that end in a retry of rows that were stored.
fn lose_outcomes(drill: &Drill) {
    drill.stall_the_commit_until_its_client_has_left();
    drill.freeze_keeper_at_the_commit();
    drill.swallow_a_reply();
}

#[test]
fn commits_that_nobody_heard_of_are_not_repeated() {
    let drill = Drill::start(&Setup::default());
    lose_outcomes(&drill);
    drill.assert_exact();
}

#[test]
fn commits_that_nobody_heard_of_are_repeated_without_weir() {
    let drill = Drill::start(&Setup { weirs: 0, ..Setup::default() });
    lose_outcomes(&drill);
    let ids = drill.settle();
    for replica in &drill.shard.replicas {
        let (tally, view) = contents(replica, "default", ids.clone());
        assert!(!tally.repeated.is_empty() && view.rows > ids.end, "on {}", replica.name);
    }
}

#[test]
fn commits_that_nobody_heard_of_are_not_repeated_without_a_key() {
    // Such a table has nothing but the server's window.
    let table_settings = USUAL_WINDOW;
    let drill = Drill::start(&Setup { key: UNKEYED, table_settings, ..Setup::default() });
    lose_outcomes(&drill);
    drill.assert_exact();
}

#[test]
fn a_part_that_was_never_committed_does_not_count_and_is_reported() {
    // A merge of its neighbours would replace the part before the report is due.
    let table_settings = "max_replicated_merges_in_queue = 0, parts_to_delay_insert = 300";
    let drill = Drill::start(&Setup { table_settings, one_address: false, ..Setup::default() });
    let replica = drill.cut_off_keeper_and_lose_the_commit();
    drill.sender.finish();
    wait_until("the replica to be reported", || drill.reports(replica));
    replica.restart();
    drill.assert_exact();
}

#[test]
fn a_part_that_was_never_committed_does_not_count_among_merges() {
    let drill = Drill::start(&Setup::default());
    drill.restart_if_reported(drill.cut_off_keeper_and_lose_the_commit());
    drill.assert_exact();
}

#[test]
fn a_failed_insert_and_a_killed_replica_lose_nothing() {
    let drill = Drill::start(&Setup::default());
    drill.freeze_keeper_before_the_commit();
    drill.kill_the_replica_that_has_just_answered().restart();
    drill.await_flow();
    drill.assert_exact();
}

#[test]
fn a_replica_killed_between_the_table_and_the_view_leaves_the_view_exact() {
    let drill = Drill::start(&Setup { weirs: 1, ..Setup::default() });
    drill.kill_a_replica_between_the_table_and_the_view().restart();
    drill.await_flow();
    drill.assert_exact();
}

#[test]
fn faults_of_weir_and_redis_repeat_nothing() {
    let drill = Drill::start(&Setup::default());
    drill.kill_a_weir_before_it_hears_of_a_commit();
    drill.freeze_a_weir_in_its_attempt();
    drill.empty_redis();
    drill.restart_redis();
    drill.assert_exact();
}

#[test]
fn a_replica_that_stays_down_takes_no_row_along_and_stalls_none_for_ever() {
    let drill = Drill::start(&Setup { weirs: 1, table_settings: USUAL_WINDOW, ..Setup::default() });
    let weir = &drill.weirs[0];
    let dead = drill.kill_the_replica_that_has_just_answered();
    drill.replay_to(weir);
    await_log(weir, "an INSERT may still live on another");
    let alive = drill.shard.replicas.iter().filter(|replica| replica.name != dead.name);
    assert_exact(alive, drill.settle());
}

#[test]
fn without_faults_every_insert_goes_to_one_replica() {
    let drill = Drill::start(&Setup { keeper_timeout: PATIENT_KEEPER_TIMEOUT, ..Setup::default() });
    for weir in &drill.weirs {
        drill.replay_to(weir);
        wait_until("ten blocks", || counter(weir, "blocks") >= 10);
    }
    drill.assert_exact();
    let mut written = drill.shard.replicas.each_ref().map(blocks_written);
    written.sort_unstable();
    assert_eq!(written, [0, 0, drill.weirs.iter().map(|weir| counter(weir, "blocks")).sum()]);
}

/// By the replica's own log. Parts that it has fetched or merged do not count.
fn blocks_written(replica: &Replica) -> u64 {
    replica.query("SYSTEM FLUSH LOGS");
    replica.query_u64(
        "SELECT count() FROM system.part_log WHERE table = 't' AND event_type = 'NewPart'",
    )
}
