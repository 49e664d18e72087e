//! `weir check`.

use serde_json::{Value, json};
use weir_testbed::{Authority, ClickHouse, Port, Redis, Terminator, clickhouse_section};

use super::{beside, configured, items};
use crate::common::Bed;

const USERS: &str = "<narrow><password/><grants>\
    <query>GRANT SELECT ON default.events</query></grants></narrow>\
    <blinkered><password/><databases><shop><orders><filter>id > 5</filter></orders></shop>\
    </databases></blinkered>";

const TABLES: [&str; 12] = [
    "CREATE DATABASE shop",
    "CREATE TABLE shop.orders (id UInt64, day Date) ENGINE = MergeTree ORDER BY (day, id)",
    "INSERT INTO shop.orders VALUES (1, '2025-03-01')",
    "CREATE TABLE shop.latest (id UInt64, rev UInt8) ENGINE = ReplacingMergeTree ORDER BY id",
    "CREATE TABLE shop.logs (line String) ENGINE = MergeTree ORDER BY line",
    "CREATE TABLE shop.lines (line String) ENGINE = MergeTree ORDER BY line",
    "CREATE MATERIALIZED VIEW shop.copy TO shop.lines AS SELECT line FROM shop.logs",
    "CREATE TABLE shop.words (line String) ENGINE = MergeTree ORDER BY line",
    "CREATE TABLE shop.sink (id UInt64) ENGINE = Null",
    "CREATE MATERIALIZED VIEW shop.split TO shop.words AS SELECT toString(id) AS line FROM shop.sink",
    "CREATE TABLE shop.typo (id UInt64) ENGINE = MergeTree ORDER BY id",
    "CREATE TABLE shop.documents (id UInt64, lapse IntervalDay) ENGINE = MergeTree ORDER BY id",
];

const KEYS: &str = "[tables]
'shop.orders'.key = ['id']
'shop.latest'.key = ['id', 'rev']
'shop.logs' = {}
'shop.words'.key = ['line']
'shop.sink'.key = ['id']
'shop.typo'.key = ['idd']
'shop.documents'.key = ['id']
'shop.absent' = {}
";

#[test]
fn a_check_passes_what_is_sound_and_names_each_fault_with_its_cure() {
    let mut bed = Bed::on(ClickHouse::builder().users_xml(USERS));
    bed.redis = Some(Redis::start());
    TABLES.iter().for_each(|sql| drop(bed.server.query(sql)));
    a_sound_set_up_passes_and_nothing_is_written(&bed);
    each_table_gets_its_own_verdict(&bed.server);
    missing_grants_and_row_policies_are_faults(&bed);
    each_service_that_does_not_answer_is_a_fault(&bed);
    tls_is_verified(&bed.server);
    two_servers_that_are_no_replicas_are_a_fault(&bed);
}

/// Asserts that a part of the report has this finding. `text` is in its message or its fix.
#[track_caller]
fn assert_finds(part: &Value, level: &str, topic: &str, text: &str) {
    let fits = |found: &Value| {
        let said = format!("{} {}", found["message"], found["fix"]);
        found["level"] == level && found["topic"] == topic && said.contains(text)
    };
    assert!(items(&part["findings"]).iter().any(fits), "no {level} on {topic}, {text}: {part:#}");
}

fn a_sound_set_up_passes_and_nothing_is_written(bed: &Bed) {
    let weir = bed.weir("");
    let report = beside(&weir, &["check", "--json"]).exits(0).json();
    for topic in ["native", "http", "server", "grants", "redis", "disk"] {
        assert_finds(&report, "ok", topic, "");
    }
    let events = &report["tables"][0];
    assert_finds(events, "ok", "key", "use the sorting key");
    assert_finds(events, "ok", "views", "default.report");
    assert_finds(events, "ok", "grants", "can insert");
    let promises = ["once", "drop_in", "few_parts"].map(|name| &events["promises"][name]);
    assert_eq!(promises, ["holds"; 3]);
    beside(&weir, &["check"]).exits(0).says("once: holds").says("0 faults");
    assert_eq!(bed.events.new_parts(&bed.server), 0);
    assert_eq!(bed.server.query_u64("SELECT count() FROM report"), 0);
}

