use std::io::{BufReader, Write};

use fastrand::Rng;
use flate2::Compression;
use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};
use weir_testbed::ClickHouse;
use weir_testbed::http::Request;

use super::*;

const HEADERS: [&str; 4] = ["gzip", "deflate", "zstd", "lz4"];
const SKIPPABLE_FRAME: &[u8] = b"\x53\x2A\x4D\x18\x02\0\0\0xx";

fn encoding(header: &str) -> Encoding {
    Encoding::from_header(header).unwrap()
}

/// One stream of several blocks. `checked` turns on all that is optional.
fn compress(header: &str, plain: &[u8], checked: bool) -> Vec<u8> {
    fn feed<W: Write>(mut encoder: W, plain: &[u8]) -> W {
        for piece in plain.chunks(plain.len() / 3 + 1) {
            encoder.write_all(piece).and_then(|()| encoder.flush()).unwrap();
        }
        encoder
    }
    let (out, level) = (Vec::new(), Compression::fast());
    match encoding(header) {
        Encoding::Identity => plain.to_vec(),
        Encoding::Gzip => feed(flate2::write::GzEncoder::new(out, level), plain).finish().unwrap(),
        Encoding::Deflate => {
            feed(flate2::write::ZlibEncoder::new(out, level), plain).finish().unwrap()
        }
        Encoding::Zstd => {
            let mut encoder = ::zstd::Encoder::new(out, 1).unwrap();
            encoder.include_checksum(checked).unwrap();
            feed(encoder, plain).finish().unwrap()
        }
        Encoding::Brotli => {
            let request = Request::post("/").param("enable_http_compression", "1");
            let hex = String::from_iter(plain.iter().map(|byte| format!("{byte:02x}")));
            let request = request.body(format!("SELECT unhex('{hex}') FORMAT RawBLOB"));
            ClickHouse::shared().send(&request.header("Accept-Encoding", "br")).body
        }
        Encoding::Lz4 => {
            let info = FrameInfo::new()
                .block_mode(if checked { BlockMode::Linked } else { BlockMode::Independent })
                .block_checksums(checked)
                .content_checksum(checked)
                .content_size(checked.then_some(plain.len() as u64));
            feed(FrameEncoder::with_frame_info(info, out), plain).finish().unwrap()
        }
    }
}

fn text(rows: usize) -> Vec<u8> {
    (0..rows).flat_map(|row| format!("row {} of some text\n", row * row).into_bytes()).collect()
}

/// What the server makes of a body, or `None` if it refuses it.
fn on_server(header: &str, raw: &[u8], table: &str) -> Option<Vec<u8>> {
    let server = ClickHouse::shared();
    server.query(&format!("CREATE OR REPLACE TABLE {table} (body String) ENGINE = Memory"));
    let request = Request::post("/").param("query", &format!("INSERT INTO {table} FORMAT RawBLOB"));
    server.send(&request.header("Content-Encoding", header).body(raw)).into_result().ok()?;
    Some(server.query_bytes(&format!("SELECT body FROM {table} FORMAT RawBLOB")))
}

#[test]
fn whole_streams_decode_as_on_the_server() {
    for header in ["gzip", "GZ", "deflate", "zstd", "zst", "lz4", "none", "auto"] {
        let one = |rows, checked| compress(header, &text(rows), checked);
        let mut bodies = vec![Vec::new(), one(0, true), one(20_000, true), one(20_000, false)];
        bodies.push([one(0, false), one(3, true), one(0, true), one(5, false)].concat());
        if matches!(header, "zstd" | "lz4") {
            bodies.push([SKIPPABLE_FRAME, &one(3, true), SKIPPABLE_FRAME].concat());
        }
        for raw in bodies {
            let Inflated { bytes, end } = inflate(encoding(header), &raw, usize::MAX);
            assert_eq!(end, End::Complete, "{header}, {} bytes", raw.len());
            // Older servers take a body of no bytes for a cut stream, and store nothing either.
            let stored = on_server(header, &raw, "encoding_whole");
            let stored = stored.or(raw.is_empty().then(Vec::new));
            let lengths = (raw.len(), bytes.len(), stored.as_ref().map(Vec::len));
            assert!(stored == Some(bytes), "{header}: sent, decoded and stored {lengths:?} bytes");
        }
    }
    assert_eq!(
        (Encoding::from_header("identity"), on_server("identity", b"x", "encoding_whole")),
        (None, None)
    );
}

#[test]
fn brotli_is_complete_only_as_one_whole_stream() {
    let plain = text(4000);
    let raw = compress("br", &plain, false);
    let inflated = |raw: &[u8]| inflate(encoding("br"), raw, usize::MAX);
    assert!(inflated(&raw) == Inflated { bytes: plain, end: End::Complete });
    for length in [1, raw.len() / 2, raw.len() - 1] {
        assert_eq!(inflated(&raw[..length]).end, End::Cut, "at {length}");
    }
    assert_eq!(inflated(&raw.repeat(2)).end, End::Corrupt);
    assert_eq!(inflate(Encoding::Brotli, &raw, 10).end, End::TooLarge);
}

