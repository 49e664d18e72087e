//! Checks that must fail, and runs that are disturbed.

use std::process::Stdio;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use weir_testbed::{Port, Relay, wait_until};

use super::{Run, bench, command, passes, server_with};

const MISMATCH: &str = "does not hold what was acknowledged";

#[test]
fn the_check_fails_on_doubled_lost_and_altered_rows() {
    let server = server_with("bench_check");
    let flags = "--inserts 6 --senders 1 --json --table";
    let excess = |run: Run| {
        run.assert_failed(1, MISMATCH);
        let report = run.report();
        let [found, expected] = [&report["check"]["found"], &report["expected"]];
        let compare = |name| found[name].as_u64().cmp(&expected[name].as_u64()) as i8;
        ["rows", "keys", "cents"].map(compare)
    };
    for url in [server.http_url(), server.native_url()] {
        let doubled = bench(&url, &format!("{flags} bench_check.t --duplicates 0.5"));
        assert_eq!(excess(doubled), [1, 0, 1]);
    }

    let url = server.http_url();
    let schema = bench(&url, "--table bench_check.altered --schema").stdout;
    server
        .query(&schema.replace(" amount Decimal(20, 8)", " amount Decimal(20, 8) MATERIALIZED 0"));
    let altered = bench(&url, &format!("{flags} bench_check.altered --append"));
    assert_eq!(excess(altered), [0, 0, -1]);

    // Under one token, the server drops every INSERT but the first.
    let one_token = "--no-tokens --setting insert_deduplication_token=same --timeout 5s";
    let lost = bench(&url, &format!("{flags} bench_check.t {one_token}"));
    assert_eq!(excess(lost), [-1, -1, -1]);
}

#[test]
fn a_table_that_it_did_not_create_is_left_alone_and_bad_options_are_explained() {
    let server = server_with("bench_guard");
    server.query("CREATE TABLE bench_guard.mine ENGINE = Log AS SELECT 7 AS n");
    let (http, native) = (server.http_url(), server.native_url());
    for url in [&http, &native] {
        bench(url, "--table bench_guard.mine").assert_failed(1, "--append");
    }
    bench(&native, "--table bench_guard.mine --append").assert_failed(1, "an INSERT failed");
    assert_eq!(server.query("SELECT n FROM bench_guard.mine"), "7");

    bench(&native, "--format RowBinary").assert_failed(1, "needs an http://");
    bench(&http, "--table a`b").assert_failed(1, "DATABASE.NAME");
    bench(&http, "--duplicates 5").assert_failed(2, "0% to 100%");
    let closed = Port::reserve();
    bench(&format!("http://127.0.0.1:{}", closed.number()), "").assert_failed(1, "no reply");
}

#[test]
fn an_insert_whose_reply_is_lost_is_retried_under_its_token() {
    let server = server_with("bench_retry");
    let relay = Relay::to(&[server.http_port()]);
    let trap = relay.trap(&["insert_deduplication_token"]);
    let url = format!("http://127.0.0.1:{}", relay.port());
    let flags = format!("--table bench_retry.t --inserts 2 --clickhouse {}", server.native_url());
    thread::scope(|scope| {
        let run = scope.spawn(|| passes(&url, &flags));
        drop(trap.wait().forward_and_hold_reply());
        assert_ne!(run.join().unwrap()["retries"], 0);
    });
}

#[test]
fn ctrl_c_ends_the_load_and_still_checks_and_drops() {
    let server = server_with("bench_stop");
    let mut command =
        command(&server.http_url(), "--table bench_stop.t --rate 20 --duration 2m --json");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let has_rows = || server.try_query("SELECT count() > 38 FROM bench_stop.t");
    wait_until("the first rows", || has_rows().is_ok_and(|answer| answer == b"1\n"));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let report = Run::from(child.wait_with_output().unwrap()).report();
    assert_eq!(report["check"]["passed"], true);
    assert!(report["inserts"].as_u64().unwrap() < 2400);
    assert_eq!(server.query("SHOW TABLES FROM bench_stop"), "");
}
