//! ClickHouse or Redis is down, or ClickHouse falls behind.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use weir_testbed::http::Request;
use weir_testbed::{Redis, Weir, wait_until};

use crate::common::*;

const NETWORK_ERROR: i32 = 210;
const TOO_MANY_PARTS: i32 = 252;

/// A backlog of 400 INSERTs and 64 MB, which drains in batches of 25 INSERTs.
const BACKLOG: Range<u64> = 0..4000;
const WIDE_ROW_BYTES: usize = 16_000;
const LARGE_BATCHES: &str = "[batch]\nmax_delay = \"100ms\"\nmax_rows = 250\n";
/// Up to two batches wait in memory while Redis is down.
const GROWTH_BYTES_MAX: u64 = 24 << 20;

fn insert_wide(weir: &Weir, ids: Range<u64>) {
    let wide = "w".repeat(WIDE_ROW_BYTES);
    let body = String::from_iter(ids.map(|id| format!("{id}\t{MARK}\t{wide}\n")));
    let request = Request::post("/").param("query", "INSERT INTO t FORMAT TabSeparated");
    weir.send(&request.body(body)).into_result().expect("no acknowledgement");
}

fn outlast(bed: &Bed, more: &str, stop: impl FnOnce(), resume: impl FnOnce()) {
    bed.server.query("ALTER TABLE t ADD COLUMN wide String");
    let weir = bed.weir(&[more, LARGE_BATCHES, KEYED]);
    insert_wide(&weir, BACKLOG.end..BACKLOG.end + 1);
    weir.flush();
    let before = weir.memory();
    stop();
    for first in BACKLOG.step_by(10) {
        insert_wide(&weir, first..first + 10);
    }
    wait_until("the trouble to show", || gauge(&weir, "delivery_trouble") == 1);
    assert!(gauge(&weir, "journal_bytes") > BACKLOG.end * WIDE_ROW_BYTES as u64);
    let growth = weir.memory().saturating_sub(before);
    assert!(growth < GROWTH_BYTES_MAX, "{growth} bytes more");
    resume();
    await_drained(&weir);
    bed.assert_holds(0..=BACKLOG.end);
    let blocks = counter(&weir, "blocks") - 1;
    assert!(blocks <= BACKLOG.end / 250 + 1, "{blocks} blocks");
}

#[test]
fn replies_go_on_while_clickhouse_is_down() {
    let bed = Bed::new();
    outlast(&bed, "", || bed.server.kill(), || bed.server.restart());
}

#[test]
fn replies_go_on_while_redis_is_down() {
    let (bed, redis) = (Bed::new(), Redis::start());
    outlast(&bed, &redis.weir_config(), || redis.kill(), || redis.restart());
}

/// The two limits share one outage, since each takes a fixed time to reach.
#[test]
fn replies_end_with_the_quota_and_with_the_grace() {
    let bed = Bed::new();
    let small = bed.weir(&["[batch]\njournal_quota = \"1MiB\"\n", KEYED]);
    let strict = bed.weir(&["auth_grace = \"1s\"\n", KEYED]);
    insert(&small, [0]);
    insert(&strict, [1]);
    [&small, &strict].into_iter().for_each(Weir::flush);
    bed.server.kill();
    let (mut acknowledged, until_grace_ends) = thread::scope(|scope| {
        let grace = scope.spawn(|| use_up_the_grace(&strict));
        (fill_the_quota(&small), grace.join().expect("the grace"))
    });
    acknowledged.extend(until_grace_ends.chain([0, 1]));

    let last = acknowledged.iter().max().expect("some rows") + 1;
    let held = last..last + 10_000;
    thread::scope(|scope| {
        scope.spawn(|| wait_until("room", || try_insert(&small, held.clone()).is_ok()));
        bed.server.restart();
    });
    insert(&strict, [held.end]);
    [&small, &strict].into_iter().for_each(await_drained);
    bed.assert_holds(acknowledged.into_iter().chain(held.start..=held.end));
}

fn fill_the_quota(weir: &Weir) -> Vec<u64> {
    let mut acknowledged = Vec::new();
    for first in (10_000..200_000).step_by(10_000) {
        let asked = Instant::now();
        let Err(refusal) = try_insert(weir, first..first + 10_000) else {
            acknowledged.extend(first..first + 10_000);
            continue;
        };
        assert_eq!(refusal.code, TOO_MANY_PARTS, "{refusal}");
        assert!(asked.elapsed() >= Duration::from_secs(20), "the reply was not held");
        assert!(gauge(weir, "journal_bytes") <= 1 << 20);
        assert!(!acknowledged.is_empty());
        return acknowledged;
    }
    panic!("the quota was never reached");
}

/// An answer of ClickHouse's is good for 30 s, however short the grace.
fn use_up_the_grace(weir: &Weir) -> Range<u64> {
    let mut acknowledged = 2..2;
    wait_until("the grace to end", || {
        thread::sleep(Duration::from_millis(250));
        let refusal = try_insert(weir, [acknowledged.end]).err();
        acknowledged.end += u64::from(refusal.is_none());
        refusal.inspect(|refusal| assert_eq!(refusal.code, NETWORK_ERROR, "{refusal}")).is_some()
    });
    assert!(!acknowledged.is_empty());
    acknowledged
}

#[test]
fn batches_thin_out_while_parts_pile_up() {
    let bed = Bed::new();
    bed.server.query("SYSTEM STOP MERGES t");
    // 100 parts too many make the delay six times as long.
    let stretched = Duration::from_millis(6 * 300);
    bed.server.query(&format!(
        "INSERT INTO t SELECT number, '{MARK}' FROM numbers(200) SETTINGS max_block_size = 1, \
         min_insert_block_size_rows = 1, max_insert_block_size = 1, insert_deduplicate = 0"
    ));
    let parts = "SELECT count() FROM system.parts WHERE table = 't' AND active";
    assert_eq!(bed.server.query_u64(parts), 200);
    let weir = bed.weir(&["[batch]\nmax_delay = \"300ms\"\n", KEYED]);
    let mut next = 200;
    let mut time_for_a_block = || {
        let (started, before) = (Instant::now(), counter(&weir, "blocks"));
        wait_until("a block", || {
            insert(&weir, [next]);
            next += 1;
            counter(&weir, "blocks") > before
        });
        started.elapsed()
    };
    // The first block is sent before the parts were counted.
    let all: Duration = (0..3).map(|_| time_for_a_block()).sum();
    assert!(all >= 2 * stretched, "three blocks in {all:?}");

    bed.server.query("SYSTEM START MERGES t");
    bed.server.query("OPTIMIZE TABLE t FINAL");
    wait_until("the usual pace", || time_for_a_block() < stretched / 2);
    weir.flush();
    bed.assert_holds(0..next);
}