#[test]
fn a_damaged_stream_is_complete_only_if_the_server_agrees() {
    let rng = &mut Rng::with_seed(1);
    for header in HEADERS {
        for _ in 0..2000 {
            let mut raw = compress(header, &text(rng.usize(..9)), rng.bool());
            let at = rng.usize(..raw.len());
            match rng.u8(..4) {
                0 => raw.extend((0..rng.u8(1..20)).map(|_| rng.u8(..2))),
                1 => drop(raw.remove(at)),
                _ => raw[at] ^= 1 << rng.u8(..8),
            }
            let Inflated { bytes, end } = inflate(encoding(header), &raw, 1 << 20);
            if end == End::Complete && rng.u8(..3) == 0 {
                let stored = on_server(header, &raw, "encoding_damaged");
                assert_eq!(stored, Some(bytes), "{header}: {}", raw.escape_ascii());
            }
        }
    }
}

#[test]
fn every_prefix_is_cut_and_yields_a_prefix() {
    let plain = text(40);
    for (header, checked) in
        HEADERS.into_iter().flat_map(|header| [(header, false), (header, true)])
    {
        let raw = compress(header, &plain, checked);
        for length in 1..raw.len() {
            let Inflated { bytes, end } = inflate(encoding(header), &raw[..length], usize::MAX);
            assert_eq!(end, End::Cut, "{header} at {length}");
            assert!(plain.starts_with(&bytes), "{header} at {length}");
            assert!(length < raw.len() - 1 || bytes == plain, "{header} at {length}");
        }
    }
}

#[test]
fn an_empty_lz4_block_does_not_end_its_frame() {
    let mut raw = compress("lz4", b"rows", false);
    raw.splice(7..7, [0, 0, 0, 0x80]);
    assert_eq!(
        inflate(Encoding::Lz4, &raw, 9),
        Inflated { bytes: b"rows".into(), end: End::Complete }
    );
    assert_eq!(inflate(Encoding::Lz4, &raw[..11], 9).end, End::Cut);
}

#[test]
fn output_stops_at_the_limit() {
    let plain = text(5000);
    for header in HEADERS.into_iter().chain([""]) {
        let raw = compress(header, &plain, true);
        assert_eq!(inflate(encoding(header), &raw, plain.len()).end, End::Complete);
        for limit in [0, 10, plain.len() - 1] {
            let expected = Inflated { bytes: plain[..limit].to_vec(), end: End::TooLarge };
            assert!(inflate(encoding(header), &raw, limit) == expected, "{header} to {limit}");
        }
    }
}

#[test]
fn the_zstd_window_is_bounded_as_on_the_server() {
    for (window_log, end) in [(27, End::Complete), (28, End::Corrupt)] {
        let raw = [&b"\x28\xB5\x2F\xFD\0"[..], &[(window_log - 10) << 3], b"\x09\0\0x"].concat();
        assert_eq!(inflate(Encoding::Zstd, &raw, 9).end, end);
        assert_eq!(on_server("zstd", &raw, "encoding_window").is_some(), end == End::Complete);
    }
}

#[test]
fn a_stream_may_arrive_and_leave_in_any_pieces() {
    let plain = text(3000);
    for header in HEADERS.into_iter().chain([""]) {
        let raw = [compress(header, &plain, true), compress(header, &plain, false)].concat();
        for (arriving, leaving) in [(1, 4096), (7, 1), (100_000, 333)] {
            let source = BufReader::with_capacity(arriving, &raw[..]);
            let mut inflater = Inflater::new(encoding(header), source, 8 << 20);
            let (mut bytes, mut piece) = (Vec::<u8>::new(), vec![0; leaving]);
            while let length @ 1.. = inflater.read(&mut piece).unwrap() {
                bytes.extend(&piece[..length]);
            }
            assert!(bytes == plain.repeat(2), "{header}, {arriving} and {leaving}");
        }
    }
}

#[test]
fn a_failing_source_is_not_a_fault_of_the_stream() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
    for header in HEADERS {
        let raw = compress(header, &text(40), true);
        let source = BufReader::new(raw[..30].chain(Failing));
        let mut inflater = Inflater::new(encoding(header), source, 8 << 20);
        assert_eq!(End::of(&inflater.read_to_end(&mut Vec::new()).unwrap_err()), None, "{header}");
        assert!(inflater.read(&mut [0]).is_err(), "{header}");
    }
}

#[test]
fn a_window_past_the_callers_limit_is_too_large() {
    let raw = b"\x28\xB5\x2F\xFD\0\x70\x09\0\0x";
    let read = |window| Inflater::new(Encoding::Zstd, &raw[..], window).read(&mut [0; 9]);
    assert_eq!(read(16 << 20).unwrap(), 1);
    assert_eq!(End::of(&read(8 << 20).unwrap_err()), Some(End::TooLarge));
}
