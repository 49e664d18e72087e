//! The metrics and the replicas' health. `drill::replicated` covers those of replication.

use std::collections::BTreeSet;

use serde_json::json;
use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Redis, Weir, wait_until};

use super::rig::{COLUMNS, PLAIN, Rig, troubles};
use crate::common::{GUARDED, WEIR};

const MANUAL: &str = include_str!("../../../docs/monitoring.md");

fn scrape(weir: &Weir) -> String {
    weir.admin(&Request::get("/metrics")).text()
}

#[test]
fn labels_are_escaped_and_bounded_and_go_with_their_table() {
    let redis = Redis::start();
    let rig = Rig::start(
        "metrics",
        &(redis.weir_config() + "[tables.'DB.t']\nkey = ['id']\ndedup = 'shadow'\n"),
    );
    let send = |statement: String| {
        rig.weir.send(&Request::post("/").body(statement)).into_result().unwrap()
    };
    let odd = rig.name("`q\"b\\\\n\\n`");
    for table in [&*rig.name("t"), &odd] {
        rig.sql(&format!("CREATE TABLE {table} {COLUMNS} {PLAIN}"));
        send(format!("INSERT INTO {table} FORMAT JSONEachRow {{\"id\": 1, \"a\\\"\\n\": 2}}"));
        send(format!("INSERT INTO {table} VALUES (1 + 1, 1, '')"));
    }
    let fields: String = (0..200).map(|number| format!(", \"f{number}\": 0")).collect();
    send(format!("INSERT INTO {} FORMAT JSONEachRow {{\"id\": 3{fields}}}", rig.name("t")));
    rig.insert("t", "topic-1-2-2", "4,1,d\n");
    rig.weir.flush();
    let parts = || rig.metric("weir_replica_partition_parts", "t", &[]);
    wait_until("the health", || parts() > 0 && rig.weir.metric("weir_redis_up", &[]) == 1);

    let label = format!(r#"table="{}.q\"b\\n\n""#, rig.database);
    let text = scrape(&rig.weir);
    assert!(
        text.contains(&format!(r#"weir_unknown_fields_total{{{label},field="a\"\n"}} 1"#)),
        "{text}"
    );
    assert!(text.lines().all(|line| line.starts_with("weir_") || line.starts_with("# ")));
    let table = rig.table("t");
    assert_eq!(
        (table["unknown_fields"].as_object().unwrap().len(), &table["unknown_fields"]["(other)"]),
        (65, &json!(1))
    );
    assert_eq!(troubles(&table), ["unknown_fields"]);
    for (name, value) in [
        ("weir_reply_seconds_count", 4),
        ("weir_delivery_seconds_count", 4),
        ("weir_block_rows_sum", 4),
        ("weir_parts_saved", 3),
        ("weir_journal_quota_bytes", 4 << 30),
    ] {
        assert_eq!(rig.metric(name, "t", &[]), value, "{name}");
    }
    assert_eq!(
        rig.metric("weir_pinned_replica", "t", &[("replica", table["pin"].as_str().unwrap())]),
        1
    );

    let family = |line: &str| Some(line.strip_prefix("# TYPE ")?.split(' ').next()?.to_owned());
    let served: BTreeSet<_> = text.lines().filter_map(family).collect();
    let named = MANUAL.split('`').filter(|word| word.starts_with("weir_"));
    let listed: BTreeSet<_> =
        named.map(|name| name.trim_end_matches("_total").to_owned()).collect();
    assert_eq!(Vec::from_iter(served.difference(&listed)), [""; 0], "not in the manual");
    let of_replication = ["delay_seconds", "log_days_left", "log_used_ratio", "queue", "read_only"];
    let unserved: Vec<_> =
        listed.difference(&served).map(|name| name.replace("weir_replica_", "")).collect();
    assert_eq!(unserved, of_replication);

    rig.sql(&format!("CREATE TABLE DB.gone (id UInt8, CONSTRAINT c CHECK id > 1) {PLAIN}"));
    rig.insert("gone", "", "1");
    rig.weir.flush();
    rig.sql("DROP TABLE DB.gone");
    rig.sql(&format!("DROP TABLE {odd}"));
    wait_until("the table's series to go", || !scrape(&rig.weir).contains(&label));
    assert_eq!((rig.table("gone"), rig.metric("weir_dead_letters", "gone", &[])), (json!(null), 1));
    assert_eq!(troubles(&rig.status()), ["dead_letters"]);
}

#[test]
fn a_denied_system_table_costs_only_its_figures_and_an_outage_is_explained() {
    let grants = ["INSERT, SELECT ON default.*", "SELECT ON system.parts"];
    let grants = grants.map(|grant| format!("<query>GRANT {grant}</query>")).concat();
    let user = format!(
        "<small><password></password><networks><ip>127.0.0.1</ip></networks><grants>{grants}</grants></small>"
    );
    let server = ClickHouse::builder().users_xml(&user).server_xml(GUARDED).start();
    server.query(&format!("CREATE TABLE t {PLAIN} AS SELECT 1 AS id"));
    let toml = server.weir_config() + "user = 'small'\n[tables.'default.t']\nkey = ['id']\n";
    let weir = Weir::start(WEIR, &toml);
    let status = || -> serde_json::Value {
        serde_json::from_str(&weir.admin(&Request::get("/status")).text()).unwrap()
    };
    wait_until("the replica to be polled", || status()["replicas"][0]["up"] == true);
    let replica = &status()["replicas"][0];
    assert_eq!(replica["denied"], json!(["system.metrics", "system.events", "system.replicas"]));
    assert_eq!(
        (&replica["keeper_requests"], &replica["tables"][0]["parts"]),
        (&json!(null), &json!(1))
    );
    assert_eq!(troubles(&status()), [""; 0]);

    server.kill();
    wait_until("the replica to be missed", || troubles(&status()) == ["replica_down"]);
    assert!(
        scrape(&weir)
            .lines()
            .any(|line| line.starts_with("weir_replica_up{") && line.ends_with(" 0"))
    );
}
