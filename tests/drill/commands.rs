//! `weir check` and `weir audit` on replicas, and the metrics that `deploy/` names.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use weir_testbed::http::Request;
use weir_testbed::{Redis, Relay, Replica, Shard, Weir, installed, wait_until};

use crate::common::{HOLD_BATCHES, KEYED, MARK, WEIR, execute, insert_request};
use crate::replicated::tables::{
    PATIENT_KEEPER_TIMEOUT, PLAIN, assert_exact, grant_optional_metrics, start_shard,
};
use crate::sender::as_sink;

#[test]
fn replicas_behind_one_address_are_counted_and_compared() {
    let engine = format!("{PLAIN} PARTITION BY intDiv(id, 100)");
    let shard = start_shard(PATIENT_KEEPER_TIMEOUT, &engine);
    let rows = each_metric_of_the_alerts_and_the_dashboard_is_scraped(&shard);
    assert_exact(&shard.replicas, 0..rows);
    let [first, _, third] = &shard.replicas;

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
    let apart =
        Vec::from_iter(partitions.iter().filter(|partition| partition["agreement"] != "agree"));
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
    let (http, native) =
        (front(|replica| replica.http_port()), front(|replica| replica.native_port()));
    let address = format!("http://127.0.0.1:{},tcp://127.0.0.1:{}", http.port(), native.port());
    let mut weir = Command::new(WEIR);
    weir.args([command, "--json", "--key", "default.t=id", "--replica", &address]);
    weir.args(["--user", "weir"]).env("WEIR_PASSWORD", Shard::WEIR_PASSWORD);
    let output = weir.current_dir(env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    let report = serde_json::from_slice(&output.stdout);
    let report = report.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    (output.status.code().unwrap(), report)
}

/// Each needs a sample, and not only a declaration. Returns how many rows it has stored.
fn each_metric_of_the_alerts_and_the_dashboard_is_scraped(shard: &Shard) -> u64 {
    grant_optional_metrics(shard);
    let redis = Redis::start();
    let weir = Weir::start(
        WEIR,
        &[&shard.weir_config(), &redis.weir_config(), HOLD_BATCHES, KEYED].concat(),
    );
    let request = Request::post("/").param("input_format_skip_unknown_fields", "1");
    let row =
        format!(r#"INSERT INTO t FORMAT JSONEachRow {{"id": 0, "s": "{MARK}", "renamed": 1}}"#);
    weir.send(&request.body(row)).into_result().unwrap();
    execute(&weir, "CREATE TABLE passing (n UInt8) ENGINE = Null");
    execute(&weir, "INSERT INTO passing VALUES (1)");

    let read = |name| std::fs::read_to_string(installed::workspace_root().join(name)).unwrap();
    let text = ["deploy/prometheus/alerts.yml", "deploy/grafana/dashboard.json"].map(read).concat();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut missing = Missing(words.filter(|word| word.starts_with("weir_")).collect());
    assert!(missing.0.len() > 25);
    let mut rows = 1;
    // The days that the log has left are known only once it has moved.
    wait_until("a sample of each metric", || {
        // The offset in the sink's token shows while its row is undelivered.
        let token = format!("topic-0-{rows}-{rows}");
        let request = insert_request([rows]).param("insert_deduplication_token", &token);
        weir.send(&as_sink(request)).into_result().unwrap();
        rows += 1;
        let scrape = weir.admin(&Request::get("/metrics")).text();
        for name in scrape.lines().filter_map(|line| line.split([' ', '{']).next()) {
            missing.0.remove(name);
        }
        weir.flush();
        std::thread::sleep(Duration::from_millis(200));
        missing.0.is_empty()
    });
    rows
}

/// Names what is left when the wait for it fails.
struct Missing<'a>(BTreeSet<&'a str>);

impl Drop for Missing<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|name| eprintln!("no sample of {name}"));
    }
}
