//! INSERTs that weir does not decode: they get ClickHouse's result, and none goes around a key.

use weir_testbed::http::Request;

use crate::twins::{Twins, insert, keyed, sql};

const TABLE: &str =
    "(id UInt64, s String DEFAULT 'none', at DateTime DEFAULT now()) ENGINE MergeTree ORDER BY id";

#[test]
fn expressions_and_rare_formats_are_parsed_by_the_server_and_still_deduplicated() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", TABLE);
    let parquet = twins
        .bed
        .server
        .query_bytes("SELECT number + 10 AS id, 'p' AS s FROM numbers(3) FORMAT Parquet");
    let requests = [
        sql("INSERT INTO t VALUES (3, DEFAULT, DEFAULT), (1 + 1, upper('a'), DEFAULT)"),
        insert("t", "Parquet", parquet).param("limit", "1"),
        insert("t", "TSKV", "id=20\n"),
        insert("t", "JSONEachRow", "{\"id\":\"junk\"}\n{\"id\":30}\n")
            .param("input_format_allow_errors_num", "1"),
    ];
    for request in &requests {
        assert_eq!(twins.agree(request), None);
    }
    twins.weir.flush();
    // The omitted `now()` of the copies differs from the stored one, and must not count.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    for request in requests {
        twins.weir.send(&request.param("database", "behind")).into_result().unwrap();
    }
    twins.weir.flush();
    let rows = |database| {
        twins
            .bed
            .server
            .query(&format!("SELECT id, s, at > now() - 600 FROM {database}.t ORDER BY id"))
    };
    assert_eq!(rows("behind"), rows("direct"));
    assert_eq!(twins.weir.metric("weir_rows_total", &[("outcome", "duplicate")]), 7);
    for (reason, count) in [("format", 4), ("syntax", 2), ("value", 2)] {
        assert_eq!(
            twins.weir.metric("weir_server_parsed_inserts_total", &[("reason", reason)]),
            count
        );
    }
}

#[test]
fn without_a_key_they_pass_through_and_are_counted_by_reason() {
    let twins = Twins::start("");
    twins.create("u", "(id UInt64) ENGINE MergeTree ORDER BY id");
    twins.create("log", "(id UInt64) ENGINE Log");
    twins.create("rich", "(id UInt64, lapse IntervalSecond) ENGINE MergeTree ORDER BY id");
    for (table, reason, request) in [
        ("u", "format", insert("u", "TSKV", "id=1\n")),
        ("u", "setting", insert("u", "CSV", "2").param("input_format_csv_trim_whitespaces", "0")),
        ("log", "engine", insert("log", "CSV", "1")),
        ("rich", "type", insert("rich", "CSV", "1,5")),
    ] {
        assert_eq!(twins.agree(&request), None);
        let labels = [("table", &*format!("behind.{table}")), ("reason", reason)];
        assert_eq!(twins.weir.metric("weir_unbatched_inserts_total", &labels), 1, "{reason}");
    }
    assert_eq!(twins.bed.server.query("SELECT lapse FROM behind.rich"), "5");
    assert_eq!([twins.same_rows("u"), twins.same_rows("log")], [2, 1]);
}

