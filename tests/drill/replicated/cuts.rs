//! One Keeper connection is cut at a commit. The server's own retries finish a direct INSERT, and
//! an INSERT through weir must come out the same.

use std::ops::Range;
use std::thread;

use weir_testbed::{Shard, Weir, wait_until};

use super::keeper::await_writable;
use super::tables::{self, PATIENT_KEEPER_TIMEOUT, PLAIN, Totals, contents, insert, start_shard};
use crate::common::*;
use crate::sender::as_sink;

const ROWS: u64 = 1000;

with_and_without_a_key!(
    a_cut_at_the_commit_of_the_table_leaves_table_and_view_as_directly,
    a_cut_at_the_commit_of_the_view_leaves_table_and_view_as_directly,
    a_cut_without_a_window_leaves_table_and_view_as_directly,
);

fn a_cut_at_the_commit_of_the_table_leaves_table_and_view_as_directly(key: &str) {
    compare_with_a_direct_run(key, "t");
}

fn a_cut_at_the_commit_of_the_view_leaves_table_and_view_as_directly(key: &str) {
    compare_with_a_direct_run(key, "totals");
}

/// No resend can mend the view of a table that remembers no block.
fn a_cut_without_a_window_leaves_table_and_view_as_directly(key: &str) {
    compare_on(&format!("{PLAIN} SETTINGS replicated_deduplication_window = 0"), key, "t");
}

fn compare_with_a_direct_run(key: &str, cut_table: &str) {
    compare_on(PLAIN, key, cut_table);
}

fn compare_on(engine: &str, key: &str, cut_table: &str) {
    let shard = start_shard(PATIENT_KEEPER_TIMEOUT, engine);
    shard.create_database("direct");
    tables::create(&shard, "direct", engine);
    let weir = Weir::start(WEIR, &[&shard.weir_config(), BRISK, key].concat());

    for (ids, keeper_has_it) in [(0..ROWS, true), (ROWS..2 * ROWS, false)] {
        cut_during(&shard, &format!("direct.{cut_table}"), keeper_has_it, || {
            let request = as_sink(insert_request(ids.clone())).param("database", "direct");
            request.send(shard.http_front.port()).unwrap().into_result().unwrap();
        });
        cut_during(&shard, &format!("default.{cut_table}"), keeper_has_it, || {
            insert(&weir, ids.clone());
            await_drained(&weir);
        });
        let [direct, through_weir] =
            ["direct", "default"].map(|database| outcome(&shard, database, 0..ids.end));
        assert_eq!(through_weir, direct, "Keeper had the commit: {keeper_has_it}");
        assert_eq!(direct, [(); 3].map(|()| (Tally::default(), Totals::of(0..ids.end))));
    }
}

fn cut_during(shard: &Shard, table: &str, keeper_has_it: bool, insert: impl FnOnce() + Send) {
    let trap = shard.trap_commit(table);
    thread::scope(|scope| {
        scope.spawn(insert);
        let commit = trap.wait();
        let (replica, before) = (commit.replica, commit.replica.sessions_lost());
        match keeper_has_it {
            true => commit.cut_after_keeper_has_it(),
            false => commit.cut_before_keeper_has_it(),
        }
        wait_until("the replica to lose its session", || replica.sessions_lost() > before);
    });
    shard.replicas.iter().for_each(await_writable);
}

fn outcome(shard: &Shard, database: &str, ids: Range<u64>) -> [(Tally, Totals); 3] {
    shard.replicas.each_ref().map(|replica| contents(replica, database, ids.clone()))
}
