//! Statements through one instance, and the rows that another holds.

use weir_testbed::Redis;
use weir_testbed::http::Request;

use super::{IN_REDIS, Site};
use crate::common::HOLD_BATCHES;

#[test]
fn a_read_sees_its_users_rows_on_any_instance_also_through_a_view() {
    let redis = Redis::start();
    let site = Site::new("reads", &redis);
    site.sql("CREATE VIEW DB.v AS SELECT count() AS n FROM DB.plain");
    let [a, b] = [(); 2].map(|()| site.weir(HOLD_BATCHES));
    for round in 1..=3 {
        site.insert(&a, "plain", round..round + 1, "a");
        assert_eq!(site.through(&b, "SELECT n FROM DB.v").unwrap(), round.to_string());
    }
    site.insert(&a, "plain", 0..1, "a");
    site.through(&b, "SELECT count() FROM DB.keyed").unwrap();
    let stranger = Request::post("/").basic_auth("nobody", "").body("SELECT * FROM plain");
    assert_ne!(b.send(&stranger.param("database", &site.database)).status, 200);
    assert_eq!(site.counts("plain"), [3, 3], "neither was to wait for the row");
}

#[test]
fn ddl_waits_for_the_rows_of_the_others_and_they_hear_of_it() {
    let redis = Redis::start();
    let site = Site::new("ddl", &redis);
    site.sql("ALTER TABLE DB.plain MODIFY SETTING non_replicated_deduplication_window = 100");
    let [a, b] = [(); 2].map(|()| site.weir(IN_REDIS));
    site.insert(&a, "plain", 0..5, "a");
    site.through(&b, "TRUNCATE TABLE DB.plain").unwrap();
    b.flush();
    assert_eq!(site.counts("plain"), [0, 0]);
    // After a TRUNCATE, the same INSERT is no repeat.
    site.insert(&a, "plain", 0..5, "a");
    site.through(&b, "RENAME TABLE DB.plain TO DB.old").unwrap();
    assert_eq!(site.counts("old"), [5, 5]);

    site.insert(&a, "keyed", 0..5, "a");
    a.destroy();
    site.through(&b, "RENAME TABLE DB.keyed TO DB.older").unwrap();
    assert_eq!(site.counts("older"), [5, 5]);
}
