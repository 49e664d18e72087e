//! Loads that have run other proxies out of memory.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Mutex;
use std::thread;

use flate2::Compression;
use flate2::write::GzEncoder;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use weir_testbed::http::{Connection, Request};

use super::stage::{MIB, Stage, block, insert, rows};

const BUDGET: &str = "memory = '256MiB'";

#[test]
#[ignore = "full size: `cargo xtask test -- --ignored`"]
fn two_hundred_large_bodies_at_a_stalled_server_stay_within_the_budget() {
    bodies_of_10_mb_at_a_stalled_server(200);
}

#[test]
fn thirty_large_bodies_at_a_stalled_server_stay_within_the_budget() {
    bodies_of_10_mb_at_a_stalled_server(30);
}

/// chproxy #428.
fn bodies_of_10_mb_at_a_stalled_server(senders: usize) {
    const ROW_BYTES: usize = 100_000;
    let stage = Stage::start(BUDGET);
    // Permission is cached, as it would be for a client that has been writing.
    stage.stream("t", "RowBinary", "", [rows(0..1, ROW_BYTES)].iter(), true).unwrap();
    stage.send_blocks("t", [block(0..1, ROW_BYTES)].into_iter(), true).unwrap();
    let acknowledged = Mutex::new(Vec::new());
    // The senders share 99 rows, and each has one of its own.
    let shared = rows(0..99, ROW_BYTES);
    let send = |sender: usize| {
        let own = rows(100 + sender..101 + sender, ROW_BYTES);
        let outcome = if sender.is_multiple_of(10) {
            let blocks = [block(0..99, ROW_BYTES), block(100 + sender..101 + sender, ROW_BYTES)];
            stage.send_blocks("t", blocks.into_iter(), true).map_err(|error| error.to_string())
        } else {
            let reply = stage.stream("t", "RowBinary", "", [&shared, &own].iter(), true).unwrap();
            if reply.starts_with("HTTP/1.1 200") { Ok(()) } else { Err(reply) }
        };
        match outcome {
            Ok(()) => acknowledged.lock().unwrap().push(100 + sender),
            Err(reply) => {
                assert!(
                    ["Code: 241", "Code: 210", "timed out"]
                        .iter()
                        .any(|error| reply.contains(error)),
                    "{reply}"
                )
            }
        }
    };
    stage.insert("calm", "CSV", "0,x").into_result().unwrap();
    stage.bed.server.freeze();
    let calm = stage.beside_a_calm_client(|| {
        thread::scope(|scope| {
            (0..senders).for_each(|sender| drop(scope.spawn(move || send(sender))))
        });
    });
    stage.bed.server.thaw();
    let mut acknowledged = acknowledged.into_inner().unwrap();
    acknowledged.sort_unstable();
    assert!(!acknowledged.is_empty());
    assert_eq!(stage.stored("t")[..2], [99 + acknowledged.len(); 2]);
    let own = stage.bed.server.query("SELECT id FROM t WHERE id >= 100 ORDER BY id");
    assert_eq!(Vec::from_iter(own.lines().map(|id| id.parse::<usize>().unwrap())), acknowledged);
    assert_eq!(stage.stored("calm")[0], calm);
    stage.assert_peak_below(256 * MIB);
}

#[test]
fn idle_connections_long_heads_and_a_body_that_expands_to_2_gib_leave_others_served() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let stage = Stage::start(&format!("{BUDGET}\nmax_decompressed_bytes = '1GiB'"));
    let connect = |port| TcpStream::connect(("127.0.0.1", port)).unwrap();
    let zeros = vec![0; 16 * MIB];
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&zeros[..MIB]).unwrap();
    let bombs = [
        ("gzip", gzip.finish().unwrap().repeat(2048)),
        ("zstd", zstd::bulk::compress(&zeros, 1).unwrap().repeat(128)),
    ];
    let calm = stage.beside_a_calm_client(|| {
        let idle = (0..5000).map(|_| {
            let mut connection = Connection::open(stage.weir.http_port()).unwrap();
            assert_eq!(connection.send(&Request::get("/ping")).unwrap().status, 200);
            connection
        });
        let mut idle: Vec<_> = idle.collect();
        let _silent: Vec<_> = (0..1000).map(|_| connect(stage.weir.native_port())).collect();
        let head = [&b"GET /?query="[..], &vec![b'x'; MIB]].concat();
        let unfinished = (0..300).map(|_| connect(stage.weir.http_port()));
        // weir closes those for which it has no room.
        let _unfinished: Vec<_> =
            unfinished.inspect(|mut socket| drop(socket.write_all(&head))).collect();
        for (encoding, bomb) in &bombs {
            let request = insert("t", "JSONEachRow").header("Content-Encoding", encoding);
            let refusal = stage.weir.send(&request.body(bomb.clone())).into_result().unwrap_err();
            assert!(refusal.message.contains("[limits]"), "{refusal}");
        }
        assert!(idle.iter_mut().all(|connection| connection.send(&Request::get("/ping")).is_ok()));
    });
    assert_eq!((stage.stored("t")[0], stage.stored("calm")[0]), (0, calm));
    stage.assert_peak_below(256 * MIB);
}
