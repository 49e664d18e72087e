//! `ack = "redis"`: rows outlive the machine that acknowledged them.

use std::{fs, thread};

use weir_testbed::http::Request;
use weir_testbed::{Redis, Weir, wait_until};

use super::{IN_REDIS, MARK, Site, await_status, copied_bytes, post, status};
use crate::commands::beside;

fn flush_locally(weir: &Weir, site: &Site, table: &str) -> thread::JoinHandle<()> {
    let table = format!("{}.{table}", site.database);
    let (flush, port) =
        (Request::post("/flush").params(&[("table", &table), ("local", "1")]), weir.admin_port());
    thread::spawn(move || drop(flush.send(port)))
}

fn has_adoptions(weir: &Weir) -> bool {
    fs::read_dir(weir.data_dir().join("adopted")).is_ok_and(|mut all| all.next().is_some())
}

#[test]
fn an_heir_delivers_the_rows_of_a_destroyed_instance_and_keeps_its_letters_and_view_work() {
    let redis = Redis::start();
    let site = Site::new("destroyed", &redis);
    site.sql("CREATE TABLE DB.total (n UInt64) ENGINE SummingMergeTree ORDER BY tuple()");
    let view = "CREATE MATERIALIZED VIEW DB.v TO DB.total AS SELECT count() AS n FROM DB.keyed";
    site.sql(view);
    let ((lost, relay), heir) = (site.weir_behind_relay(IN_REDIS), site.weir(IN_REDIS));
    site.insert(&lost, "plain", 900..901, "bad");
    // The report refuses these rows, which leaves a gap.
    site.sql("ALTER TABLE DB.total ADD CONSTRAINT c CHECK n != 5");
    site.insert(&lost, "keyed", 0..5, "a");
    post(&lost, "/flush");
    assert_eq!((site.counts("keyed"), &*site.sql("SELECT sum(n) FROM DB.total")), ([5, 5], "0"));

    // This block is stored, and its owner never hears of that.
    site.insert(&lost, "plain", 0..10, MARK);
    let (trap, flushing) = (relay.trap(&[MARK]), flush_locally(&lost, &site, "plain"));
    let _reply = trap.wait().forward_and_hold_reply();
    site.await_rows("plain", 10);
    site.insert(&lost, "plain", 10..30, "b");
    site.insert(&lost, "keyed", 3..40, "a");
    lost.destroy();
    flushing.join().unwrap();
    site.sql("ALTER TABLE DB.total DROP CONSTRAINT c");
    site.insert(&heir, "keyed", 30..50, "a");

    heir.flush();
    assert_eq!([site.counts("plain"), site.counts("keyed")], [[30, 30], [50, 50]]);
    assert_eq!(site.sql("SELECT sum(n) FROM DB.total"), "50");
    wait_until("the adopted journals to go", || !has_adoptions(&heir));
    beside(&heir, &["dead-letters", "show", "--all", "--local"]).exits(0).says(r#""id":"900""#);

    // The letter is now the heir's, and outlives it too.
    heir.destroy();
    heir.restart();
    wait_until("the letter", || beside(&heir, &["dead-letters", "list"]).out.contains("plain"));
    beside(&heir, &["dead-letters", "drop", "--all", "--yes"]).exits(0);
    wait_until("Redis to hold little", || copied_bytes(&redis) < 200 && !has_adoptions(&heir));
    assert_eq!([site.counts("plain"), site.counts("keyed")], [[30, 30], [50, 50]]);
}

#[test]
fn an_instance_that_was_frozen_or_returns_with_its_disk_stores_nothing_twice() {
    let redis = Redis::builder().valkey().start();
    let site = Site::new("returns", &redis);
    let ((frozen, relay), killed) = (site.weir_behind_relay(IN_REDIS), site.weir(IN_REDIS));
    let heir = site.weir(IN_REDIS);
    for (weir, first) in [(&frozen, 0), (&killed, 10)] {
        site.insert(weir, "plain", first..first + 10, "a");
        site.insert(weir, "keyed", first..first + 10, "a");
    }
    // It freezes with its block sealed, just before the INSERT is opened.
    let insert = format!("INSERT INTO `{}`.`plain`", site.database);
    let (trap, flushing) = (relay.trap(&[&insert]), flush_locally(&frozen, &site, "plain"));
    let opening = trap.wait();
    frozen.freeze();
    killed.kill();
    heir.flush();
    assert_eq!([site.counts("plain"), site.counts("keyed")], [[20, 20]; 2]);

    opening.forward();
    frozen.thaw();
    killed.restart();
    flushing.join().unwrap();
    for (weir, first) in [(&frozen, 20), (&killed, 30)] {
        wait_until("both journals to be replaced", || {
            weir.log().matches("this disk's journal is given up").count() >= 2
        });
        wait_until("an acknowledgement", || {
            weir.send(&site.request("plain", first..first + 10, "b")).status == 200
        });
    }
    wait_until("a flush", || post(&heir, "/flush").status == 200);
    assert_eq!([site.counts("plain"), site.counts("keyed")], [[40, 40], [20, 20]]);
}

#[test]
fn a_pause_outlives_the_machine_and_a_stopped_instance_hands_its_rows_over() {
    let redis = Redis::start();
    let site = Site::new("handed", &redis);
    let first = site.weir(IN_REDIS);
    assert_eq!(post(&first, "/pause").status, 200);
    site.insert(&first, "plain", 0..10, "a");
    assert!(first.terminate().success());
    fs::remove_dir_all(first.data_dir()).unwrap();

    first.restart();
    await_status(&first, r#""adopted":true"#);
    assert_eq!(status(&first)["paused"], true);
    assert_eq!((post(&first, "/flush").status, site.counts("plain")), (503, [0, 0]));
    // An adopted journal outlasts a restart, also of a Redis that keeps nothing.
    first.kill();
    redis.restart();
    first.restart();
    assert_eq!(post(&first, "/resume").status, 200);
    site.await_rows("plain", 10);
}

#[test]
fn a_copy_that_redis_lost_is_made_again_and_goes_when_ack_changes() {
    let redis = Redis::start();
    let site = Site::new("recopied", &redis);
    let weir = site.weir(&IN_REDIS.replace("'redis'", "'journal'"));
    site.insert(&weir, "plain", 0..10, "a");
    assert_eq!(copied_bytes(&redis), 0);
    weir.edit_config("'journal'", "'redis'");
    assert!(weir.reload());
    site.insert(&weir, "plain", 10..20, "a");
    let bytes = copied_bytes(&redis);
    redis.restart();
    wait_until("the copy to be made again", || {
        copied_bytes(&redis) >= bytes / 2
            && !redis.run("HVALS weir:{fleet}:copies").contains("false")
    });
    weir.destroy();
    weir.restart();
    site.await_rows("plain", 20);

    site.insert(&weir, "plain", 20..30, "a");
    weir.kill();
    weir.edit_config(&redis.weir_config(), "\n#");
    weir.edit_config("#[batch]\nack = 'redis'", "[batch]\nack = 'journal'");
    assert!(!weir.restart_and_fail().success());
    assert!(weir.log().contains("Redis has a copy of this journal"));
    weir.edit_config("[batch]", &(redis.weir_config() + "[batch]"));
    weir.restart();
    weir.flush();
    wait_until("the copies to go", || redis.run("HLEN weir:{fleet}:copies") == "0");
    assert_eq!((site.counts("plain"), copied_bytes(&redis)), ([30, 30], 0));
}

#[test]
fn a_retry_at_another_instance_waits_for_the_adoption_of_its_original() {
    let redis = Redis::start();
    let site = Site::new("retried", &redis);
    site.sql("ALTER TABLE DB.plain MODIFY SETTING non_replicated_deduplication_window = 100");
    let ((lost, relay), heir) = (site.weir_behind_relay(IN_REDIS), site.weir(IN_REDIS));
    let request = site.request("plain", 0..10, MARK).param("insert_deduplication_token", "t");
    lost.send(&request).into_result().unwrap();
    let (trap, flushing) = (relay.trap(&[MARK]), flush_locally(&lost, &site, "plain"));
    let block = trap.wait();
    heir.send(&request).into_result().unwrap();
    let waiting = flush_locally(&heir, &site, "plain");
    // The lease then outlasts the usual patience of a repeat.
    await_status(&heir, "waits for another instance's original");
    thread::sleep(std::time::Duration::from_secs(6));
    lost.destroy();
    drop(block);
    heir.flush();
    [flushing, waiting].into_iter().for_each(|flush| flush.join().unwrap());
    assert_eq!(site.counts("plain"), [10, 10]);
}
