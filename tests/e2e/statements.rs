//! Statements that pass through see the rows that weir has acknowledged.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use weir_testbed::http::Request;

use crate::twins::{Twins, keyed, sql};

const TABLE: &str = "(id UInt64, s String) ENGINE MergeTree ORDER BY id";

/// Runs a script on both sides, and asserts that each statement gets the same answer.
#[track_caller]
fn assert_same_answers(twins: &Twins, script: &[&str], request: impl Fn(&str) -> Request) {
    for statement in script {
        let [direct, behind] =
            twins.send(&request(statement)).map(|reply| reply.into_result().map(|ok| ok.text()));
        assert_eq!(behind.expect(statement), direct.expect(statement), "{statement}");
    }
}

#[test]
fn reads_and_ddl_come_after_the_inserts_before_them() {
    let twins = Twins::start(&keyed("t", &["id"]));
    let script = [
        "CREATE TABLE X (id UInt64, s String) ENGINE MergeTree ORDER BY id",
        "CREATE TABLE X_sums (total UInt64) ENGINE MergeTree ORDER BY ()",
        "CREATE MATERIALIZED VIEW X_feed TO X_sums AS SELECT sum(id) AS total FROM X",
        "CREATE VIEW X_report AS SELECT sum(total) FROM X_sums",
        "INSERT INTO X VALUES (1, 'a')",
        "SELECT * FROM X",
        "INSERT INTO X VALUES (2, 'b')",
        "SELECT * FROM X_report",
        "INSERT INTO X VALUES (3, 'c')",
        "ALTER TABLE X RENAME COLUMN s TO name",
        "INSERT INTO X (id, name) VALUES (4, 'd')",
        "ALTER TABLE X ADD COLUMN first UInt8 DEFAULT 7 FIRST",
        "INSERT INTO X VALUES (8, 5, 'e')",
        "DELETE FROM X WHERE id = 5",
        "SELECT * FROM X ORDER BY id",
        "INSERT INTO X VALUES (8, 6, 'f')",
        "TRUNCATE TABLE X",
        "INSERT INTO X VALUES (8, 1, 'again')",
        "SELECT * FROM X",
        "INSERT INTO X VALUES (8, 7, 'g')",
        "DROP TABLE X",
        "DROP VIEW X_feed",
        "CREATE TABLE X (id UInt8) ENGINE MergeTree ORDER BY id",
        "INSERT INTO X VALUES (1)",
        "SELECT * FROM X",
    ];
    for table in ["t", "u"] {
        assert_same_answers(&twins, &script, |statement| sql(statement.replace('X', table)));
        assert_eq!(twins.count("weir_inserts_total", table), 9);
    }
}

#[test]
fn other_users_and_other_tables_do_not_break_up_batches() {
    let twins = Twins::start("");
    ["u", "other"].iter().for_each(|table| twins.create(table, TABLE));
    let run = |request: Request| {
        twins.weir.send(&request.param("database", "behind")).into_result().unwrap().text()
    };
    for id in 0..5 {
        run(sql(format!("INSERT INTO u VALUES ({id}, '')")));
        assert_eq!(run(sql("SELECT count() FROM u").basic_auth("reader", "reader-secret")), "0\n");
        for own in ["SELECT 1", "DESCRIBE u", "SELECT count() FROM other", "TRUNCATE other"] {
            run(sql(own));
        }
    }
    assert_eq!(run(sql("SELECT count() FROM u")), "5\n");
    assert_eq!(twins.count("weir_blocks_total", "u"), 1);
}