fn each_table_gets_its_own_verdict(server: &ClickHouse) {
    let toml = server.weir_config() + KEYS;
    let report = configured(&toml, &["check", "--json"]).exits(3).json();
    for (name, level, topic, text, once) in [
        ("shop.orders", "warning", "key", "may scan the whole table", "holds"),
        ("shop.latest", "warning", "key", "merges rows that differ in", "limited"),
        ("shop.logs", "warning", "window", "`logs` MODIFY SETTING non_replicated", "limited"),
        ("shop.logs", "warning", "views", "`lines` MODIFY SETTING non_replicated", "limited"),
        ("shop.words", "warning", "views", "shop.split writes to this table", "limited"),
        ("shop.sink", "fault", "key", "set `lookup`", "fails"),
        ("shop.sink", "fault", "route", "shop.split writes into it", "fails"),
        ("shop.typo", "fault", "key", "idd", "fails"),
        ("shop.documents", "warning", "layout", "of type IntervalDay, is refused", "holds"),
        ("shop.absent", "fault", "table", "does not exist", "unknown"),
    ] {
        let table =
            items(&report["tables"]).iter().find(|table| table["table"] == name).expect(name);
        assert_finds(table, level, topic, text);
        assert_eq!(table["promises"]["once"], once, "{name}");
    }
    assert_eq!(report["faults"], 4, "{report:#}");
    configured(&toml, &["check", "shop.orders"]).exits(0).says("-> if the copies of a row");
    configured(&toml, &["check", "shop.orders", "--strict"]).exits(3);
}

fn missing_grants_and_row_policies_are_faults(bed: &Bed) {
    let toml = bed.server.weir_config() + &bed.events.weir_config();
    let report = configured(&toml, &["check", "--json", "--user", "narrow"]).exits(3).json();
    assert_finds(&report, "fault", "grants", "GRANT SELECT ON system.processes TO `narrow`");
    assert_finds(&report, "warning", "grants", "system.parts");
    let events = &report["tables"][0];
    assert_finds(events, "fault", "grants", "GRANT INSERT ON `default`.`events` TO `narrow`");
    assert_finds(events, "warning", "grants", "GRANT SHOW TABLES, SHOW COLUMNS ON `default`.*");
    assert_eq!(events["promises"]["kept"], "fails");

    let words =
        ["check", "--json", "--user", "blinkered", "--key", "shop.orders=id", "shop.orders"];
    let report = configured(&toml, &words).exits(3).json();
    assert_finds(&report["tables"][0], "fault", "grants", "row policy");
    assert_eq!(report["tables"][0]["promises"]["once"], "fails");
    configured(&toml, &["audit", "--user", "blinkered", "shop.orders"]).exits(1).says("row policy");

    let stranger = format!("{}user = 'sink'\npassword = 'hunter2'", bed.server.weir_config());
    let ran = configured(&stranger, &["check"]).exits(3).says("correct `user` and its password");
    assert!(!ran.out.contains("hunter2"));
}

fn each_service_that_does_not_answer_is_a_fault(bed: &Bed) {
    let closed = Port::reserve();
    let (closed, events) = (closed.number(), bed.events.weir_config());
    let (http, native) = (bed.server.http_port(), bed.server.native_port());
    let redis = format!("[redis]\nurl = 'redis://127.0.0.1:{closed}'\n");
    let check = |toml: &str| configured(&format!("{toml}{events}"), &["check", "--json"]).exits(3);
    for (toml, topic) in [
        (clickhouse_section(&[(closed, native)]), "http"),
        (clickhouse_section(&[(http, http)]), "native"),
        (bed.server.weir_config() + &redis, "redis"),
        (format!("data_dir = 'weir.toml/data'\n{}", bed.server.weir_config()), "disk"),
    ] {
        let report = check(&toml).json();
        assert_finds(&report, "fault", topic, "");
        assert_eq!(report["faults"], 1, "{report:#}");
    }
    let unknown = "unknown";
    assert_eq!(
        check(&clickhouse_section(&[(closed, closed)])).json()["tables"][0]["promises"],
        json!({"kept": unknown, "once": unknown, "drop_in": unknown, "few_parts": unknown, "exact_reports": unknown})
    );
}

fn tls_is_verified(server: &ClickHouse) {
    let (authority, stranger) = (Authority::create(), Authority::create());
    let ports = [server.http_port(), server.native_port()];
    let front = Terminator::start(&ports, &authority.issue("db"), None);
    let toml = |trusted: &Authority| {
        let section = clickhouse_section(&[(front.port(0), front.port(1))]);
        let section = section.replace("http://", "https://").replace("tcp://", "tls://");
        format!("{section}ca_file = {:?}", trusted.ca_file())
    };
    configured(&toml(&authority), &["check"]).exits(0).says("(TLS) answers").says("(TLS) is r1");
    configured(&toml(&stranger), &["check"]).exits(3).says("not from a trusted CA");
}

fn two_servers_that_are_no_replicas_are_a_fault(bed: &Bed) {
    let other = ClickHouse::builder()
        .time_zone("Asia/Tokyo")
        .server_xml("<display_name>r2</display_name>")
        .start();
    other.query(weir_testbed::events::SCHEMA);
    let ports = [&bed.server, &other].map(|server| (server.http_port(), server.native_port()));
    let toml = clickhouse_section(&ports) + &bed.events.weir_config();
    let report = configured(&toml, &["check", "--json"]).exits(3).json();
    assert_finds(&report, "fault", "time zone", "Asia/Tokyo and UTC");
    assert_finds(&report["tables"][0], "fault", "replicas", "each have a table of their own");
}
