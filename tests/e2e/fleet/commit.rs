//! `ack = "commit"` commits in groups.

use std::thread;

use weir_testbed::Redis;

use super::Site;

#[test]
fn senders_share_parts_and_each_reply_comes_after_its_rows() {
    let redis = Redis::start();
    let site = Site::new("commit", &redis);
    let weir = site.weir("[batch]\nack = 'commit'\nmax_delay = '10m'\n");
    for table in ["keyed", "plain"] {
        thread::scope(|scope| {
            for sender in 0..8 {
                let (site, weir) = (&site, &weir);
                scope.spawn(move || {
                    (0..10).for_each(|at| {
                        site.insert(weir, table, sender * 10 + at..sender * 10 + at + 1, "a")
                    });
                    let own =
                        format!("SELECT count() FROM DB.{table} WHERE intDiv(id, 10) = {sender}");
                    assert_eq!(site.sql(&own), "10");
                });
            }
        });
        let name = format!("{}.{table}", site.database);
        let parts: u64 = site.sql(&format!(
            "SELECT max(max_block_number) FROM system.parts WHERE database || '.' || table = '{name}'"
        )).parse().unwrap();
        assert!(parts <= 40, "80 INSERTs made {parts} parts");
    }
}
