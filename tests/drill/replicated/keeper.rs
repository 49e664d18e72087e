//! Faults of Keeper at an INSERT's commit, and waits for their effects.

use std::thread;
use std::time::Duration;

use weir_testbed::{HeldCommit, Replica, wait_until};

/// Keeps Keeper from seeing the commit, and from the replica until the INSERT has given up. The
/// replica then shows a part that was never committed. Its `keeper_link` stays closed.
#[track_caller]
pub fn lose_the_commit(commit: HeldCommit<'_>) -> &Replica {
    let (replica, part) = (commit.replica, commit.part.clone());
    let has_ended = running_inserts_have_ended(replica);
    replica.keeper_link.close();
    commit.cut_before_keeper_has_it();
    await_answer(replica, &has_ended, "1");
    let shown = replica.query_u64(&format!("SELECT count() FROM t WHERE _part = '{part}'"));
    assert!(shown > 0, "{} has not kept the part {part}", replica.name);
    replica
}

/// A query that gives 1 once the INSERTs that the replica runs now have ended.
#[track_caller]
pub fn running_inserts_have_ended(replica: &Replica) -> String {
    let ids = replica
        .query("SELECT groupArray(query_id) FROM system.processes WHERE query_kind = 'Insert'");
    assert_ne!(ids, "[]", "{} runs no INSERT", replica.name);
    format!("SELECT count() = 0 FROM system.processes WHERE has({ids}, query_id)")
}

#[track_caller]
pub fn await_writable(replica: &Replica) {
    let sql = "SELECT max(is_readonly OR is_session_expired) FROM system.replicas";
    await_answer(replica, sql, "0");
}

#[track_caller]
pub fn await_answer(replica: &Replica, sql: &str, answer: &str) {
    wait_until(&format!("{} to answer {answer} to {sql}", replica.name), || {
        let output = replica.try_query(sql);
        let is_answered = output.is_ok_and(|output| output.trim_ascii() == answer.as_bytes());
        if !is_answered {
            thread::sleep(Duration::from_millis(80));
        }
        is_answered
    });
}
