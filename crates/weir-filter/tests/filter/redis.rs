//! What only a real Redis can do to the filter, and what the filter stores there.

use std::time::Duration;

use weir_filter::{Claim, Filter};
use weir_testbed::{Port, Redis};

use crate::support::*;

const META: &str = "weir:{t:default.events}:meta";
const SLICE: &str = "weir:{t:default.events}:slice:0";

/// A filter whose slice 0 is warm and holds the fingerprint 1.
async fn warmed() -> (Bed, Filter) {
    let bed = Bed::redis();
    let filter = bed.filter().await;
    warm(&filter, 0, &[]).await;
    assert_eq!(claim(&filter, 0, &[1]).await, "warm n");
    (bed, filter)
}

#[tokio::test]
async fn a_restart_from_an_old_snapshot_is_cold() {
    let (bed, filter) = warmed().await;
    let other = bed.filter().await;
    warm(&other, 0, &[1]).await;
    bed.server().command(&["SAVE"]);
    assert_eq!(claim(&filter, 0, &[2]).await, "warm n");
    bed.server().restart();
    assert_eq!(bed.server().command(&["STRLEN", SLICE]), "32");
    assert_eq!(claim(&other, 0, &[2]).await, "cold s");
}

#[tokio::test]
async fn a_replica_refuses_and_a_promotion_is_cold() {
    let (bed, filter) = warmed().await;
    let master = Port::reserve();
    bed.server().command(&["REPLICAOF", "127.0.0.1", &master.number().to_string()]);
    // This claim would write nothing, so Redis itself would not refuse it.
    let error = try_claim(&filter, 5, &[2]).await.unwrap_err();
    assert!(error.to_string().contains("replica"), "{error}");
    bed.server().command(&["REPLICAOF", "NO", "ONE"]);
    assert_eq!(claim(&filter, 0, &[2]).await, "cold s");
}

#[tokio::test]
async fn losing_the_meta_key_or_a_slice_is_cold() {
    for key in [META, SLICE] {
        let (bed, filter) = warmed().await;
        let old = ticket(&filter, 1).await.unwrap();
        assert_eq!(bed.server().command(&["DEL", key]), "1");
        assert_eq!(claim(&filter, 0, &[2]).await, "cold s");
        assert_eq!(filter.finish_warming(old, &[]).await.unwrap(), key == SLICE);
    }
}

#[tokio::test]
async fn a_slice_that_shrank_makes_everything_cold() {
    let (bed, filter) = warmed().await;
    warm(&filter, 1, &[]).await;
    let shrink = "redis.call('SET', KEYS[1], redis.call('GETRANGE', KEYS[1], 0, 23))";
    bed.server().command(&["EVAL", shrink, "1", SLICE]);
    try_claim(&filter, 0, &[2]).await.unwrap_err();
    assert_eq!(claim(&filter, 1, &[2]).await, "cold s");
}

