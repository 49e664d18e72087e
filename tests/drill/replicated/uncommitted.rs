//! Keeper stays out of reach until an INSERT gives up, and its replica keeps a part that was never
//! committed.

use std::thread;
use std::time::{Duration, Instant};

use weir_testbed::http::Request;
use weir_testbed::{CommitTrap, Replica, Shard, Weir, wait_until};

use super::keeper::{await_writable, lose_the_commit};
use super::tables::*;
use crate::common::{BRISK, KEYED, WEIR, await_drained, counter, gauge, rows_counted};
use crate::sender::as_sink;

/// Each partition holds this many ids.
const PARTITION_ROWS: u64 = 1000;
const LATER_PARTITIONS: u64 = 10;
/// Half of the time for which a read through weir waits for undelivered rows.
const READ_TIME_MAX: Duration = Duration::from_secs(5);
/// The server checks a part of unknown status once that is 300 s old.
const PART_CHECK_TIME_MAX: Duration = Duration::from_secs(420);

fn start(engine: &str, timeout: &str) -> (Shard, Weir) {
    let shard = start_shard(KEEPER_TIMEOUT, engine);
    let weir = Weir::start(WEIR, &[&shard.weir_config(), timeout, BRISK, KEYED].concat());
    (shard, weir)
}

/// A fresh part of such a table has level 1, as a merged part has.
#[test]
fn two_uncommitted_parts_of_a_replacing_table_release_no_row() {
    // The frozen replica is excused before the second lookup, whose search for it would otherwise
    // leave the INSERT too little time for its retries.
    let timeout = "insert_timeout = \"6s\"\n";
    let (shard, weir) = start("ReplicatedReplacingMergeTree ORDER BY id", timeout);
    // A replica does not start its table if Keeper knows less than half of the rows.
    insert(&weir, 0..100);
    weir.flush();
    shard.sync(TABLE);
    let trap = shard.trap_commit(TABLE);
    insert(&weir, 100..110);
    let first = lose_the_commit(trap.wait());
    let others = shard.replicas.iter().filter(|replica| replica.name != first.name);
    let trap = CommitTrap::set(others, TABLE);
    first.freeze();
    let second = lose_the_commit(trap.wait());
    first.thaw();
    for replica in [first, second] {
        replica.keeper_link.reopen();
        await_writable(replica);
    }

    // weir must have seen both parts before they go.
    let before = counter(&weir, "lookups");
    wait_until("weir to look the rows up again, or release them", || {
        counter(&weir, "lookups") >= before + 3 || gauge(&weir, "journal_bytes") == 0
    });
    // A restart detaches the parts that Keeper does not know.
    [first, second].iter().for_each(|replica| replica.restart());
    await_drained(&weir);
    assert_exact(&shard.replicas, 0..110);
}

#[test]
fn a_row_in_an_uncommitted_part_holds_up_neither_the_journal_nor_reads() {
    let (shard, weir) = start_partitioned();
    let (replica, end) = deliver_past_an_uncommitted_part(&shard, &weir);
    replica.restart();
    await_drained(&weir);
    assert_exact(&shard.replicas, PARTITION_ROWS - 1..end);
}

#[test]
#[ignore = "waits 300 s for the server's own check of the part"]
fn a_row_in_an_uncommitted_part_settles_with_no_operator() {
    let (shard, weir) = start_partitioned();
    let (_, end) = deliver_past_an_uncommitted_part(&shard, &weir);
    let deadline = Instant::now() + PART_CHECK_TIME_MAX;
    while rows_counted(&weir, "stored") <= end - PARTITION_ROWS {
        assert!(Instant::now() < deadline, "the row is still not stored");
        thread::sleep(Duration::from_secs(1));
    }
    await_drained(&weir);
    assert_exact(&shard.replicas, PARTITION_ROWS - 1..end);
}

fn start_partitioned() -> (Shard, Weir) {
    start(&format!("{PLAIN} PARTITION BY intDiv(id, {PARTITION_ROWS})"), INSERT_TIMEOUT)
}

/// Leaves the last id of the first partition in an uncommitted part, and sends the ids after it.
/// Returns the part's replica, and the end of the ids.
fn deliver_past_an_uncommitted_part<'a>(shard: &'a Shard, weir: &Weir) -> (&'a Replica, u64) {
    let trap = shard.trap_commit(TABLE);
    insert(weir, [PARTITION_ROWS - 1]);
    let commit = trap.wait();
    let bytes_of_the_row = gauge(weir, "journal_bytes");
    let replica = lose_the_commit(commit);
    replica.keeper_link.reopen();
    await_writable(replica);

    for partition in 1..=LATER_PARTITIONS {
        insert(weir, partition * PARTITION_ROWS..(partition + 1) * PARTITION_ROWS);
    }
    let later_rows = LATER_PARTITIONS * PARTITION_ROWS;
    wait_until("the later rows to be stored", || rows_counted(weir, "stored") >= later_rows);
    wait_until("the later rows to leave the journal", || {
        // The row may have been journaled anew, in a record of another size.
        gauge(weir, "journal_bytes") <= 2 * bytes_of_the_row
    });

    shard.sync(TABLE);
    let read =
        Request::post("/").body(format!("SELECT count() FROM t WHERE id >= {PARTITION_ROWS}"));
    let began = Instant::now();
    let count = weir.send(&as_sink(read)).into_result().unwrap().text();
    assert!(began.elapsed() < READ_TIME_MAX, "a read took {:?}", began.elapsed());
    assert_eq!(count.trim(), later_rows.to_string());
    (replica, PARTITION_ROWS + later_rows)
}
