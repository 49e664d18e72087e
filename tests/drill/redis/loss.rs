//! Servers that stay up, and lose keys, have no room for them or never get them.

use super::*;

#[test]
fn flushall_eviction_and_a_full_server() {
    let redis = Redis::start();
    let mut pair = Pair::start([&redis.weir_config(); 2]);
    let mut strike = |fault: &dyn Fn()| {
        pair.await_warm();
        pair.store_unchecked();
        fault();
        pair.resend();
        pair.assert_exact();
    };
    strike(&|| drop(redis.run("FLUSHALL")));
    // The second spares the keys that never expire, so that the slices alone go.
    for policy in ["allkeys-lru", "volatile-random"] {
        strike(&|| evict_some_slices(&redis, policy));
    }

    pair.await_warm();
    redis.run("CONFIG SET maxmemory-policy noeviction maxmemory 1");
    pair.resend();
    await_log(&pair.weirs[1], "Redis is full");
    redis.run("CONFIG SET maxmemory 0");
    pair.assert_exact();
}

/// Each instance has a master of its own, so neither filter nor turns are shared.
#[test]
fn verifying_all_rows_covers_a_split_brain() {
    let (bed, masters) = (Bed::new(), [(); 2].map(|()| Redis::start()));
    let weirs = (masters.each_ref())
        .map(|master| bed.weir(&[&master.weir_config(), BRISK, KEYED, "verify = \"all\"\n"]));
    for from in (0..50).step_by(10) {
        weirs.iter().for_each(|weir| insert(weir, from..from + 10));
        weirs.iter().for_each(flush_patiently);
    }
    bed.assert_holds(0..50);
}

/// Another application fills the server.
fn evict_some_slices(redis: &Redis, policy: &str) {
    let slices = || redis.run("KEYS *:slice:*").lines().count();
    let limit = redis.info("used_memory").parse::<u64>().unwrap() + (1 << 20);
    redis.run(&format!("CONFIG SET maxmemory-policy {policy} maxmemory {limit}"));
    let (before, filler) = (slices(), "x".repeat(16 << 10));
    let mut number = 0;
    while slices() > before * 3 / 4 {
        redis.run(&format!("SET other:{number} {filler} EX 600"));
        number += 1;
        assert!(number < 100_000, "nothing is evicted");
    }
    redis.run("CONFIG SET maxmemory 0");
}
