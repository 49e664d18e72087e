//! Several instances share one Redis, and get the same rows.

use std::sync::Barrier;
use std::thread;

use weir_testbed::Redis;
use weir_testbed::http::Request;

use crate::common::*;

with_and_without_a_key!(the_same_inserts_at_once_are_stored_once);

fn the_same_inserts_at_once_are_stored_once(key: &str) {
    const INSERTS: u64 = 40;
    let (bed, redis) = (Bed::new(), Redis::start());
    let weirs = [(); 3].map(|()| bed.weir(&[&redis.weir_config(), BRISK, key]));
    let together = Barrier::new(weirs.len());
    for round in 0..INSERTS {
        thread::scope(|scope| {
            for weir in &weirs {
                let together = &together;
                scope.spawn(move || {
                    together.wait();
                    insert(weir, round * 10..(round + 1) * 10);
                    if round % 4 == 3 {
                        weir.flush();
                    }
                });
            }
        });
    }
    bed.assert_holds(0..INSERTS * 10);
    let dropped: u64 = weirs.iter().map(|weir| rows_counted(weir, "duplicate")).sum();
    assert_eq!(dropped, 2 * INSERTS * 10);
}

/// It has decided that the rows are new, and they reach the server only after the other's.
#[test]
fn an_instance_that_is_frozen_in_its_attempt_neither_blocks_nor_repeats() {
    let (bed, redis) = (Bed::new(), Redis::start());
    let [frozen, other] = [(); 2].map(|()| bed.weir(&[&redis.weir_config(), BRISK, KEYED]));
    let trap = bed.link.trap(&[MARK]);
    insert(&frozen, 0..10);
    let rows = trap.wait();
    frozen.freeze();
    insert(&other, 5..15);
    let flushed = other.admin(&Request::post("/flush").params(&[("local", "1")]));
    assert_eq!(flushed.status, 200, "{}", flushed.text());
    assert!(other.log().contains("another INSERT of weir's still runs"));
    bed.assert_holds(5..15);

    rows.forward();
    frozen.thaw();
    frozen.flush();
    bed.assert_holds(0..15);
}
