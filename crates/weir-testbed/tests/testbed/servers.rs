//! The servers' life cycle and the HTTP client.

use std::time::Duration;

use weir_testbed::http::{Connection, Request, lz4};
use weir_testbed::{ClickHouse, Redis, Version};

#[test]
fn clickhouse_keeps_its_zone_ports_and_rows_through_faults() {
    let server = ClickHouse::builder().time_zone("Asia/Shanghai").start();
    server.query("CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n");
    server.insert("INSERT INTO t FORMAT RowBinary", &[], &[1, 2]).unwrap();

    server.freeze();
    let mut connection = Connection::open(server.http_port()).unwrap();
    connection.set_timeout(Duration::from_millis(200)).unwrap();
    assert!(connection.send(&Request::get("/ping")).is_err());
    server.thaw();
    assert_eq!(server.query_u64("SELECT count() FROM t"), 2);

    server.kill();
    assert!(Connection::open(server.http_port()).is_err());
    server.restart();
    assert_eq!(server.query("SELECT sum(n), timezone() FROM t"), "3\tAsia/Shanghai");
}

#[test]
fn users_have_their_stated_rights() {
    let server = ClickHouse::shared();
    server.query("CREATE TABLE rights (n UInt8) ENGINE = MergeTree ORDER BY n");
    let code = |user, password, sql: &str| {
        let request = Request::post("/").basic_auth(user, password).body(sql);
        server.send(&request).exception_code()
    };
    let insert = "INSERT INTO rights VALUES (1)";
    assert_eq!(code("sink", "sink-secret", insert), None);
    assert_eq!(code("sink", "sink-secret", "DROP TABLE rights"), Some(497));
    assert_eq!(code("sink", "wrong", insert), Some(516));
    assert_eq!(code("reader", "reader-secret", insert), Some(164));
    assert_eq!(code("reader", "reader-secret", "SELECT * FROM rights"), None);
}

#[test]
fn lz4_framing_agrees_with_clickhouse_in_both_directions() {
    let server = ClickHouse::shared();
    let ask = |method| {
        let request = Request::post("/")
            .params(&[("compress", "1"), ("decompress", "1")])
            .param("network_compression_method", method)
            .body(lz4::encode(b"SELECT repeat('a', 99)"));
        server.send(&request.chunked(7)).body
    };
    let mut framed = ask("LZ4");
    assert_eq!(lz4::decode(&framed).unwrap(), ("a".repeat(99) + "\n").as_bytes());
    // Older servers answer in LZ4 whatever is asked.
    let expected = match server.version() {
        Version::V26_11 => Err(lz4::FrameError::Method(0x90)),
        _ => lz4::decode(&framed),
    };
    assert_eq!(lz4::decode(&ask("ZSTD")), expected);
    framed[0] ^= 1;
    assert_eq!(lz4::decode(&framed), Err(lz4::FrameError::Checksum));
}

#[test]
fn a_cut_body_reaches_the_server_as_cut() {
    let server = ClickHouse::shared();
    server.query("CREATE TABLE cut (n UInt8) ENGINE = MergeTree ORDER BY n");
    let sized =
        Request::post("/").param("query", "INSERT INTO cut FORMAT RowBinary").body([1, 2, 3]);
    for request in [sized.clone(), sized.chunked(1)] {
        let reply = request.cut_after(2).send(server.http_port());
        assert!(!reply.is_ok_and(|reply| reply.status == 200));
    }
    assert_eq!(server.query_u64("SELECT count() FROM cut"), 0);
}

#[test]
fn redis_answers_and_restarts_empty() {
    let redis = Redis::start();
    assert_eq!(redis.command(&["RPUSH", "list", "a", "b c"]), "2");
    assert_eq!(redis.command(&["LRANGE", "list", "0", "-1"]), "a\nb c");
    assert_eq!(redis.command(&["GET", "missing"]), "");
    redis.restart();
    assert_eq!(redis.command(&["DBSIZE"]), "0");
}
