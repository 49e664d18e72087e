//! Clusters that change, and instances that go away.

use weir_testbed::{Redis, Relay, wait_until};

use super::{KEY_ON_FRONT, ROWS, Site, TWO, insert};

#[test]
fn a_shard_that_is_added_gets_new_keys_and_none_that_the_others_have() {
    let site = Site::with_table("grown", TWO, ROWS, "id");
    let weir = site.weir(KEY_ON_FRONT);
    site.execute(&weir, &insert("all", 0..30));
    weir.flush();
    site.execute(&weir, &insert("all", 30..36));
    // The others get new numbers.
    site.define(&[(1, &[2]), (1, &[0]), (1, &[1])]);
    wait_until("weir to notice", || weir.log().contains("the cluster has changed"));
    site.execute(&weir, &insert("all", 0..30));
    site.execute(&weir, &insert("all", 36..45));
    weir.flush();
    assert_eq!(site.counts(), "45:45");
    assert_eq!(
        site.on_each("SELECT id FROM DB.t WHERE id >= 30 ORDER BY id"),
        ["30 32 34 37 40 43", "31 33 35 38 41 44", "36 39 42"]
    );
}

#[test]
fn the_rows_for_a_shard_that_is_removed_go_to_another() {
    let site = Site::with_table("shrunk", &[(1, &[0]), (1, &[1]), (1, &[2])], ROWS, "id");
    let weir = site.weir(KEY_ON_FRONT);
    site.execute(&weir, &insert("all", 0..9));
    site.define(TWO);
    wait_until("weir to notice", || weir.log().contains("the cluster has changed"));
    weir.restart();
    weir.flush();
    assert_eq!((site.counts(), site.on(2, "SELECT count() FROM DB.t")), ("9:9".into(), "0".into()));
    let journals = || {
        weir.admin(&weir_testbed::http::Request::get("/metrics"))
            .text()
            .matches("weir_rows_pending{")
            .count()
    };
    wait_until("its journal to be closed", || journals() == 3);
}

#[test]
fn a_shard_that_is_down_holds_its_own_rows_alone() {
    let site = Site::with_table("mapped", TWO, ROWS, "id");
    let relay = Relay::to(&[site.servers[1].native_port()]);
    let (listed, mapped) = (site.servers[1].native_port(), relay.port());
    let weir = site
        .weir(&format!("address_map = {{ '127.0.0.1:{listed}' = 'tcp://127.0.0.1:{mapped}' }}\n"));
    site.execute(&weir, &insert("all", 0..4));
    assert_eq!(site.read(&weir, "SELECT count() FROM DB.all"), "4");
    relay.close();
    weir.edit_config("10m", "100ms");
    weir.restart();
    site.execute(&weir, &insert("all", 4..8));
    wait_until("the first shard's rows", || site.on(0, "SELECT count() FROM DB.t") == "4");
    assert_eq!(weir.metric("weir_rows_pending", &[("shard", "mapped/2")]), 2);
    relay.reopen();
    weir.flush();
    assert_eq!(site.counts(), "8:8");
}

#[test]
fn an_heir_delivers_each_journal_to_its_shard_under_the_key() {
    let (site, redis) = (Site::with_table("inherited", TWO, ROWS, "id"), Redis::start());
    site.on(0, &insert("t", [1]));
    let toml = format!("{}{KEY_ON_FRONT}ack = 'redis'\n", redis.weir_config());
    let first = site.weir(&toml);
    site.execute(&first, &insert("all", [0, 1, 2, 3, 3]));
    first.destroy();
    let _heir = site.weir(&toml);
    let ids = || site.on_each("SELECT id FROM DB.t ORDER BY id");
    wait_until("the rows", || site.on(0, "SELECT uniqExact(id) FROM DB.all") == "4");
    assert_eq!(ids(), ["0 1 2", "3", ""]);
}

#[test]
fn without_a_key_rows_pass_through_until_each_shard_has_been_reached() {
    let site = Site::with_table("unreached", TWO, ROWS, "id");
    let (listed, nowhere) = (site.servers[1].native_port(), weir_testbed::Port::reserve());
    let weir = site.weir(&format!(
        "address_map = {{ '127.0.0.1:{listed}' = 'tcp://127.0.0.1:{}' }}\n",
        nowhere.number()
    ));
    site.execute(&weir, &insert("all", 0..4));
    site.on(0, "SYSTEM FLUSH DISTRIBUTED DB.all");
    assert_eq!(
        (&*site.counts(), weir.metric("weir_unbatched_inserts_total", &[("reason", "account")])),
        ("4:4", 1)
    );
}
