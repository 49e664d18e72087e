//! `weir check` and `weir audit` on replicas, and the metrics that `deploy/` names.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use weir_testbed::http::Request;
use weir_testbed::{Redis, Relay, Replica, Shard, Weir, installed, wait_until};

use crate::common::{BRISK, KEYED, WEIR, execute, insert};

#[test]
fn replicas_behind_one_address_are_counted_and_compared() {
    let shard = Shard::start(Duration::from_secs(60));
    for replica in &shard.replicas {
        replica.query(
            "CREATE TABLE t (id UInt64, s String) ENGINE = ReplicatedMergeTree('/t', '{replica}') \
             PARTITION BY intDiv(id, 100) ORDER BY id",
        );
    }
    each_metric_of_the_alerts_and_the_dashboard_is_scraped(&shard);
    let [first, _, third] = &shard.replicas;
    let rows = first.query("SELECT count() FROM t");
    for replica in &shard.replicas {
        wait_until("the rows to be fetched", || replica.query("SELECT count() FROM t") == rows);
    }

    let (status, report) = run("check", &shard.replicas);
    assert!(status == 0 && report.to_string().contains("found 3 of 3: r1, r2, r3"), "{report:#}");
    let (status, report) = run("check", &shard.replicas[..2]);
    assert!(status == 3 && report.to_string().contains("found 2 of 3: r1, r2."), "{report:#}");
    assert_eq!(run("audit", &shard.replicas).0, 0);
    assert_eq!(run("audit", &shard.replicas[..2]).1["findings"], 1);

    third.query("SYSTEM STOP FETCHES default.t");
    first.query("INSERT INTO t VALUES (900000, 'not on the third')");
    let (status, report) = run("audit", &shard.replicas);
    let partitions = report["tables"][0]["partitions"].as_array().unwrap();
    let apart = Vec::from_iter(partitions.iter().filter(|of| of["agreement"] != "agree"));
    let [apart] = apart[..] else { panic!("{report:#}") };
    assert_eq!(
        (status, &apart["id"], &apart["agreement"]),
        (3, &json!("9000"), &json!("disagree"))
    );
    assert_eq!([0, 2].map(|at| &apart["replicas"][at]["rows"]), [1, 0]);
}

/// Runs a command against one address that picks among these replicas.
fn run(command: &str, replicas: &[Replica]) -> (i32, Value) {
    let front = |port: fn(&Replica) -> u16| Relay::to(&Vec::from_iter(replicas.iter().map(port)));
    let (http, native) = (front(Replica::http_port), front(Replica::native_port));
    let address = format!("http://127.0.0.1:{},tcp://127.0.0.1:{}", http.port(), native.port());
    let mut weir = Command::new(WEIR);
    weir.args([command, "--json", "--key", "default.t=id", "--replica", &address]);
    let output = weir.current_dir(env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    let report = serde_json::from_slice(&output.stdout);
    let report = report.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    (output.status.code().unwrap(), report)
}

/// Each needs a sample, and not only a declaration.
fn each_metric_of_the_alerts_and_the_dashboard_is_scraped(shard: &Shard) {
    let redis = Redis::start();
    let weir =
        Weir::start(WEIR, &[&shard.weir_config(), &redis.weir_config(), BRISK, KEYED].concat());
    let request = Request::post("/").param("input_format_skip_unknown_fields", "1");
    let row = r#"INSERT INTO t FORMAT JSONEachRow {"id": 0, "renamed": 1}"#;
    weir.send(&request.body(row)).into_result().unwrap();
    execute(&weir, "CREATE TABLE passing (n UInt8) ENGINE = Null");
    execute(&weir, "INSERT INTO passing VALUES (1)");

    let read = |name| std::fs::read_to_string(installed::workspace_root().join(name)).unwrap();
    let text = ["deploy/prometheus/alerts.yml", "deploy/grafana/dashboard.json"].map(read).concat();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut missing = Missing(words.filter(|word| word.starts_with("weir_")).collect());
    assert!(missing.0.len() > 25);
    assert!(missing.0.remove(KAFKA_OFFSET) && has_a_kafka_offset());
    let mut ids = 1..;
    // The days that the log has left are known only once it has moved.
    wait_until("a sample of each metric", || {
        insert(&weir, ids.next());
        weir.flush();
        let scrape = weir.admin(&Request::get("/metrics")).text();
        for name in scrape.lines().filter_map(|line| line.split([' ', '{']).next()) {
            missing.0.remove(name);
        }
        std::thread::sleep(Duration::from_millis(200));
        missing.0.is_empty()
    });
}

const KAFKA_OFFSET: &str = "weir_kafka_undelivered_offset";

/// It comes from a token, which 18.16 refuses.
fn has_a_kafka_offset() -> bool {
    let server = weir_testbed::ClickHouse::start();
    server.query("CREATE TABLE t (id UInt64) ENGINE MergeTree ORDER BY id");
    let weir = Weir::start(WEIR, &(server.weir_config() + "[batch]\nmax_delay = '10m'\n"));
    let request = Request::post("/").param("insert_deduplication_token", "topic-0-7-7");
    weir.send(&request.body("INSERT INTO t VALUES (1)")).into_result().unwrap();
    weir.metric(KAFKA_OFFSET, &[]) == 7
}

/// Names what is left when the wait for it fails.
struct Missing<'a>(BTreeSet<&'a str>);

impl Drop for Missing<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|name| eprintln!("no sample of {name}"));
    }
}
