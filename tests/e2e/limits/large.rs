//! INSERTs that are larger than `max_insert_bytes`.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use weir_testbed::http::lz4;

use super::stage::{MIB, Stage, block, insert, rows};

#[test]
#[ignore = "full size: `cargo xtask test -- --ignored`"]
fn a_gigabyte_reaches_a_keyed_table_once_in_bounded_memory() {
    reaches_a_keyed_table_once(1024);
}

#[test]
fn a_body_as_large_as_the_budget_reaches_a_keyed_table_once() {
    reaches_a_keyed_table_once(256);
}

fn reaches_a_keyed_table_once(mibs: usize) {
    const ROW_BYTES: usize = 64 << 10;
    let stage = Stage::start("memory = '256MiB'");
    // Each MiB starts with the last row of the one before.
    let body = |mibs| (0..mibs).map(|at| rows(at * 15..at * 15 + 16, ROW_BYTES));
    let calm = stage.beside_a_calm_client(|| {
        let cut = stage.stream("t", "RowBinary", "", body(40), false).unwrap();
        assert!(cut.contains("Code: 33"), "{cut}");
        assert_eq!(stage.stored("t"), [0; 3]);
        let reply = stage.stream("t", "RowBinary", "", body(mibs), true).unwrap();
        assert!(
            reply.starts_with("HTTP/1.1 200")
                && reply.contains(&format!(r#"written_rows":"{}""#, mibs * 16)),
            "{reply}"
        );
    });
    let distinct = mibs * 15 + 1;
    assert_eq!(stage.stored("t"), [distinct, distinct, distinct * ROW_BYTES]);
    assert_eq!(stage.stored("calm")[0], calm);
    stage.assert_peak_below(256 * MIB);
}

#[test]
fn a_large_insert_is_taken_whole_or_not_at_all_on_both_wires() {
    let stage = Stage::start("max_insert_bytes = '256KiB'");
    let text = "x".repeat(1000);
    let json = |ids: std::ops::Range<usize>| {
        ids.map(|id| format!("{{\"id\":{id},\"s\":\"{text}\"}}\n")).collect::<String>()
    };
    let gzip = |data: String| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(data.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let gzipped = || insert("t", "JSONEachRow").header("Content-Encoding", "gzip");
    let blocks =
        |first: usize| (0..5).map(move |at| block(first + at * 600..first + at * 600 + 600, 1000));

    let bad_end = stage.insert("t", "JSONEachRow", json(0..3000) + "{\"id\":");
    assert!(bad_end.text().contains("while reading the value of key id"), "{}", bad_end.text());
    let mut cut = gzip(json(0..3000));
    cut.truncate(cut.len() - 9);
    assert_eq!(stage.weir.send(&gzipped().body(cut)).exception_code(), Some(354));
    stage.send_blocks("t", blocks(0), false).unwrap();
    assert_eq!(stage.stored("t"), [0; 3]);

    // Each of these repeats a third of the one before.
    let csv = (6000..9000).map(|id| format!("{text},{id}\n")).collect::<String>();
    let framed = insert("t", "RowBinary").param("decompress", "1");
    for request in [
        insert("t", "JSONEachRow").body(json(0..3000)),
        gzipped().body(gzip(json(2000..5000))).chunked(1000),
        framed.body(lz4::encode(&rows(4000..7000, 1000))),
        weir_testbed::http::Request::post("/")
            .body(format!("INSERT INTO t FORMAT CSVWithNames\ns,id\n{csv}")),
    ] {
        stage.weir.send(&request).into_result().unwrap();
    }
    stage.send_blocks("t", blocks(8000), true).unwrap();
    stage.send_blocks("t", [block(10_000..13_000, 1000)].into_iter(), true).unwrap();
    assert_eq!(stage.stored("t"), [13_000, 13_000, 13_000_000]);
}
