//! The commands and the status, shard by shard.

use serde_json::Value;

use super::{KEY_ON_FRONT, ROWS, Site, TWO, insert};
use crate::commands::{beside, items};

fn shards(tables: &Value) -> Vec<&str> {
    items(tables).iter().map(|table| table["shard"].as_str().unwrap_or("own")).collect()
}

#[test]
fn a_pause_and_dead_letters_are_the_tables_by_either_name() {
    let site = Site::with_table(
        "paused",
        TWO,
        &ROWS.replace("UInt32)", "UInt32, CONSTRAINT small CHECK amount < 9)"),
        "id",
    );
    site.on_each("CREATE OR REPLACE TABLE DB.all (id UInt64, amount UInt32) ENGINE Distributed(DB, DB, t, id)");
    let weir = site.weir(KEY_ON_FRONT);
    beside(&weir, &["pause", "paused.all"]).exits(0);
    site.execute(&weir, "INSERT INTO DB.all VALUES (0, 1), (1, 1), (2, 9), (3, 9)");
    assert_eq!(site.read(&weir, "SELECT count() FROM DB.all"), "0");
    let status = beside(&weir, &["status", "--json"]).json();
    assert_eq!(shards(&status["tables"]), ["own", "paused/1", "paused/2"]);
    assert!(items(&status["tables"]).iter().all(|table| table["paused"] == true), "{status}");
    beside(&weir, &["resume", "paused.t"]).exits(0);
    weir.flush();
    assert_eq!(site.counts(), "2:2");

    site.on_each("ALTER TABLE DB.t DROP CONSTRAINT small");
    let letters = weir
        .admin(&weir_testbed::http::Request::get("/dead-letters").param("table", "paused.all"))
        .text();
    let letters: Value = serde_json::from_str(&letters).unwrap();
    assert_eq!(items(&letters["letters"]).len(), 2);
    for letter in items(&letters["letters"]) {
        beside(&weir, &["dead-letters", "replay", letter["id"].as_str().unwrap()]).exits(0);
    }
    weir.flush();
    assert_eq!(site.on_each("SELECT id FROM DB.t ORDER BY id"), ["0 2", "1 3", ""]);
    beside(&weir, &["status"]).says("Table paused.t on shard paused/2");
}

#[test]
fn check_audit_and_repair_visit_each_shard() {
    let site = Site::with_table("audited", TWO, ROWS, "id");
    site.add_view();
    site.on(0, &insert("t", [0, 2]));
    site.on(1, &insert("t", [1, 3, 3, 2]));
    let weir = site.weir(KEY_ON_FRONT);
    assert_eq!(
        shards(&beside(&weir, &["check", "--json"]).exits(0).json()["tables"]),
        ["audited/1", "audited/2"]
    );

    let audit = beside(&weir, &["audit", "--json"]).exits(3).json();
    assert_eq!(shards(&audit["tables"]), ["audited/1", "audited/2"]);
    let keys = |at: usize| &audit["tables"][at]["partitions"][0]["duplicates"]["keys"];
    assert_eq!([keys(0), keys(1)], [0, 1]);
    assert_eq!(audit["tables"][1]["across_shards"]["examples"][0], "(2)");
    beside(&weir, &["audit", "--shard", "1"]).exits(0);

    let repair = beside(&weir, &["repair", "--yes", "--json"]).exits(0).json();
    assert_eq!(
        [&repair["tables"][0]["state"], &repair["tables"][1]["state"]],
        ["clean", "repaired"]
    );
    assert_eq!(site.on(1, "SELECT (SELECT count() FROM DB.t), sum(amount) FROM DB.totals"), "3:3");
    beside(&weir, &["repair", "--undo", repair["tables"][1]["id"].as_str().unwrap()]).exits(0);
    assert_eq!(site.on(1, "SELECT count() FROM DB.t"), "4");
}

#[test]
fn statements_on_the_front_wait_for_the_shards_rows_and_turn_the_filter_cold() {
    let site = Site::with_table("stated", TWO, ROWS, "id");
    let weir = site.weir(KEY_ON_FRONT);
    site.execute(&weir, &insert("all", 0..4));
    let select = "INSERT INTO DB.all SETTINGS distributed_foreground_insert = 1 SELECT id + 4, 1 FROM DB.all";
    site.execute(&weir, select);
    site.execute(&weir, &insert("all", 0..10));
    site.execute(&weir, "DROP TABLE DB.all");
    assert_eq!(site.on_each("SELECT count() FROM DB.t"), ["5", "5", "0"]);
}