#[test]
fn a_session_keeps_its_database_settings_and_temporary_tables() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", TABLE);
    let run = |statement: &str| {
        twins.weir.send(&sql(statement).param("session_id", "one")).into_result().unwrap().text()
    };
    run("USE behind");
    run("INSERT INTO t FORMAT CSV 1,a");
    run("SET format_csv_delimiter = ';'");
    run("INSERT INTO t FORMAT CSV 2;b,c");
    run("CREATE TEMPORARY TABLE t (id UInt64, s String)");
    run("INSERT INTO t FORMAT CSV 3;temporary");
    assert_eq!(run("SELECT s FROM t"), "temporary\n");
    assert_eq!(run("SELECT s FROM behind.t ORDER BY id"), "a\nb,c\n");
    assert_eq!(twins.count("weir_inserts_total", "t"), 2);
}

#[test]
fn rows_with_one_sorting_key_keep_their_order() {
    let twins = Twins::start("");
    twins.create(
        "u",
        "(id UInt8, s String, n UInt8 DEFAULT length(s)) ENGINE ReplacingMergeTree ORDER BY id",
    );
    let script = [
        "INSERT INTO u VALUES (1, 'first', 0), (2, 'first', 0), (3, 'first', 0)",
        "INSERT INTO u (id, s) VALUES (1, 'other columns'), (2, 'other columns')",
        "INSERT INTO u VALUES (1, 'last', 0)",
        "INSERT INTO u VALUES (3, upper('unbatched'), 0)",
        "SELECT * FROM u FINAL ORDER BY id",
    ];
    assert_same_answers(&twins, &script, |statement| sql(statement));
}

#[test]
fn a_key_with_other_content_is_a_dead_letter_or_a_correction() {
    let versioned =
        format!("{}version = \"v\"\nignore = [\"note\"]\n", keyed("versioned", &["id"]));
    let twins =
        Twins::start(&[keyed("plain", &["id"]), keyed("replacing", &["id"]), versioned].concat());
    let run = |statement: String| twins.weir.send(&sql(statement)).into_result().unwrap().text();
    for (table, engine, current, outcomes) in [
        ("plain", "MergeTree", "1", [1, 1, 0, 3]),
        ("replacing", "ReplacingMergeTree", "2", [4, 1, 0, 0]),
        ("versioned", "ReplacingMergeTree(v)", "3", [2, 2, 1, 0]),
    ] {
        twins.create(
            table,
            &format!("(id UInt8, v UInt8, note String) ENGINE {engine} ORDER BY id"),
        );
        for rows in ["(1, 1, 'a'), (1, 1, 'a')", "(1, 3, 'a')", "(1, 3, 'b'), (1, 2, 'a')"] {
            run(format!("INSERT INTO behind.{table} VALUES {rows}"));
            twins.weir.flush();
        }
        let last = if table == "plain" { "" } else { "FINAL" };
        assert_eq!(run(format!("SELECT v FROM behind.{table} {last}")).trim(), current, "{table}");
        let count = |outcome| {
            twins.weir.metric(
                "weir_rows_total",
                &[("table", &format!("behind.{table}")), ("outcome", outcome)],
            )
        };
        assert_eq!(
            ["stored", "duplicate", "stale", "dead_lettered"].map(count),
            outcomes,
            "{table}"
        );
    }
}

#[test]
fn an_error_in_the_middle_of_a_reply_keeps_its_text() {
    let twins = Twins::start("");
    let failing =
        "SELECT throwIf(number = 30, 'boom') + sleep(0.001) FROM system.numbers FORMAT CSV";
    let path = "/?max_block_size=1&max_threads=1&http_response_buffer_size=1";
    let request = format!(
        "POST {path} HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{failing}",
        failing.len()
    );
    for _ in 0..20 {
        let mut stream = TcpStream::connect(("127.0.0.1", twins.weir.http_port())).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.contains("Code: 395"), "{reply}");
        // Once the status is out, only the missing last chunk tells a client of the failure.
        // 24.8 itself sends that chunk.
        let ends_whole = twins.bed.server.version() == weir_testbed::Version::V24_8;
        assert!(
            ends_whole || !(reply.starts_with("HTTP/1.1 200") && reply.ends_with("\r\n0\r\n\r\n")),
            "{reply}"
        );
    }
}
