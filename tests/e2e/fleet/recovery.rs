//! The moment after an outage of Redis, before each instance has sent its next heartbeat.

use std::thread;

use weir_testbed::{Redis, Weir, wait_until};

use super::{Site, await_status, post};
use crate::common::HOLD_BATCHES;

/// Redis returns empty while one instance holds three rows, and `act` goes to another at once. The
/// holder is the later of the two to notice.
fn right_after_a_restart(name: &str, is_noticed: bool, act: impl Fn(&Site, &Weir) + Sync) {
    let redis = Redis::start();
    let site = Site::new(name, &redis);
    let [holder, asked] = [(); 2].map(|()| site.weir(HOLD_BATCHES));
    site.insert(&holder, "plain", 0..3, "a");
    await_status(&asked, r#""pending":3"#);
    if is_noticed {
        redis.kill();
        let is_refused = || post(&asked, "/flush?table=none.none").status == 503;
        wait_until("a command to fail", is_refused);
    }
    holder.freeze();
    redis.restart();
    thread::scope(|scope| {
        let acting = scope.spawn(|| act(&site, &asked));
        let has_asked = || !redis.run("KEYS weir:{fleet}:inbox:*").is_empty();
        wait_until("a request to the holder", || has_asked() || acting.is_finished());
        holder.thaw();
    });
}

fn flush_delivers(site: &Site, weir: &Weir) {
    weir.flush();
    assert_eq!(site.counts("plain"), [3, 3]);
}

#[test]
fn a_flush_reaches_the_other_instances() {
    right_after_a_restart("back_flush", true, flush_delivers);
}

#[test]
fn a_flush_reaches_them_also_if_no_heartbeat_has_failed() {
    right_after_a_restart("back_unnoticed", false, flush_delivers);
}

#[test]
fn a_read_sees_their_rows() {
    right_after_a_restart("back_read", true, |site, weir| {
        assert_eq!(site.through(weir, "SELECT count() FROM DB.plain").unwrap(), "3");
    });
}

#[test]
fn ddl_waits_for_their_rows() {
    right_after_a_restart("back_ddl", true, |site, weir| {
        site.through(weir, "RENAME TABLE DB.plain TO DB.old").unwrap();
        assert_eq!(site.counts("old"), [3, 3]);
    });
}

#[test]
fn an_insert_is_announced_before_its_reply() {
    let redis = Redis::start();
    let site = Site::new("back_insert", &redis);
    let [holder, _other] = [(); 2].map(|()| site.weir(HOLD_BATCHES));
    site.insert(&holder, "plain", 0..1, "a");
    holder.flush();
    redis.kill();
    wait_until("a command to fail", || post(&holder, "/flush").status == 503);
    redis.restart();
    site.insert(&holder, "plain", 1..3, "a");
    holder.kill();
    let reports = redis.run("HVALS weir:{fleet}:reports");
    assert!(reports.contains(r#""pending":2"#), "{reports}");
}
