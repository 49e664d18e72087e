//! Versions and retries, across restarts and instances.

use weir_testbed::{Redis, Weir, wait_until};

use super::{DELETED, PROFILES, REPLACE, Rig, VERSION, json, section, with_token};
use crate::commands::execute;
use crate::common::WEIR;

#[test]
fn a_stale_row_brings_no_key_back_after_a_restart_or_on_another_instance() {
    let rig = Rig::of_profiles(&[REPLACE, DELETED, VERSION]);
    rig.deliver(&[&json(
        r#"{"id":1,"rev":2,"name":"b"} {"id":1,"rev":1,"name":"a"} {"id":2,"rev":5}"#,
    )]);
    rig.deliver(&[&json(
        r#"{"id":1,"rev":1,"gone":1} {"id":2,"rev":7,"gone":1} {"id":3,"rev":4,"gone":1}"#,
    )]);
    assert_eq!(rig.rows(), r"1 b \N");
    rig.weir.kill();

    // Its filter is loaded from the server, where only the change log knows these keys.
    let other = Weir::start(WEIR, &rig.toml);
    wait_until("the filter to be warm", || {
        execute(&other, &json(r#"{"id":1,"rev":1}"#));
        other.flush();
        other.metric("weir_slices_warmed_total", &[]) >= 64
    });
    let stale = json(r#"{"id":2,"rev":6} {"id":3,"rev":3}"#);
    execute(&other, &stale);
    other.flush();
    other.kill();
    rig.weir.restart();
    rig.deliver(&[&stale]);
    assert_eq!((&*rig.rows(), rig.counted("stale")), (r"1 b \N", 2));
    rig.deliver(&[&json(r#"{"id":2,"rev":8} {"id":3,"rev":4}"#)]);
    assert_eq!((&*rig.rows(), rig.counted("dead_lettered")), (r"1 b \N; 2 new \N", 1));
    let days =
        "SELECT DISTINCT round((expires - now()) / 86400) FROM _weir_changes_t WHERE key != ''";
    assert_eq!(rig.query(days), "7");
}

#[test]
fn a_retry_under_its_token_undoes_nothing_until_the_table_is_emptied() {
    let redis = Redis::start();
    let rig =
        Rig::new(&[("t", PROFILES)], &(redis.weir_config() + &section("t", &[REPLACE, DELETED])));
    let (other, old) = (Weir::start(WEIR, &rig.toml), json(r#"{"id":1,"name":"old"} {"id":2}"#));
    let send = |weir: &Weir, token: &str, sql: &str| {
        drop(weir.send(&with_token(token, sql)).into_result().unwrap())
    };
    send(&rig.weir, "first", &old);
    send(&rig.weir, "second", &json(r#"{"id":1,"name":"later"} {"id":2,"gone":1}"#));
    for (weir, restarts) in
        [(&rig.weir, false), (&rig.weir, false), (&rig.weir, true), (&other, false)]
    {
        if restarts {
            weir.restart();
        }
        send(weir, "first", &old);
        weir.flush();
        assert_eq!(rig.rows(), r"1 later \N");
    }
    // Other rows under a token that was used, and the same rows under none, are changes.
    send(&other, "first", &json(r#"{"id":1,"name":"third"}"#));
    other.flush();
    assert_eq!(rig.rows(), r"1 third \N");
    rig.deliver(&[&old]);
    assert_eq!(rig.rows(), r"1 old \N; 2 new \N");
    rig.query("TRUNCATE TABLE t");
    send(&other, "first", &old);
    other.flush();
    assert_eq!(rig.query("SELECT name FROM t WHERE id = 1"), "old");
}