#[test]
fn what_cannot_be_checked_against_a_key_is_refused_with_the_reason() {
    let limit = "[limits]\nmax_insert_bytes = \"100KiB\"\n";
    let twins = Twins::start(
        &[&keyed("t", &["id"]), &keyed("rich", &["id"]), &keyed("u", &["typo"]), limit].concat(),
    );
    ["t", "u"].iter().for_each(|table| twins.create(table, TABLE));
    twins.create("rich", "(id UInt64, lapse IntervalSecond) ENGINE MergeTree ORDER BY id");
    let form = "--b\r\nContent-Disposition: form-data; name=\"query\"\r\n\r\nINSERT INTO t (id) VALUES (1)\r\n--b--\r\n";
    let remote = format!("remote('127.0.0.1:{}', behind.t)", twins.bed.server.native_port());
    for (request, reason) in [
        (insert("rich", "CSV", "1,5"), "IntervalSecond"),
        (insert("u", "CSV", "1,a,0"), "no column \"typo\""),
        (
            sql(format!(
                "INSERT INTO t (id) SELECT * FROM input('a UInt8') FORMAT CSV {}",
                "1\n".repeat(60_000)
            )),
            "max_insert_bytes",
        ),
        (insert("t", "TSKV", "id=1\n").basic_auth("sink", "sink-secret"), "CREATE TEMPORARY TABLE"),
        (insert("t", "CSV", "id=1\n").param("input_format", "TSKV"), "input_format"),
        (sql("INSERT INTO t (* EXCEPT STRICT (s, at)) VALUES (1)"), "which columns"),
        (sql("INSERT INTO t (id) SELECT a FROM input('a ' || 'UInt8') FORMAT CSV 1"), "input()"),
        (sql(format!("INSERT INTO FUNCTION {remote} (id) VALUES (1)")), "function"),
        (
            sql("INSERT INTO t (id) SETTINGS database = 'behind' VALUES (1)"),
            "cannot read the statement",
        ),
        (sql(form).header("Content-Type", "multipart/form-data; boundary=b"), "plain POST"),
        (Request::new("PUT", "/behind/t.csv").body("1,a,0"), "plain POST"),
        (sql("anything").header("Content-Encoding", "xz"), "Content-Encoding"),
    ] {
        let refusal =
            twins.weir.send(&request.param("database", "behind")).into_result().expect_err(reason);
        assert!(refusal.message.contains(reason), "{reason}: {refusal}");
    }
    let by_get = Request::get("/").param("query", "INSERT INTO t (id) VALUES (1)");
    assert_eq!(twins.agree(&by_get), Some(164));
    assert_eq!(["t", "u", "rich"].map(|table| twins.rows(table)[1].len()), [0; 3]);
}

#[test]
fn a_body_past_the_limit_streams_through_to_a_table_without_a_key() {
    let twins = Twins::start("[limits]\nmax_insert_bytes = \"1MiB\"\n");
    twins.create("u", "(id UInt64, s String) ENGINE MergeTree ORDER BY id");
    let rows: String = (0..8000).map(|id| format!("{id},{}\n", "x".repeat(1000))).collect();
    let request = insert("behind.u", "CSV", rows).param("async_insert", "0");
    assert!(
        !request
            .clone()
            .cut_after(7_000_000)
            .send(twins.weir.http_port())
            .is_ok_and(|reply| reply.status == 200)
    );
    for request in [request.clone(), request.chunked(60_000)] {
        twins.weir.send(&request).into_result().unwrap();
    }
    assert_eq!(
        twins.bed.server.query("SELECT count(), sum(length(s)) FROM behind.u"),
        "16000\t16000000"
    );
}

#[test]
fn keys_added_by_insert_select_are_not_stored_again() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", "(id UInt64) ENGINE MergeTree ORDER BY id");
    let run = |statement: &str| twins.weir.send(&sql(statement)).into_result().unwrap().text();
    run("INSERT INTO behind.t VALUES (1)");
    twins.weir.flush();
    weir_testbed::wait_until("a warm filter", || {
        twins.count("weir_slices_warmed_total", "t") == 64
    });
    run("INSERT INTO behind.t SELECT 2");
    run("INSERT INTO behind.t VALUES (2), (3)");
    assert_eq!(
        run("SELECT groupArray(id) FROM (SELECT id FROM behind.t ORDER BY id)"),
        "[1,2,3]\n"
    );
}

/// Up to 25.5 a server ignores a URL parameter that ends in `_format` if the request has a file.
#[test]
fn the_server_parses_under_a_setting_that_is_named_like_a_description_of_external_data() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", "(id UInt32, at DateTime) ENGINE MergeTree ORDER BY id");
    let request = insert("t", "TSKV", "id=1\tat=03/04/2026 05:06:07\n");
    assert_eq!(twins.agree(&request.param("date_time_input_format", "best_effort_us")), None);
    assert_eq!(
        (twins.same_rows("t"), twins.count("weir_server_parsed_inserts_total", "t")),
        (1, 1)
    );
    assert_eq!(twins.bed.server.query("SELECT at FROM behind.t"), "2026-03-04 05:06:07");
}
