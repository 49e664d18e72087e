//! One row for each key in the whole cluster.

use std::thread;

use weir_testbed::{Redis, manual};

use super::{KEY_ON_FRONT, KEY_ON_LOCAL, ROWS, Site, TWO, insert, outcome};

#[test]
fn a_key_on_either_name_covers_both_and_rows_from_before_weir() {
    for (name, key) in [("front", KEY_ON_FRONT), ("local", KEY_ON_LOCAL)] {
        let site = Site::with_table(name, TWO, ROWS, "rand()");
        site.add_view();
        site.on(0, &insert("t", 0..20));
        site.on(1, &insert("t", 20..40));
        let weir = site.weir(key);
        site.execute(&weir, &insert("all", 10..60));
        site.execute(&weir, &insert("all", 50..70));
        weir.flush();
        site.execute(&weir, &insert("t", 0..80));
        weir.flush();
        assert_eq!(site.counts(), "80:80", "{name}");
        assert_eq!(site.on(0, "SELECT sum(amount) FROM cluster(DB, DB.totals)"), "80");
        assert_eq!([outcome(&weir, "stored"), outcome(&weir, "duplicate")], [40, 110]);
    }
}

#[test]
fn a_key_that_two_instances_send_to_two_shards_is_stored_once() {
    let (site, redis) = (Site::with_table("raced", TWO, ROWS, "amount"), Redis::start());
    let toml = format!("{}{KEY_ON_FRONT}ignore = ['amount']\n", redis.weir_config());
    let weirs = [site.weir(&toml), site.weir(&toml)];
    thread::scope(|scope| {
        for (amount, weir) in weirs.iter().enumerate() {
            let site = &site;
            scope.spawn(move || {
                for round in 0..8 {
                    let rows = Vec::from_iter(
                        (0..10).map(|at| format!("({}, {})", round * 10 + at, amount + at)),
                    );
                    site.execute(weir, &format!("INSERT INTO DB.all VALUES {}", rows.join(", ")));
                    weir.flush();
                }
            });
        }
    });
    assert_eq!(site.counts(), "80:80");
}

#[test]
fn upserts_change_a_row_on_the_shard_that_has_it() {
    let definition =
        "(id UInt64, amount UInt32, note String, gone UInt8) ENGINE MergeTree ORDER BY id";
    let site = Site::with_table("upserted", TWO, definition, "id");
    site.add_view();
    // Neither lies where the sharding key would put it.
    site.on(0, "INSERT INTO DB.t VALUES (1, 10, 'a', 0), (3, 30, 'c', 0)");
    site.on(1, "INSERT INTO DB.t VALUES (2, 20, 'b', 0)");
    let weir = site.weir(&format!("{KEY_ON_FRONT}on_conflict = 'merge'\ndeleted = 'gone'\n"));
    site.execute(
        &weir,
        "INSERT INTO DB.all (id, amount) VALUES (1, 11), (2, 21), (4, 40), (5, 50)",
    );
    site.execute(&weir, "INSERT INTO DB.all (id, gone) VALUES (3, 1)");
    weir.flush();
    site.execute(&weir, "INSERT INTO DB.all (id, note) VALUES (1, 'x'), (4, 'y')");
    weir.flush();
    assert_eq!(
        site.on_each("SELECT id, amount, note FROM DB.t ORDER BY id"),
        ["1:11:x 4:40:y", "2:21:b 5:50", ""]
    );
    assert_eq!(site.on_each("SELECT sum(amount) FROM DB.totals"), ["51", "71", "0"]);

    site.execute(
        &weir,
        "CREATE TABLE DB.by_note AS DB.t ENGINE Distributed(DB, DB, t, cityHash64(note))",
    );
    let refusal = site.refusal(&weir, "INSERT INTO DB.by_note (id, note) VALUES (1, 'z')");
    assert!(refusal.contains("in the sharding key and not in `key`"), "{refusal}");
}

#[test]
fn a_null_table_behind_a_distributed_one_is_looked_up_on_every_shard() {
    let site = Site::with_table("nulled", TWO, ROWS, "rand()");
    site.create(("raw", "(id UInt64, amount UInt32) ENGINE Null"), "raw_all", "rand()");
    site.on_each("CREATE MATERIALIZED VIEW DB.filling TO DB.t AS SELECT id, amount FROM DB.raw");
    site.on(1, &insert("t", 0..20));
    let weir = site.weir("[tables.'DB.raw_all']\nkey = ['id']\nlookup = 'DB.t'\n");
    for table in ["raw_all", "all", "raw_all"] {
        site.execute(&weir, &insert(table, 0..40));
        weir.flush();
    }
    assert_eq!(site.counts(), "40:40");
}

#[test]
fn an_account_that_cannot_see_the_front_lets_no_row_around_the_key() {
    let site = Site::with_table("hidden", TWO, ROWS, "id");
    site.on_each("CREATE USER DB");
    site.on_each("GRANT INSERT, SELECT ON DB.t TO DB");
    let weir = site.weir(&format!("user = 'DB'\n{KEY_ON_LOCAL}"));
    assert!(
        site.refusal(&weir, &insert("all", 0..4)).contains("GRANT INSERT, SELECT ON hidden.all")
    );
    for grant in [manual::least_grants("DB.t"), manual::statements("shards.md", "Grants")].concat()
    {
        let grant = grant.replace("default.events_all", "DB.all");
        site.on_each(&grant.replace("TO weir", "TO DB"));
    }
    site.execute(&weir, &insert("all", [0, 1, 2, 3, 3]));
    weir.flush();
    assert_eq!(site.counts(), "4:4");
}
