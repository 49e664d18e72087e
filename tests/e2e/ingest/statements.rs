//! What ClickHouse takes, a table with a key takes.

use super::{insert_into, on_server, same_stored, send_block};
use crate::access::wire::Login;
use crate::twins::{Twins, insert, keyed, sql};

/// Sends each to both, and then to weir again, which must find nothing but duplicates.
#[track_caller]
fn assert_taken_once(twins: &Twins, requests: &[weir_testbed::http::Request], rows: usize) {
    for request in requests {
        assert_eq!(twins.agree(request), None, "{request:?}");
        twins.weir.send(&request.clone().param("database", "behind")).into_result().unwrap();
    }
    assert_eq!(same_stored(twins, "t"), rows);
}

#[test]
fn empty_files_patterns_and_defaults_of_unlisted_columns_are_taken() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create(
        "t",
        "(id UInt64 DEFAULT length(raw) + a, a LowCardinality(UInt32) DEFAULT 7, b UInt32 DEFAULT a + m, \
         raw String EPHEMERAL 'xy', m UInt32 MATERIALIZED length(raw)) ENGINE MergeTree ORDER BY id",
    );
    let empty = ["Parquet", "Arrow", "ArrowStream", "ORC"].map(|format| {
        let query = format!("SELECT number AS id FROM numbers(0) FORMAT {format}");
        insert("t", format, twins.bed.server.query_bytes(&query))
    });
    assert_taken_once(&twins, &empty, 0);
    let allowed = ("insert_allow_materialized_columns", "1");
    let requests = [
        sql("INSERT INTO t (id, b) VALUES (1 + 1, NULL)"),
        sql("INSERT INTO t (*, raw) VALUES (3, 1, 2, 'abc')"),
        sql("INSERT INTO t (COLUMNS('^[ab]$'), t.id) VALUES (1, 2, 4)"),
        sql("INSERT INTO t (raw, * EXCEPT '^a') VALUES ('a', 5, 6)"),
        sql("INSERT INTO t (COLUMNS(b, id)) VALUES (1, 6)"),
        sql("INSERT INTO t VALUES (7, 1, 2)").params(&[allowed]),
        sql("INSERT INTO t (id, m) VALUES (8, 40)").params(&[allowed]),
        sql("INSERT INTO t (raw) VALUES ('abcd'), ('abcde')"),
        sql("INSERT INTO t (id) VALUES (20)").param("materialized_views_ignore_errors", "1"),
        sql("INSERT INTO t (id) VALUES (21)").param("optimize_on_insert", "0"),
    ];
    assert_taken_once(&twins, &requests, 11);
    let brotli = sql("SELECT 22 FORMAT CSV").param("enable_http_compression", "1");
    let brotli = twins.bed.server.send(&brotli.header("Accept-Encoding", "br")).body;
    let brotli = insert_into("t (id) FORMAT CSV", brotli).header("Content-Encoding", "br");
    assert_taken_once(&twins, &[brotli], 12);
    send_block(&twins, Login::of("default", ""), "INSERT INTO t (*, raw) VALUES", 30);
    assert_eq!(same_stored(&twins, "t"), 13);
    for refused in
        ["INSERT INTO t (id, m) VALUES (9, 9)", "INSERT INTO t (*, id) VALUES (9, 9, 9, 9)"]
    {
        assert!(twins.agree(&sql(refused)).is_some(), "{refused}");
    }
}

#[test]
fn rows_made_from_input_are_checked_against_the_key() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create(
        "t",
        "(id UInt64, s String DEFAULT 'none', at DateTime) ENGINE MergeTree ORDER BY id",
    );
    twins.create("names", "(id UInt64, name String) ENGINE MergeTree ORDER BY id");
    twins.agree(&sql("INSERT INTO names VALUES (6, 'pending')"));
    let row_binary = [&1_u64.to_le_bytes()[..], b"\x01a"].concat();
    let requests = [
        insert_into(
            "t (id, s) SELECT id, s FROM input('id UInt64, s String') FORMAT RowBinary",
            row_binary,
        ),
        insert_into(
            "t SELECT n + 1, nullIf(s, ''), n FROM input('n UInt8, s String') FORMAT CSV",
            "1,\n2,b",
        ),
        insert_into(
            "t (id, at) SELECT * FROM input('n String, at String') FORMAT CSV",
            "4,2026-01-01 20:00:00",
        )
        .param("session_timezone", "Asia/Tokyo"),
        insert_into(
            "t SELECT * FROM input('a UInt8, b String, c DateTime') FORMAT TSV",
            "5\tc\t2026-01-01 00:00:00",
        ),
        insert_into(
            "t (id, s) SELECT i.id, name FROM input('id UInt64') AS i JOIN names USING id FORMAT CSV",
            "6",
        ),
        insert_into(
            "t (id) SELECT n FROM input('n UInt8') SETTINGS format_csv_delimiter = ';' FORMAT CSVWithNames",
            "x;n\n0;7",
        ),
        insert_into("t (id) SELECT n FROM input('n UInt8') FORMAT CSV", ""),
    ];
    assert_taken_once(&twins, &requests, 7);
    let native =
        "INSERT INTO t (id, s) SELECT n * 2, s FROM input('n UInt32, s String') FORMAT Native";
    send_block(&twins, Login::of("default", ""), native, 50);
    assert_eq!(same_stored(&twins, "t"), 8);
    assert_eq!(
        twins.agree(&insert_into("t SELECT n FROM input('n UInt8') FORMAT CSV", "9")),
        Some(20)
    );

    // This table has the name of one with a key.
    on_server(
        &twins,
        "CREATE TABLE IF NOT EXISTS default.t (id UInt64) ENGINE MergeTree ORDER BY id",
    );
    for head in ["t SELECT * FROM input('n UInt8')", "t SELECT n + {p:UInt8} FROM input('n UInt8')"]
    {
        twins
            .weir
            .send(&insert_into(&format!("{head} FORMAT CSV"), "1").param("param_p", "1"))
            .into_result()
            .unwrap();
    }
    assert_eq!(twins.bed.server.query("SELECT count() FROM default.t"), "2");
}
