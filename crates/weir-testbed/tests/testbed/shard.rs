//! The shard's set-up, and the faults that it offers.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use weir_testbed::http::Request;
use weir_testbed::{Shard, Version, wait_until};

const ACCESS_DENIED: i32 = 497;

#[test]
fn a_shard_is_set_up_like_aiven_and_loses_commits_on_demand() {
    let shard = Shard::start(Duration::from_secs(10));
    shard.query("CREATE TABLE t (n UInt8) ENGINE = ReplicatedMergeTree ORDER BY n");
    assert!(shard.query("SELECT version()").starts_with(&Version::of_replicas().to_string()));
    shard.grant_weir("default.t");
    let as_weir = |sql: &str| {
        let request = Request::post("/").basic_auth("weir", Shard::WEIR_PASSWORD).body(sql);
        request.send(shard.http_front.port()).unwrap()
    };
    let name = |_| as_weir("SELECT replica_name FROM system.replicas").text();
    assert_eq!(BTreeSet::from_iter((0..3).map(name)).len(), 3);
    let keeper = as_weir("SELECT name FROM system.zookeeper WHERE path = '/'");
    assert_eq!(keeper.exception_code(), Some(ACCESS_DENIED));

    for (n, keeper_has_it) in [(1, false), (2, true)] {
        let trap = shard.trap_commit("default.t");
        let (writer, witness) = (&shard.replicas[0], &shard.replicas[1]);
        let before = writer.sessions_lost();
        thread::scope(|scope| {
            let insert = scope.spawn(|| writer.query(&format!("INSERT INTO t VALUES ({n})")));
            let commit = trap.wait();
            let times_committed = commit.times_committed_sql();
            if keeper_has_it {
                commit.cut_after_keeper_has_it();
            } else {
                writer.keeper_link.close();
                commit.cut_before_keeper_has_it();
            }
            assert_eq!(witness.query_u64(&times_committed), u64::from(keeper_has_it));
            wait_until("the writer to miss its reply", || writer.sessions_lost() > before);
            writer.keeper_link.reopen();
            insert.join().unwrap();
        });
    }
    // The server's own retries have finished both INSERTs.
    shard.sync("default.t");
    assert_eq!(shard.on_each("SELECT count(), sum(n) FROM t"), ["2\t3"; 3]);
}
