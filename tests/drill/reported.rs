//! Faults of delivery that users of similar tools have reported.

use std::ops::Range;
use std::thread;
use std::time::Instant;

use weir_testbed::http::{Connection, Request};
use weir_testbed::{Redis, Weir, wait_until};

use crate::common::*;

with_and_without_a_key!(
    retries_that_pile_up_behind_too_many_parts_count_once,
    an_added_column_shifts_no_journaled_row,
    inserts_with_their_own_ids_and_tokens_share_parts,
    a_withheld_reply_and_an_outage_show_and_pass,
);

/// openmeter #4902.
#[test]
fn a_key_that_only_redis_knows_is_still_stored() {
    let (bed, redis) = (Bed::new(), Redis::start());
    let start = || bed.weir(&[&redis.weir_config(), BRISK, KEYED]);
    let (weir, with_empty_disk) = (start(), start());
    let mut next = 0;
    let mut insert_new = |weir: &Weir| {
        insert(weir, [next]);
        next += 1;
        next - 1
    };
    // An instance makes the filter cold when it first uses it, which would hide the fault.
    insert_new(&with_empty_disk);
    with_empty_disk.flush();
    wait_until("a warm filter", || {
        let before = counter(&weir, "suspects");
        insert_new(&weir);
        weir.flush();
        counter(&weir, "suspects") == before
    });
    let mut kill_after_the_claim = || {
        let trap = bed.link.trap(&[MARK]);
        let id = insert_new(&weir);
        let rows = trap.wait();
        weir.kill();
        drop(rows);
        bed.assert_holds(0..id);
        id
    };

    let (id, before) = (kill_after_the_claim(), counter(&with_empty_disk, "suspects"));
    insert(&with_empty_disk, [id]);
    flush_locally(&with_empty_disk);
    assert!(counter(&with_empty_disk, "suspects") > before, "Redis did not know the key");
    bed.assert_holds(0..=id);

    weir.restart();
    weir.flush();
    let id = kill_after_the_claim();
    weir.restart();
    insert(&weir, [id]);
    weir.flush();
    bed.assert_holds(0..=id);
}

/// clickhouse-kafka-connect #801.
fn retries_that_pile_up_behind_too_many_parts_count_once(key: &str) {
    let bed = Bed::new();
    let weir = bed.weir(&[BRISK, key]);
    insert(&weir, [6]);
    weir.flush();
    let limit = "MODIFY SETTING parts_to_throw_insert = 1, parts_to_delay_insert = 1";
    bed.server.query(&format!("ALTER TABLE t {limit}"));
    for _ in 0..4 {
        let before = counter(&weir, "delivery_failures");
        insert(&weir, [7]);
        wait_until("another refusal", || counter(&weir, "delivery_failures") > before);
    }
    // Without a key, ClickHouse itself stores both rows of one body.
    insert(&weir, if key == KEYED { vec![8, 8] } else { vec![8] });
    await_log(&weir, "Code: 252");
    bed.assert_holds([6]);
    bed.server.query("ALTER TABLE t RESET SETTING parts_to_throw_insert, parts_to_delay_insert");
    await_drained(&weir);
    bed.assert_holds(6..=8);
}

/// clickhouse-kafka-connect #751.
fn an_added_column_shifts_no_journaled_row(key: &str) {
    let bed = Bed::new();
    let weir = bed.weir(&[HOLD_BATCHES, key]);
    let request = |id: u64, middle: &[u8]| {
        let row = [&id.to_le_bytes(), middle, b"\x03abc"].concat();
        Request::post("/").param("query", "INSERT INTO t FORMAT RowBinary").body(row)
    };
    weir.send(&request(1, b"")).into_result().expect("the old layout");
    bed.server.query("ALTER TABLE t ADD COLUMN n UInt32 DEFAULT 5 AFTER id");
    weir.send(&request(2, &200_u32.to_le_bytes())).into_result().expect("the new layout");
    let misfit = request(3, b"");
    let [ours, theirs] = [weir.send(&misfit), bed.server.send(&misfit)]
        .map(|reply| reply.into_result().expect_err("a misfit").code);
    assert_eq!(ours, theirs);
    weir.flush();
    assert_eq!(bed.server.query("SELECT * FROM t ORDER BY id"), "1\t5\tabc\n2\t200\tabc");
}

/// clickhouse-bulk #35, with 6,000 INSERTs for its 100,000.
fn inserts_with_their_own_ids_and_tokens_share_parts(key: &str) {
    const GROWTH_PER_INSERT_MAX: u64 = 2 << 10;
    let bed = Bed::new();
    let weir = bed.weir(&[key]);
    let started = Instant::now();
    insert_one_by_one(&weir, 0..2000);
    weir.flush();
    let before = weir.memory();
    insert_one_by_one(&weir, 2000..6000);
    weir.flush();
    let growth = weir.memory().saturating_sub(before);
    assert!(growth < 4000 * GROWTH_PER_INSERT_MAX, "{growth} bytes more");
    let batches_max = started.elapsed().as_secs() + 2;
    bed.assert_holds(0..6000);
    bed.server.query("SYSTEM FLUSH LOGS");
    let made = "SELECT count() FROM system.part_log WHERE table = 't' AND event_type = 'NewPart'";
    let parts = bed.server.query_u64(made);
    assert!((1..=batches_max).contains(&parts), "{parts} parts");
}

fn insert_one_by_one(weir: &Weir, ids: Range<u64>) {
    const CLIENTS: usize = 16;
    let client = |ids: Range<u64>| {
        let mut connection = Connection::open(weir.http_port()).expect("no connection");
        for id in ids.step_by(CLIENTS) {
            let own = format!("insert-{id}");
            let settings = [("query_id", &*own), ("insert_deduplication_token", &own)];
            let reply = connection.send(&insert_request([id]).params(&settings));
            reply.expect("no reply").into_result().expect("no acknowledgement");
        }
    };
    thread::scope(|scope| {
        for first in ids.clone().take(CLIENTS) {
            scope.spawn(move || client(first..ids.end));
        }
    });
}

/// clickhouse-bulk #65, with an outage of six failed rounds for its two minutes.
fn a_withheld_reply_and_an_outage_show_and_pass(key: &str) {
    let bed = Bed::new();
    let weir = bed.weir(&[BRISK, key]);
    let trap = bed.link.trap(&[MARK]);
    insert(&weir, 0..10);
    let reply = trap.wait().forward_and_hold_reply();
    wait_until("the commit", || bed.server.query_u64("SELECT sum(n) FROM counted") == 10);
    bed.server.kill();
    drop(reply);
    insert(&weir, 10..20);
    wait_until("six failures", || counter(&weir, "delivery_failures") >= 6);
    assert_eq!(gauge(&weir, "delivery_trouble"), 1);
    assert!(gauge(&weir, "journal_bytes") > 0);
    bed.server.restart();
    await_drained(&weir);
    assert_eq!(gauge(&weir, "delivery_trouble"), 0);
    bed.assert_holds(0..20);
}
