//! A Redis that is unfit, away or full, and a ClickHouse that is away at the start.

use std::thread;

use weir_testbed::http::Request;
use weir_testbed::redis::LEAST_ACL;
use weir_testbed::{Redis, SinkError, Weir, wait_until};

use super::{IN_REDIS, Site, await_status, copied_bytes, post};
use crate::commands::beside;

#[track_caller]
fn assert_is_retried(weir: &Weir, request: &Request, reason: &str) {
    let error = weir.send(request).into_result().unwrap_err();
    assert!(error.message.contains(reason), "{error}");
    assert!(SinkError::Refused(error).is_retriable());
}

#[test]
fn a_redis_that_may_evict_is_refused_and_any_other_is_described() {
    let acl = format!("user weir on >secret {LEAST_ACL}\nappendonly yes");
    let redis = Redis::builder().line(&acl).start();
    let site = Site::new("unfit", &redis);
    let weir = site.weir(&format!("user = 'weir'\npassword = 'secret'\n{IN_REDIS}"));
    site.insert(&weir, "plain", 0..5, "a");
    weir.flush();
    let restart = "rows survive the loss of weir's machine together with a restart of Redis";
    let master =
        "do not survive the loss of weir's machine together with the loss of Redis's master";
    assert!(weir.log().contains(restart) && weir.log().contains(master));
    let checked = beside(&weir, &["check", "--json"]).says(restart).says(master);
    checked.says("it does not tell whether appendfsync is always");

    redis.run("CONFIG SET maxmemory-policy allkeys-lru");
    await_status(&weir, "Redis may evict the journal");
    beside(&weir, &["check"]).exits(3).says("weir would not start");
    weir.kill();
    assert_eq!(weir.restart_and_fail().code(), Some(1));
    assert!(weir.log().lines().last().unwrap().contains("may evict"));
}

#[test]
fn while_redis_is_away_or_full_an_insert_gets_a_code_that_the_sink_retries() {
    let away = Redis::start();
    let small = Redis::builder().line("maxmemory 8mb\nmaxmemory-policy noeviction").start();
    thread::scope(|scope| {
        scope.spawn(|| {
            let site = Site::new("away", &away);
            let weir = site.weir(IN_REDIS);
            site.insert(&weir, "plain", 0..5, "a");
            away.kill();
            await_status(&weir, "No INSERT is acknowledged");
            assert_is_retried(&weir, &site.request("plain", 5..10, "a"), "Redis cannot take");
            away.restart();
            site.insert(&weir, "plain", 10..15, "a");
            weir.flush();
            assert_eq!(site.counts("plain"), [10, 10]);
        });
        let site = Site::new("full", &small);
        let (weir, note) = (site.weir(IN_REDIS), "x".repeat(1000));
        let plain = Request::post("/pause").param("table", &format!("{}.plain", site.database));
        assert_eq!(weir.admin(&plain).status, 200);
        let request = |number: u64| site.request("plain", number * 100..(number + 1) * 100, &note);
        // A quarter of 8 MiB holds twenty of these.
        (0..20).for_each(|number| drop(weir.send(&request(number)).into_result().unwrap()));
        assert_is_retried(&weir, &request(20), "bytes in Redis");
        assert!(copied_bytes(&small) <= 2 << 20);
        site.insert(&weir, "keyed", 0..5, "a");
        assert_eq!(site.through(&weir, "SELECT count() FROM DB.keyed").unwrap(), "5");
        assert_eq!(post(&weir, "/resume").status, 200);
        weir.send(&request(20)).into_result().unwrap();
        weir.flush();
        assert_eq!(site.counts("plain"), [2100, 2100]);
    });
}

#[test]
fn an_instance_is_ready_only_once_it_has_reached_clickhouse() {
    let redis = Redis::start();
    let (weir, relay) = Site::new("ready", &redis).weir_behind_relay("");
    let answers = |route| weir.admin(&Request::get(route)).status;
    relay.close();
    await_status(&weir, "replica_down");
    assert_eq!(answers("/ready"), 200);
    weir.restart();
    assert_eq!([answers("/health"), answers("/ready")], [200, 503]);
    relay.reopen();
    wait_until("weir to be ready", || answers("/ready") == 200);
}