#[tokio::test]
async fn eviction_never_makes_a_stored_key_new() {
    let (bed, filter) = warmed().await;
    let limit = bed.server().info("used_memory").parse::<u64>().unwrap() + (1 << 20);
    bed.server().command(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    bed.server().command(&["CONFIG", "SET", "maxmemory", &limit.to_string()]);
    let stored = numbers(0..4000);
    for slice in 1..80 {
        let ticket = ticket(&filter, slice).await.unwrap();
        filter.finish_warming(ticket, &stored[..2000]).await.unwrap();
        claim(&filter, slice, &stored[2000..]).await;
    }
    assert_ne!(bed.server().info("evicted_keys"), "0");
    for slice in 1..80 {
        assert!(!claim(&filter, slice, &stored).await.contains('n'));
    }
}

#[tokio::test]
async fn full_memory_fails_a_claim_but_not_an_invalidation() {
    let (bed, filter) = warmed().await;
    let limit = |bytes| bed.server().command(&["CONFIG", "SET", "maxmemory", bytes]);
    limit("1");
    let error = try_claim(&filter, 0, &[2]).await.unwrap_err();
    assert!(error.to_string().contains("OOM"), "{error}");
    limit("0");
    assert_eq!(claim(&filter, 0, &[1, 2]).await, "warm sn");
    limit("1");
    filter.invalidate(Duration::ZERO).await.unwrap();
    limit("0");
    assert_eq!(claim(&filter, 0, &[3]).await, "cold s");
}

#[tokio::test]
async fn a_claim_whose_reply_is_lost_leaves_suspects() {
    let (bed, filter) = warmed().await;
    bed.server().freeze();
    let dropped = tokio::time::timeout(Duration::from_millis(200), claim(&filter, 0, &[2])).await;
    let timed_out = try_claim(&filter, 0, &[3]).await;
    bed.server().thaw();
    assert!(dropped.is_err() && timed_out.unwrap_err().to_string().contains("no reply"));
    weir_testbed::wait_until("both claims are applied", || {
        bed.server().command(&["STRLEN", SLICE]) == "48"
    });
    assert_eq!(claim(&filter, 0, &[1, 2, 3, 4]).await, "warm sssn");
}

#[tokio::test]
async fn it_connects_late_and_reconnects() {
    let bed = Bed::redis();
    bed.server().kill();
    let filter = bed.store.filter(TABLE, AMPLE);
    try_claim(&filter, 0, &[1]).await.unwrap_err();
    bed.server().restart();
    warm(&filter, 0, &[]).await;
    bed.server().command(&["CLIENT", "KILL", "TYPE", "normal"]);
    bed.server().command(&["SCRIPT", "FLUSH"]);
    assert_eq!(claim(&filter, 0, &[1]).await, "warm n");
}

#[tokio::test]
async fn repeats_do_not_grow_a_slice() {
    let (bed, filter) = warmed().await;
    let ticket = ticket(&filter, 1).await.unwrap();
    for _ in 0..3 {
        claim(&filter, 1, &[1, 2, 2]).await;
    }
    filter.finish_warming(ticket, &[1, 2, 3]).await.unwrap();
    assert_eq!(bed.server().command(&["STRLEN", "weir:{t:default.events}:slice:1"]), "48");
}

#[tokio::test]
async fn a_claim_renews_a_shard_but_not_a_slice_of_time() {
    let (bed, filter) = warmed().await;
    filter.begin_warming(DEFINITION, &[(1, Duration::MAX)]).await.unwrap();
    for (slice, renewed) in [(0, false), (1, true)] {
        let key = format!("weir:{{t:default.events}}:slice:{slice}");
        bed.server().command(&["EXPIRE", &key, "100"]);
        claim(&filter, slice, &[2]).await;
        let ttl: u64 = bed.server().command(&["TTL", &key]).parse().unwrap();
        assert_eq!(ttl > 100, renewed);
    }
}

#[tokio::test]
async fn an_unknown_version_is_refused() {
    let (bed, filter) = warmed().await;
    bed.server().command(&["HSET", META, "version", "2"]);
    assert!(try_claim(&filter, 0, &[2]).await.unwrap_err().to_string().contains("version"));
}

fn load_fixture(server: &Redis) {
    let identity = format!("{}:{}", server.info("run_id"), server.info("master_replid"));
    let store = r"
        local value = ARGV[2]:gsub('\\x(%x%x)', function(hex) return string.char(tonumber(hex, 16)) end)
        if ARGV[1] == '-' then return redis.call('SET', KEYS[1], value) end
        return redis.call('HSET', KEYS[1], ARGV[1], value)";
    let fixture =
        include_str!("../../../../proto/fixtures/redis-v1/keys.txt").replace("SERVER", &identity);
    for line in fixture.lines().filter(|line| !line.starts_with('#')) {
        server
            .command(&["EVAL", store, "1"].into_iter().chain(line.split(' ')).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn the_version_1_fixture_is_understood() {
    let bed = Bed::redis();
    let filter = bed.filter().await;
    load_fixture(bed.server());
    assert_eq!(claim(&filter, -5, &[1, 0x0807_0605_0403_0201, 2]).await, "warm ssn");
    assert_eq!(claim(&filter, 1, &[1]).await, "cold s");
    assert_eq!(claim(&filter, 2, &[1]).await, "warm s");
    assert_eq!(claim(&filter, 3, &[1]).await, "cold s");
    let entry = (std::array::from_fn(|at| at as u8 + 1), Vec::new());
    assert_eq!(bed.store.remember(TABLE, &[entry], HOUR).await.unwrap(), [b"remembered"]);
    assert!(!filter.take_lease(HOUR).await.unwrap());
    assert_eq!(bed.store.claim_purpose("discard").await.unwrap(), "real");
}

/// Minutes at 10,000 rows a second, claimed once a second.
#[tokio::test]
async fn a_key_takes_at_most_ten_bytes() {
    const MINUTES: i64 = 3;
    let (bed, filter) = warmed().await;
    let used = || bed.server().info("used_memory").parse::<f64>().unwrap();
    let (before, mut rng) = (used(), fastrand::Rng::with_seed(1));
    let per_key = || (used() - before) / (MINUTES as f64 * 600_000.0);
    for slice in 1..=MINUTES {
        warm(&filter, slice, &[]).await;
        for _second in 0..60 {
            let fingerprints: Vec<u64> = (0..10_000).map(|_| rng.u64(..)).collect();
            let answers =
                filter.claim(DEFINITION, &[Claim { slice, fingerprints: &fingerprints }]).await;
            assert!(answers.unwrap()[0].new.iter().all(|new| *new));
        }
    }
    println!("{:.2} bytes a key while in use", per_key());
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(600)).await;
    tokio::time::resume();
    for _ in 0..=MINUTES {
        filter.claim(DEFINITION, &[]).await.unwrap();
    }
    assert_eq!(claim(&filter, 0, &[1, 2]).await, "warm sn");
    for slice in 0..=MINUTES {
        let ttl =
            bed.server().command(&["TTL", &format!("weir:{{t:default.events}}:slice:{slice}")]);
        assert!(ttl.parse::<i64>().unwrap() > 0, "compaction keeps the expiry");
    }
    // A connection has buffers, which are no cost of the keys.
    drop(filter);
    bed.server().command(&["CLIENT", "KILL", "TYPE", "normal"]);
    let bytes_per_key = per_key();
    println!("{bytes_per_key:.2} bytes a key, Redis {}", bed.server().info("redis_version"));
    assert!((8.0..=10.0).contains(&bytes_per_key));
}
