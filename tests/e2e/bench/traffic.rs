//! What it sends, read back from the table.

use weir_testbed::events::EventsTable;
use weir_testbed::{Authority, Terminator, Weir};

use super::{bench, passes, server_with};
use crate::common::WEIR;

/// True of a row only if each of its cells was read as it was meant.
const WELL_FORMED: &str = r#"toUUIDOrNull(id) IS NOT NULL AND match(provider_txn, '^[0-9]{18}$')
    AND match(round_ref, '^[0-9a-f]{24}$') AND match(order_ref, '^[0-9A-Za-z]{14}$')
    AND (session_ref = '' OR toUUIDOrNull(session_ref) IS NOT NULL)
    AND product_code = concat('product-', toString(product_id))
    AND account_name = concat(['shop', 'kiosk', 'café', '商店', '"a\\b"', 'tab\there']
        [account_id % 6 + 1], '-', toString(account_id))
    AND net_amount = paid_out - amount AND settle_ms - begin_ms BETWEEN 0 AND 60000
    AND ifNull(outcome_ms, settle_ms) = settle_ms
    AND intDiv(settle_ms, 1000) BETWEEN now() - 600 AND now() AND create_time > now() - 600"#;

#[test]
fn every_format_fills_the_events_table_on_both_wires() {
    let server = server_with("bench_formats");
    let (http, native) = (server.http_url(), server.native_url());
    let cases = [
        (&http, "--keep", 57),
        (&http, "--append --format rowbinary --reconnect", 57),
        (&http, "--append --format Native --compress --sorted --rows 100", 300),
        (&http, "--append --jdbc --threads 2", 3 * 2048),
        (&native, "--append", 57),
        (&native, "--append --compress --reconnect", 57),
    ];
    let mut total = 0;
    for (url, flags, rows) in cases {
        let report =
            passes(url, &format!("--table bench_formats.t --inserts 3 --senders 2 {flags}"));
        assert_eq!(report["check"]["found"]["keys"], rows, "{flags}");
        total += rows;
    }
    let counts = server.query(&format!(
        "SELECT count(), countIf({WELL_FORMED}), uniqExact(round_ref) FROM bench_formats.t"
    ));
    assert_eq!(counts, format!("{total}\t{total}\t{total}"));

    EventsTable::create(server, "bench_formats");
    let [ours, events] =
        ["t", "events"].map(|name| server.query(&format!("SHOW CREATE bench_formats.{name}")));
    assert_eq!(ours.replace("bench_formats.t", "bench_formats.events"), events);
}

#[test]
fn weir_passes_with_duplicates_and_late_rows_and_takes_all_on_its_fast_path() {
    let server = server_with("bench_weir");
    let key = "[tables.\"bench_weir.t\"]\nkey = [\"settle_ms\", \"id\", \"rev\"]\n";
    let weir = Weir::start(WEIR, &(server.weir_config() + key));
    let http = format!("http://127.0.0.1:{}", weir.http_port());
    let native = format!("tcp://127.0.0.1:{}", weir.native_port());
    let flags = "--table bench_weir.t --senders 2 --inserts 20 --duplicates 30%";
    let cases = [(&http, "--format RowBinary"), (&native, ""), (&http, "--late 5% --keep")];
    let mut duplicates = 0;
    for (url, more) in cases {
        let report = passes(url, &format!("{flags} {more}"));
        assert!((50..160).contains(&report["duplicates"].as_u64().unwrap()), "{report}");
        duplicates += report["duplicates"].as_u64().unwrap();
    }
    assert_eq!(weir.metric("weir_rows_total", &[("outcome", "duplicate")]), duplicates);
    assert_eq!(weir.metric("weir_server_parsed_inserts_total", &[]), 0);
    let late = "SELECT count() FROM bench_weir.t WHERE intDiv(settle_ms, 1000) < now() - 600";
    assert!((1..50).contains(&server.query_u64(late)));
}

#[test]
fn a_replay_sends_the_same_rows_again_with_any_number_of_senders() {
    let server = server_with("bench_replay");
    let flags = "--table bench_replay.t --inserts 6 --replay-from 1798190000000";
    passes(&server.http_url(), &format!("{flags} --keep --senders 1"));
    let again = bench(&server.native_url(), &format!("{flags} --append --no-check --senders 3"));
    assert_eq!(again.status, Some(0), "{}", again.stderr);
    let rows = "SELECT * EXCEPT create_time, count() AS n FROM bench_replay.t GROUP BY ALL";
    assert_eq!(server.query(&format!("SELECT count(), min(n), max(n) FROM ({rows})")), "114\t2\t2");
}

#[test]
fn an_open_loop_keeps_its_schedule_and_counts_the_wait_for_a_sender() {
    let server = server_with("bench_pace");
    let run = |flags| passes(&server.http_url(), &format!("--table bench_pace.t {flags}"));
    let slow = run("--rate 10 --duration 500ms");
    assert_eq!(slow["inserts"], 5);
    assert!(slow["seconds"].as_f64().unwrap() >= 0.4);

    // All are due at once, so the last has waited for the whole run.
    let rushed = run("--rate 1000000 --inserts 30 --senders 1");
    let whole_ms = rushed["seconds"].as_f64().unwrap() * 1000.0;
    assert!(rushed["latency_ms"]["max"].as_f64().unwrap() > whole_ms / 2.0, "{rushed}");

    let text = bench(&server.http_url(), "--table bench_pace.t --duration 200ms").stdout;
    assert!(text.contains("closed loop") && text.contains("passed: "), "{text}");
    assert_eq!(server.query("SHOW TABLES FROM bench_pace"), "");
}

#[test]
fn tls_and_credentials_work_on_both_wires() {
    let server = server_with("bench_tls");
    let schema = bench(&server.http_url(), "--table bench_tls.t --schema").stdout;
    server.query(&schema);
    let authority = Authority::create();
    let ports = [server.http_port(), server.native_port()];
    let front = Terminator::start(&ports, &authority.issue("front"), None);
    let trust = format!("--ca-file {}", authority.ca_file().display());
    for (at, scheme) in ["https", "tls"].into_iter().enumerate() {
        let url = format!("{scheme}://127.0.0.1:{}", front.port(at));
        let flags = "--table bench_tls.t --append --inserts 2 --user sink --password";
        passes(&url, &format!("{flags} sink-secret {trust}"));
        bench(&url, &format!("{flags} wrong {trust}")).assert_failed(1, "Code: 516");
    }
    assert_eq!(server.query_u64("SELECT count() FROM bench_tls.t"), 4 * 19);
    let stranger = Authority::create();
    let flags = format!("--table bench_tls.other --ca-file {}", stranger.ca_file().display());
    bench(&format!("https://127.0.0.1:{}", front.port(0)), &flags).assert_failed(1, "trusted CA");
}
