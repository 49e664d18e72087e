//! Decodes request bodies by their `Content-Encoding`.
//!
//! ClickHouse stores what it could decode of a zstd or LZ4 stream that is cut short, and reports
//! success. Here such a stream is [`End::Cut`].

use std::io::{ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;
use flate2::{Decompress, FlushDecompress, Status};
use lz4_flex::frame::FrameDecoder;
use zstd::stream::raw::{self, DParameter, Operation};

const CHUNK_BYTES: usize = 32 << 10;
/// ClickHouse's own limit. No more of the window is touched than there is output.
const ZSTD_WINDOW_LOG_MAX: u32 = 27;
/// However short a frame is, its decoder may clear a buffer of megabytes.
const LZ4_FRAMES_MAX: usize = 4096;
const LZ4_MAGIC: u32 = 0x184D_2204;
/// The lowest four bits are free.
const LZ4_SKIPPABLE_MAGIC: u32 = 0x184D_2A50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Identity,
    Gzip,
    /// With the zlib wrapper.
    Deflate,
    Zstd,
    /// The standard frame format, not ClickHouse's block framing.
    Lz4,
}

impl Encoding {
    /// Knows the names that ClickHouse knows for these encodings, and `identity` is not one.
    /// ClickHouse also decodes some for which this is `None`, such as `br` and `xz`.
    pub fn from_header(value: &str) -> Option<Self> {
        Some(match value.trim_ascii().to_ascii_lowercase().as_str() {
            "" | "none" | "auto" => Self::Identity,
            "gzip" | "gz" => Self::Gzip,
            "deflate" => Self::Deflate,
            "zstd" | "zst" => Self::Zstd,
            "lz4" => Self::Lz4,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inflated {
    pub bytes: Vec<u8>,
    pub end: End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The input is any number of whole streams, with their checksums right.
    Complete,
    /// The input ended in the middle of a stream.
    Cut,
    Corrupt,
    TooLarge,
}

/// Decodes as much of `raw` as it can, up to `bytes_max`. Of an LZ4 or zstd block that is cut,
/// nothing may come out.
pub fn inflate(encoding: Encoding, raw: &[u8], bytes_max: usize) -> Inflated {
    let mut out = Output { bytes: Vec::new(), bytes_max };
    let result = match encoding {
        _ if raw.is_empty() => Ok(()),
        Encoding::Identity => out.push(raw),
        Encoding::Gzip => out.drain(&mut MultiGzDecoder::new(raw)),
        Encoding::Deflate => zlib(raw, &mut out),
        Encoding::Zstd => zstd(raw, &mut out),
        Encoding::Lz4 => lz4(raw, &mut out),
    };
    Inflated { bytes: out.bytes, end: result.err().unwrap_or(End::Complete) }
}

struct Output {
    bytes: Vec<u8>,
    bytes_max: usize,
}

impl Output {
    fn push(&mut self, chunk: &[u8]) -> Result<(), End> {
        let room = self.bytes_max - self.bytes.len();
        self.bytes.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room { Err(End::TooLarge) } else { Ok(()) }
    }

    /// Reads until the decoder gives nothing.
    fn drain(&mut self, decoder: &mut impl Read) -> Result<(), End> {
        let mut chunk = [0; CHUNK_BYTES];
        loop {
            match decoder.read(&mut chunk) {
                Ok(0) => return Ok(()),
                Ok(length) => self.push(&chunk[..length])?,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(End::Cut),
                Err(_) => return Err(End::Corrupt),
            }
        }
    }
}

/// What one call of a streaming decoder did.
struct Step {
    read: usize,
    written: usize,
    ended_stream: bool,
}

/// Drives a decoder over streams that follow one another.
fn pump(
    mut raw: &[u8],
    out: &mut Output,
    mut decode: impl FnMut(&[u8], &mut [u8]) -> Option<Step>,
) -> Result<(), End> {
    let mut chunk = [0; CHUNK_BYTES];
    loop {
        let step = decode(raw, &mut chunk).ok_or(End::Corrupt)?;
        out.push(&chunk[..step.written])?;
        raw = &raw[step.read..];
        match step {
            Step { ended_stream: true, .. } if raw.is_empty() => return Ok(()),
            Step { read: 0, written: 0, ended_stream: false } => return Err(End::Cut),
            _ => {}
        }
    }
}

fn zlib(raw: &[u8], out: &mut Output) -> Result<(), End> {
    let mut decoder = Decompress::new(true);
    pump(raw, out, |input, chunk| {
        let (read, written) = (decoder.total_in(), decoder.total_out());
        let status = decoder.decompress(input, chunk, FlushDecompress::None).ok()?;
        let step = Step {
            read: (decoder.total_in() - read) as usize,
            written: (decoder.total_out() - written) as usize,
            ended_stream: status == Status::StreamEnd,
        };
        if step.ended_stream {
            decoder.reset(true);
        }
        Some(step)
    })
}

fn zstd(raw: &[u8], out: &mut Output) -> Result<(), End> {
    let mut decoder = raw::Decoder::new().map_err(|_| End::TooLarge)?;
    decoder
        .set_parameter(DParameter::WindowLogMax(ZSTD_WINDOW_LOG_MAX))
        .map_err(|_| End::TooLarge)?;
    pump(raw, out, |input, chunk| {
        let status = decoder.run_on_buffers(input, chunk).ok()?;
        Some(Step {
            read: status.bytes_read,
            written: status.bytes_written,
            ended_stream: status.remaining == 0,
        })
    })
}

/// The frame decoder gives the same answer for an end mark, an empty block and a cut between
/// blocks, so frames are measured here and only their content is left to it.
fn lz4(mut raw: &[u8], out: &mut Output) -> Result<(), End> {
    for _ in 0..LZ4_FRAMES_MAX {
        let length = match word_at(raw, 0).ok_or(End::Cut)? {
            LZ4_MAGIC => {
                let length = lz4_frame_length(raw);
                let frame = length.and_then(|length| raw.get(..length)).unwrap_or(raw);
                let mut decoder = FrameDecoder::new(frame);
                while !decoder.get_ref().is_empty() {
                    out.drain(&mut decoder)?;
                }
                length
            }
            magic if magic & !0xF == LZ4_SKIPPABLE_MAGIC => {
                word_at(raw, 4).map(|size| 8 + size as usize)
            }
            _ => return Err(End::Corrupt),
        };
        raw = length.and_then(|length| raw.get(length..)).ok_or(End::Cut)?;
        if raw.is_empty() {
            return Ok(());
        }
    }
    Err(End::TooLarge)
}

/// `None` if the input ends before the frame's end mark.
fn lz4_frame_length(frame: &[u8]) -> Option<usize> {
    let flags = *frame.get(4)?;
    let optional = |bit: u8, bytes: usize| if flags >> bit & 1 == 1 { bytes } else { 0 };
    let (dictionary, content_checksum) = (optional(0, 4), optional(2, 4));
    let (content_size, block_checksum) = (optional(3, 8), optional(4, 4));
    let mut at = 7 + content_size + dictionary;
    loop {
        match word_at(frame, at)? {
            0 => return Some(at + 4 + content_checksum),
            // The top bit marks a block that is stored as it is.
            size => at += 4 + (size & 0x7FFF_FFFF) as usize + block_checksum,
        }
    }
}

fn word_at(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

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
            Encoding::Gzip => {
                feed(flate2::write::GzEncoder::new(out, level), plain).finish().unwrap()
            }
            Encoding::Deflate => {
                feed(flate2::write::ZlibEncoder::new(out, level), plain).finish().unwrap()
            }
            Encoding::Zstd => {
                let mut encoder = ::zstd::Encoder::new(out, 1).unwrap();
                encoder.include_checksum(checked).unwrap();
                feed(encoder, plain).finish().unwrap()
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
        let request =
            Request::post("/").param("query", &format!("INSERT INTO {table} FORMAT RawBLOB"));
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
                assert!(on_server(header, &raw, "encoding_whole") == Some(bytes), "{header}");
            }
        }
        assert_eq!(
            (Encoding::from_header("identity"), on_server("identity", b"x", "encoding_whole")),
            (None, None)
        );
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
            let raw =
                [&b"\x28\xB5\x2F\xFD\0"[..], &[(window_log - 10) << 3], b"\x09\0\0x"].concat();
            assert_eq!(inflate(Encoding::Zstd, &raw, 9).end, end);
            assert_eq!(on_server("zstd", &raw, "encoding_window").is_some(), end == End::Complete);
        }
    }
}
