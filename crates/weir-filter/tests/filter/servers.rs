//! What a server must allow, and what a probe says of it.

use std::time::Duration;

use weir_filter::Store;
use weir_redis::{Login, RedisOptions, Sentinel, Topology};
use weir_testbed::Redis;
use weir_testbed::redis::{Cluster, LEAST_ACL, Sentinels};

use crate::support::*;

fn as_weir(server: &Redis, password: &str) -> Store {
    Store::redis(&format!("redis://weir:{password}@127.0.0.1:{}", server.port()), "weir").unwrap()
}

#[tokio::test]
async fn the_least_acl_suffices_and_a_probe_misses_any_part_of_it() {
    assert!(include_str!("../../../../docs/dedup.md").contains(LEAST_ACL));
    for server in [Redis::start(), Redis::builder().valkey().start()] {
        let allow = |rules: &str| server.run(&format!("ACL SETUSER weir reset on >s3cret {rules}"));
        // The rules from there on are the fleet's.
        for rule in LEAST_ACL.split(' ').take_while(|rule| *rule != "+hget") {
            allow(&Vec::from_iter(LEAST_ACL.split(' ').filter(|other| *other != rule)).join(" "));
            server.run("SCRIPT FLUSH");
            let error = as_weir(&server, "s3cret").probe().await.expect_err(rule);
            assert!(error.to_string().contains("ACL lacks"), "{rule}: {error}");
        }
        allow(LEAST_ACL);
        server.run("ACL LOG RESET");
        let store = as_weir(&server, "s3cret");
        store.probe().await.unwrap();
        assert_eq!(server.run("DBSIZE"), "0");
        let filter = store.filter(TABLE, AMPLE);
        warm(&filter, 0, &[1]).await;
        filter.begin_warming(DEFINITION, &[(1, Duration::MAX)]).await.unwrap();
        assert_eq!(
            [claim(&filter, 0, &[1, 2]).await, claim(&filter, 1, &[1]).await],
            ["warm sn", "cold s"]
        );
        assert!(filter.take_lease(HOUR).await.unwrap());
        store.remember(TABLE, &[([0; 16], Vec::new())], HOUR).await.unwrap();
        assert_eq!(store.claim_purpose("real").await.unwrap(), "real");
        assert_eq!(server.run("TTL weir:{purpose}"), "-1");
        assert_eq!(server.run("ACL LOG"), "");
    }
}

#[tokio::test]
async fn no_error_shows_a_password() {
    let password = "s3cret".repeat(30);
    // A server that lacks the command quotes its arguments.
    for server in [Redis::start(), Redis::builder().line("rename-command AUTH \"\"").start()] {
        let error = as_weir(&server, &password).probe().await.unwrap_err();
        assert!(!format!("{error} {error:?}").contains("s3cret"), "{error}");
    }
}

#[tokio::test]
async fn a_probe_describes_each_topology() {
    assert_eq!(Store::memory(AMPLE).probe().await.unwrap(), None);
    let probe = async |options| Store::redis_with(&options).unwrap().probe().await;
    let at = |servers: &[Redis]| RedisOptions {
        urls: servers.iter().map(Redis::url).collect(),
        ..RedisOptions::default()
    };

    let single = [Redis::builder().valkey().line("maxmemory 1gb").start()];
    let found = probe(at(&single)).await.unwrap().unwrap();
    assert_eq!((&*found.product, found.version), ("Valkey", single[0].info("valkey_version")));
    assert_eq!((&*found.eviction_policy, found.max_bytes), ("noeviction", Some(1 << 30)));
    assert_eq!((found.topology, found.tls), (Topology::Single, false));

    let sentinels = Sentinels::start(Redis::builder(), 3, &single[0]);
    let named = |name: &str| RedisOptions {
        sentinel: Some(Sentinel { master_name: name.into(), login: Login::default() }),
        ..at(&sentinels.servers)
    };
    assert!(probe(named("other")).await.unwrap_err().to_string().contains("no such name"));
    sentinels.servers[0].kill();
    let through = probe(named(Sentinels::MASTER_NAME)).await.unwrap().unwrap();
    assert_eq!((through.topology, through.address), (Topology::Sentinel, found.address));
    sentinels.servers[1].kill();
    let error = probe(named(Sentinels::MASTER_NAME)).await.unwrap_err();
    assert!(error.to_string().contains("fewer than half"), "{error}");

    let cluster = Cluster::start(&Redis::builder(), "{probe}");
    let found = probe(at(&cluster.others)).await.unwrap().unwrap();
    assert_eq!((&*found.product, found.topology), ("Redis", Topology::Cluster));
    assert_eq!(found.address, format!("127.0.0.1:{}", cluster.holder.port()));
}
