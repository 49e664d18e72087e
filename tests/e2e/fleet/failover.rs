//! Redis fails over under load, and then an instance is destroyed.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use weir_testbed::redis::{Cluster, Sentinels};
use weir_testbed::{Redis, SinkError, wait_until};

use super::{IN_REDIS, Site};
use crate::commands::beside;

const ROWS: u64 = 5;

/// Each INSERT is sent again until it is acknowledged, under its token, as the sink does.
fn rows_survive(site: &Site, fail_over: impl FnOnce()) {
    site.sql("ALTER TABLE DB.plain MODIFY SETTING non_replicated_deduplication_window = 10000");
    let (lost, heir) = (site.weir(IN_REDIS), site.weir(IN_REDIS));
    let checked =
        beside(&lost, &["check"]).says("rows survive the loss of weir's machine together");
    checked.says("weir waits for 1 of its 1 replicas").says("do not survive");
    let (acknowledged, is_done) = ([const { AtomicU64::new(0) }; 2], AtomicBool::new(false));
    let await_more = || {
        let before = acknowledged.each_ref().map(|count| count.load(Ordering::Relaxed));
        wait_until("further INSERTs", || {
            (0..2).all(|at| acknowledged[at].load(Ordering::Relaxed) > before[at] + 50)
        });
    };
    thread::scope(|scope| {
        for (table, count) in ["keyed", "plain"].into_iter().zip(&acknowledged) {
            let (lost, is_done) = (&lost, &is_done);
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    let number = count.load(Ordering::Relaxed);
                    let request = site.request(table, number * ROWS..(number + 1) * ROWS, "a");
                    let request = request.param("insert_deduplication_token", &number.to_string());
                    while let Err(error) = lost.send(&request).into_result() {
                        assert!(SinkError::Refused(error).is_retriable());
                    }
                    count.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        await_more();
        fail_over();
        await_more();
        is_done.store(true, Ordering::Relaxed);
    });
    lost.destroy();
    heir.flush();
    for (table, count) in ["keyed", "plain"].into_iter().zip(acknowledged) {
        assert_eq!(site.counts(table), [count.into_inner() * ROWS; 2], "{table}");
    }
}

#[test]
fn through_a_sentinel_failover_of_redis() {
    let master = Redis::start();
    let replica = Redis::builder().line(&format!("replicaof 127.0.0.1 {}", master.port())).start();
    replica.await_copy_of(&master);
    let sentinels = Sentinels::start(Redis::builder(), 3, &master);
    sentinels.await_acquaintance();
    rows_survive(&Site::with("sentinel", sentinels.weir_config()), || {
        master.kill();
        sentinels.lose_patience();
    });
    assert_eq!(replica.info("role"), "master");
}

#[test]
fn through_a_cluster_failover_of_valkey() {
    let cluster = Cluster::start(&Redis::builder().valkey(), "{fleet}");
    rows_survive(&Site::new("cluster", &cluster.others[0]), || {
        cluster.holder.kill();
        cluster.await_failover();
    });
}

#[test]
fn no_insert_is_acknowledged_before_the_replica_has_it() {
    let master = Redis::start();
    let replica = Redis::builder().line(&format!("replicaof 127.0.0.1 {}", master.port())).start();
    replica.await_copy_of(&master);
    let site = Site::new("replica", &master);
    let weir = site.weir(IN_REDIS);
    site.insert(&weir, "plain", 0..5, "a");
    replica.freeze();
    thread::scope(|scope| {
        let inserting = scope.spawn(|| site.insert(&weir, "plain", 5..10, "a"));
        super::await_status(&weir, "0 replicas of Redis");
        assert!(!inserting.is_finished());
        replica.thaw();
    });
    weir.flush();
    assert_eq!(site.counts("plain"), [10, 10]);
}
