//! `weir audit`, on one server. `tests/drill/commands.rs` has replicas.

use serde_json::{Value, json};
use weir_testbed::ClickHouse;

use super::{beside, configured, execute, items};
use crate::common::Bed;

const KEYS: &str = "[tables]
'default.paid'.key = ['day', 'id']
'default.strays'.key = ['id']
'default.latest'.key = ['id']
";

const TABLES: [&str; 10] = [
    "CREATE TABLE paid (day Date, id Nullable(String), n UInt8) \
     ENGINE = MergeTree PARTITION BY day ORDER BY day",
    "CREATE MATERIALIZED VIEW total ENGINE = Log AS SELECT throwIf(n = 9) AS n FROM paid",
    "INSERT INTO paid SELECT toDate('2025-03-01') + number % 3, toString(number), 1 FROM numbers(300)",
    "CREATE TABLE strays (id UInt64, day Date) ENGINE = MergeTree PARTITION BY day ORDER BY id",
    "INSERT INTO strays VALUES (1, '2025-03-01'), (2, '2025-03-01')",
    "CREATE TABLE latest (id UInt64, n UInt8) ENGINE = ReplacingMergeTree ORDER BY id",
    "SYSTEM STOP MERGES latest",
    "INSERT INTO latest VALUES (1, 1)",
    "INSERT INTO latest VALUES (1, 2)",
    "SYSTEM STOP MERGES paid",
];

#[test]
fn an_audit_finds_what_was_planted_and_nothing_else() {
    let bed = Bed::new();
    let server = &bed.server;
    TABLES.iter().for_each(|sql| drop(server.query(sql)));
    let toml = server.weir_config() + KEYS;
    configured(&toml, &["audit"]).exits(0).says("300 rows in 3 partitions").says("0 findings");
    duplicates_are_counted_however_the_keys_are_sliced(server, &toml);
    a_key_in_two_partitions_is_found(server, &toml);
    a_gap_that_delivery_reported_is_listed(&bed);
    configured(&toml, &["audit", "default.paid", "--partition", "x"]).exits(1).says("no partition");
    configured(&toml, &["audit", "default.absent"]).exits(1).says("does not exist");
    configured(&server.weir_config(), &["audit"]).exits(2).says("name a table");
    configured(&server.weir_config(), &["audit", "default.paid"]).exits(0).says("no key is given");
}

fn duplicates_are_counted_however_the_keys_are_sliced(server: &ClickHouse, toml: &str) {
    server.query(
        "INSERT INTO paid VALUES ('2025-03-02', '1', 1), ('2025-03-02', '1', 2), \
         ('2025-03-02', NULL, 1), ('2025-03-02', NULL, 1), ('2025-03-03', '1', 1)",
    );
    let parts = "SELECT groupArray(name) FROM system.parts WHERE table = 'paid'";
    let before = server.query(parts);
    for keys_per_query in ["1000", "30"] {
        let words = ["audit", "default.paid", "--json", "--keys-per-query", keys_per_query];
        let report = configured(toml, &words).exits(3).json();
        let table = &report["tables"][0];
        let figures = |partition: &Value| {
            json!([
                partition["id"],
                partition["rows"],
                partition["duplicates"]["keys"],
                partition["duplicates"]["extra_rows"]
            ])
        };
        assert_eq!(
            Value::from_iter(items(&table["partitions"]).iter().map(figures)),
            json!([["20250301", 100, 0, 0], ["20250302", 104, 2, 3], ["20250303", 101, 0, 0]])
        );
        let views = json!([{"reason": "duplicates", "partition": "2025-03-02"}]);
        assert_eq!((&table["views_to_recompute"], &report["findings"]), (&views, &json!(2)));
    }
    let one = |partition| configured(toml, &["audit", "default.paid", "--partition", partition]);
    one("2025-03-02").exits(3).says("2 keys with 3 extra rows").says("('2025-03-02',NULL)");
    one("20250301").exits(0).says("100 rows in 1 partition");
    assert_eq!(server.query(parts), before);
}

fn a_key_in_two_partitions_is_found(server: &ClickHouse, toml: &str) {
    server.query("INSERT INTO strays VALUES (2, '2025-03-09')");
    let report = configured(toml, &["audit", "default.strays", "--json"]).exits(3).json();
    let expected = json!({"keys": 1, "extra_rows": 1, "examples": ["(2)"]});
    assert_eq!(report["tables"][0]["across_partitions"], expected);
    let narrowed = ["audit", "default.strays", "--partition", "2025-03-09"];
    configured(toml, &narrowed).exits(0).says("may also lie in two partitions");
}

fn a_gap_that_delivery_reported_is_listed(bed: &Bed) {
    let weir = bed.weir("[tables.'default.paid']\nkey = ['day', 'id']");
    execute(&weir, "INSERT INTO paid VALUES ('2025-04-01', 'breaks the view', 9)");
    weir.flush();
    let report = beside(&weir, &["audit", "default.paid", "--json"]).exits(3).json();
    let gap = json!({"reason": "gap", "partition": "2025-04-01"});
    assert!(items(&report["tables"][0]["views_to_recompute"]).contains(&gap), "{report:#}");
    beside(&weir, &["check", "default.paid"]).says("partition 2025-04-01");
}
