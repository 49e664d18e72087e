//! Each limit, set low.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use weir_testbed::http::{Connection, Reply, Request};
use weir_testbed::wait_until;
use weir_wire::Code;

use super::stage::{MIB, Stage, block, insert, rows};

#[track_caller]
fn assert_past(reply: Reply, limit: &str) {
    let refusal = reply.into_result().unwrap_err();
    assert!(refusal.code == 290 && refusal.message.contains(limit), "{limit}: {refusal}");
}

#[test]
fn an_insert_past_a_limit_is_refused_by_its_name_and_stores_nothing() {
    let stage = Stage::start(
        "max_insert_bytes = '256KiB'\nmax_block_bytes = '1MiB'\nmax_body_bytes = '2MiB'\n\
         max_decompressed_bytes = '3MiB'\nmax_string_bytes = '2000B'\nmax_nesting = 3\nmax_columns = 4",
    );
    let many = || insert("t", "RowBinary").body(rows(0..2500, 1000));
    assert_past(stage.weir.send(&many()), "max_body_bytes");
    assert_past(stage.weir.send(&many().chunked(60_000)), "max_body_bytes");
    let packed = zstd::bulk::compress(&rows(0..3500, 1000), 1).unwrap();
    let packed = insert("t", "RowBinary").header("Content-Encoding", "zstd").body(packed);
    assert_past(stage.weir.send(&packed), "max_decompressed_bytes");
    for before in [1, 500] {
        let data = [rows(0..before, 1000), rows(900..901, 2001)].concat();
        assert_past(stage.insert("t", "RowBinary", data), "max_string_bytes");
    }
    for (blocks, size, limit) in [(1, 1100, "max_block_bytes"), (9, 500, "max_decompressed_bytes")]
    {
        let blocks = (0..blocks).map(|_| block(0..size, 1000));
        let refusal = stage.send_blocks("t", blocks, true).unwrap_err();
        assert!(refusal.to_string().contains(limit), "{refusal}");
    }
    for (table, columns, row, limit) in [
        ("deep", "a Array(Array(Array(Array(UInt8))))", "([])", "max_nesting"),
        ("wide", "a Int8, b Int8, c Int8, d Int8, e Int8", "(1,2,3,4,5)", "max_columns"),
    ] {
        stage
            .bed
            .server
            .query(&format!("CREATE TABLE {table} ({columns}) ENGINE MergeTree ORDER BY ()"));
        assert_past(stage.insert(table, "Values", row), limit);
    }
    stage.insert("t", "RowBinary", rows(7..8, 2000)).into_result().unwrap();
    assert_eq!(stage.stored("t"), [1, 1, 2000]);
}

#[tokio::test]
async fn a_connection_too_many_gets_a_retriable_error() {
    let stage = Stage::start("max_connections = 2");
    let http = [(); 2].map(|()| Connection::open(stage.weir.http_port()).unwrap());
    let _native = [stage.connect().await.unwrap(), stage.connect().await.unwrap()];
    assert_eq!(stage.insert("t", "CSV", "1,x").exception_code(), Some(202));
    let refusal = stage.connect().await.err().unwrap();
    assert_eq!(refusal.code(), Some(Code::TOO_MANY_SIMULTANEOUS_QUERIES));
    drop(http);
    wait_until("room", || stage.insert("t", "CSV", "1,x").status == 200);
}

#[tokio::test]
async fn idle_and_slow_clients_are_sent_away() {
    let stage =
        Stage::start("idle_timeout = '2s'\nnative_idle_timeout = '2s'\nslow_client_timeout = '1s'");
    let say = |text: &str| {
        let mut socket = TcpStream::connect(("127.0.0.1", stage.weir.http_port())).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(25))).unwrap();
        socket.write_all(text.as_bytes()).unwrap();
        socket
    };
    let until_closed = |mut socket: TcpStream| {
        let mut all = Vec::new();
        socket.read_to_end(&mut all).expect("the connection stays open");
        String::from_utf8_lossy(&all).into_owned()
    };
    let (mut idle, mut slow) = (stage.connect().await.unwrap(), stage.connect().await.unwrap());
    // The first byte of a query.
    slow.link.write(&[1]).await.unwrap();
    let silent = [say(""), say("GET /ping HT")];
    let paused = say("POST / HTTP/1.1\r\nContent-Length: 99\r\n\r\nINSERT INTO t VALUES (1,'x')");
    let endless = "SELECT+repeat('x',9999)+FROM+system.numbers+SETTINGS+max_block_size=99";
    let _deaf = say(&format!("GET /?query_id=deaf&query={endless} HTTP/1.1\r\n\r\n"));

    assert!(until_closed(paused).contains("Code: 209"));
    assert!(silent.into_iter().map(until_closed).all(|heard| !heard.contains("200")));
    assert_eq!(slow.receive().await.unwrap_err().code(), Some(Code::SOCKET_TIMEOUT));
    assert!(idle.receive().await.unwrap_err().to_string().contains("closed"));
    let running = "SELECT count() FROM system.processes WHERE query_id = 'deaf'";
    wait_until("the unread query's end", || stage.bed.server.query_u64(running) == 0);
    assert_eq!(stage.stored("t"), [0; 3]);
    assert_eq!(stage.weir.send(&Request::get("/ping")).status, 200);
    stage.assert_peak_below(128 * MIB);
}
