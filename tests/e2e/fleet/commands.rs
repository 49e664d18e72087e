//! An operator's commands act on all instances from any one.

use weir_testbed::{Redis, Weir, wait_until};

use super::{Site, await_status, post, status};
use crate::commands::browser::Browser;
use crate::commands::{beside, items};
use crate::common::{HOLD_BATCHES, WEIR};

#[test]
fn pause_resume_and_flush_reach_every_instance_unless_they_are_local() {
    let redis = Redis::start();
    let site = Site::new("control", &redis);
    let [a, b] = [(); 2].map(|()| site.weir(HOLD_BATCHES));
    site.insert(&a, "plain", 0..1, "a");
    site.insert(&b, "plain", 1..3, "a");
    beside(&a, &["flush", "--local"]).exits(0);
    assert_eq!(site.counts("plain"), [1, 1]);
    beside(&a, &["flush"]).exits(0);
    assert_eq!(site.counts("plain"), [3, 3]);

    beside(&a, &["pause"]).exits(0);
    beside(&b, &["resume", &format!("{}.keyed", site.database)]).exits(0);
    let late = site.weir(HOLD_BATCHES);
    for (weir, id) in [(&a, 3), (&b, 4), (&late, 5)] {
        site.insert(weir, "plain", id..id + 1, "a");
        site.insert(weir, "keyed", id..id + 1, "a");
    }
    let refused = post(&a, "/flush");
    assert_eq!(
        (refused.status, refused.text().matches("plain: delivery is paused").count()),
        (503, 3)
    );
    assert_eq!([site.counts("plain"), site.counts("keyed")], [[3, 3]; 2]);
    beside(&b, &["resume", "--local"]).exits(0);
    assert_eq!(post(&a, "/flush").status, 503);
    assert_eq!(site.counts("plain"), [4, 4]);

    // An instance that was away hears of the resume when it returns.
    assert!(late.terminate().success());
    beside(&b, &["resume"]).exits(0);
    late.restart();
    a.flush();
    assert_eq!(site.counts("plain"), [6, 6]);
}

#[test]
fn dead_letters_are_listed_read_replayed_and_dropped_from_any_instance() {
    let redis = Redis::start();
    let site = Site::new("letters", &redis);
    let [a, b] = [(); 2].map(|()| site.weir(HOLD_BATCHES));
    site.insert(&a, "keyed", 1..2, "bad");
    site.insert(&b, "keyed", 2..3, "bad");
    site.insert(&b, "plain", 3..4, "bad");
    a.flush();
    let lines = |words: &[&str]| {
        beside(&a, &[&["dead-letters"], words].concat()).exits(0).out.lines().count()
    };
    assert_eq!([lines(&["list"]), lines(&["list", "--local"])], [3, 1]);
    beside(&a, &["dead-letters", "show", "--all"])
        .exits(0)
        .says(r#""row":{"id":"3","note":"bad"}"#);
    let plain = format!("{}.plain", site.database);
    assert_eq!(lines(&["drop", "--all", "--table", &plain, "--yes"]), 1);
    site.sql("ALTER TABLE DB.keyed DROP CONSTRAINT c");
    beside(&a, &["dead-letters", "replay", "--all"]).exits(0).says("2 rows went through");
    assert_eq!((lines(&["list"]), site.counts("keyed")), (0, [2, 2]));
}

#[test]
fn a_silent_instance_is_shown_with_what_it_held_until_it_is_forgotten() {
    let redis = Redis::start();
    let site = Site::new("silent", &redis);
    let [a, b] = [(); 2].map(|()| site.weir(HOLD_BATCHES));
    site.insert(&b, "plain", 0..7, "a");
    await_status(&a, r#""pending":7"#);
    beside(&a, &["status"]).exits(0).says("7 received").says("taking rows");
    let id = status(&b)["instances"][0]["id"].as_str().unwrap().to_owned();
    beside(&a, &["forget", &id]).exits(1).says("No silent instance");
    b.destroy();

    let mut browser = Browser::open(&format!("http://127.0.0.1:{}/", a.admin_port()));
    browser.await_text(".chip.error", "silent for");
    browser.await_text(".trouble", "Rows: 7.");
    browser.await_text("td", &format!("{}.plain", site.database));
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
    beside(&a, &["status"]).exits(3).says("SILENT").says("7 pending");
    assert_eq!(
        items(&beside(&a, &["status", "--local", "--json"]).exits(0).json()["instances"]).len(),
        1
    );
    beside(&a, &["flush"]).exits(1).says(&format!("weir forget {id}"));
    let refused = site.through(&a, "TRUNCATE TABLE DB.plain").unwrap_err();
    assert!(refused.message.contains("is silent"), "{refused}");
    site.through(&a, "TRUNCATE TABLE DB.keyed").unwrap();

    beside(&a, &["forget", &id]).exits(0);
    beside(&a, &["flush"]).exits(0);
    beside(&a, &["status"]).exits(0);
}

#[test]
fn rows_that_came_just_before_an_instance_died_fail_a_flush() {
    let redis = Redis::start();
    let site = Site::new("sudden", &redis);
    let [a, killed, stopped] = [(); 3].map(|()| site.weir(HOLD_BATCHES));
    site.insert(&stopped, "keyed", 0..3, "a");
    assert!(stopped.terminate().success());
    site.insert(&killed, "plain", 0..1, "a");
    killed.flush();
    // The flush has just sent a heartbeat, so the next is a second away.
    site.insert(&killed, "plain", 1..7, "a");
    killed.kill();

    beside(&a, &["flush"]).exits(1).says(&format!("may hold rows of {}.plain", site.database));
    beside(&a, &["status"]).exits(3).says("6 pending");
    site.through(&a, "TRUNCATE TABLE DB.keyed").unwrap();
    killed.restart();
    a.flush();
    assert_eq!(site.counts("plain"), [7, 7]);
}

#[test]
fn instances_that_disagree_on_a_key_deliver_nothing_to_that_table() {
    let redis = Redis::start();
    let site = Site::new("disagree", &redis);
    let a = site.weir("");
    let other = site.config(site.server.native_port(), "").replace("['id']", "['id', 'note']");
    let b = Weir::start(WEIR, &other);
    await_status(&a, "disagree on the key");
    for weir in [&a, &b] {
        site.insert(weir, "keyed", 0..3, "a");
        beside(weir, &["status", "--local"]).exits(3).says(r#"key = ["id", "note"]"#);
    }
    site.insert(&b, "plain", 0..3, "a");
    site.await_rows("plain", 3);
    wait_until("both to try", || [&a, &b].iter().all(|weir| weir.log().contains("rows are held")));
    assert_eq!(site.counts("keyed"), [0, 0]);
    b.edit_config("['id', 'note']", "['id']");
    assert!(b.reload());
    a.flush();
    assert_eq!(site.counts("keyed"), [3, 3]);
}
