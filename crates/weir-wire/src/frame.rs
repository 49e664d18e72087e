//! Compressed frames: a CityHash 1.0.2 checksum, a method, two sizes and the payload.
//!
//! They carry native Data packets, and HTTP bodies under `compress=1` and `decompress=1`.

use weir_columns::{Cursor, DecodeError};

const CHECKSUM_BYTES: usize = 16;
const HEADER_BYTES: usize = 9;
const NONE: u8 = 0x02;
const LZ4: u8 = 0x82;
const ZSTD: u8 = 0x90;
/// The size that ClickHouse cuts at.
const RAW_BYTES_PER_FRAME: usize = 1 << 20;
/// ClickHouse's own limit.
const FRAME_BYTES_MAX: usize = 1 << 30;
/// With 1/64 of the content, more than either codec adds to what it cannot compress.
const OVERHEAD_BYTES_MAX: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a compressed frame ends early")]
    Incomplete,
    #[error("a compressed frame has the unknown method {0:#04x}")]
    Method(u8),
    #[error("a compressed frame's checksum does not match")]
    Checksum,
    #[error("a compressed frame does not decompress to its declared size")]
    Corrupt,
    #[error("a compressed frame is too large")]
    TooLarge,
}

impl From<FrameError> for DecodeError {
    fn from(error: FrameError) -> Self {
        match error {
            FrameError::Incomplete => Self::Incomplete,
            FrameError::TooLarge => Self::TooLarge,
            other => Self::Invalid(other.to_string()),
        }
    }
}

/// Appends `raw` as LZ4 frames.
pub fn write(raw: &[u8], out: &mut Vec<u8>) {
    for piece in raw.chunks(RAW_BYTES_PER_FRAME) {
        let header = out.len() + CHECKSUM_BYTES;
        let payload = header + HEADER_BYTES;
        out.resize(payload + lz4_flex::block::get_maximum_output_size(piece.len()), 0);
        let written = lz4_flex::block::compress_into(piece, &mut out[payload..])
            .expect("the buffer has room for the worst case");
        out.truncate(payload + written);
        out[header] = LZ4;
        out[header + 1..][..4].copy_from_slice(&((HEADER_BYTES + written) as u32).to_le_bytes());
        out[header + 5..][..4].copy_from_slice(&(piece.len() as u32).to_le_bytes());
        let sum = checksum(&out[header..]);
        out[header - CHECKSUM_BYTES..header].copy_from_slice(&sum);
    }
}

/// Appends one frame's content to `out`, if it is at most `bytes_max` long.
///
/// After an error, neither `input` nor `out` has changed.
pub fn read(input: &mut Cursor<'_>, bytes_max: usize, out: &mut Vec<u8>) -> Result<(), FrameError> {
    let (sum, rest) = input.rest().split_first_chunk().ok_or(FrameError::Incomplete)?;
    let [method, a, b, c, d, raw @ ..]: [u8; HEADER_BYTES] =
        *rest.first_chunk().ok_or(FrameError::Incomplete)?;
    let size = u32::from_le_bytes([a, b, c, d]) as usize;
    let raw_size = u32::from_le_bytes(raw) as usize;
    if ![NONE, LZ4, ZSTD].contains(&method) {
        return Err(FrameError::Method(method));
    }
    // The caller buffers the frame, so its own size must follow the limit too.
    let size_max = bytes_max.saturating_add(bytes_max / 64 + OVERHEAD_BYTES_MAX);
    if size > size_max.min(FRAME_BYTES_MAX) || raw_size > bytes_max.min(FRAME_BYTES_MAX) {
        return Err(FrameError::TooLarge);
    }
    let frame = rest.get(..size).ok_or(FrameError::Incomplete)?;
    let payload = frame.get(HEADER_BYTES..).ok_or(FrameError::Corrupt)?;
    if checksum(frame) != *sum {
        return Err(FrameError::Checksum);
    }
    let start = out.len();
    if decompress(method, payload, raw_size, out) != Some(raw_size) {
        out.truncate(start);
        return Err(FrameError::Corrupt);
    }
    input.take(CHECKSUM_BYTES + size).map(drop).map_err(|_| FrameError::Incomplete)
}

/// Appends the content and returns its size. No memory is touched on the word of `declared` alone.
fn decompress(method: u8, payload: &[u8], declared: usize, out: &mut Vec<u8>) -> Option<usize> {
    let ratio_max = match method {
        LZ4 => 255,
        // Four bytes can stand for a block of 128 KiB.
        ZSTD => 32 << 10,
        _ => 1,
    };
    if declared > payload.len().saturating_mul(ratio_max) {
        return None;
    }
    let start = out.len();
    match method {
        LZ4 => {
            out.resize(start + declared, 0);
            lz4_flex::block::decompress_into(payload, &mut out[start..]).ok()
        }
        ZSTD => {
            out.reserve(declared);
            let mut spare = std::io::Cursor::new(out);
            spare.set_position(start as u64);
            zstd::bulk::Decompressor::new().ok()?.decompress_to_buffer(payload, &mut spare).ok()
        }
        _ => {
            out.extend_from_slice(payload);
            Some(payload.len())
        }
    }
}

/// ClickHouse stores the high half first, each half little-endian.
fn checksum(frame: &[u8]) -> [u8; CHECKSUM_BYTES] {
    cityhash_rs::cityhash_102_128(frame).rotate_left(64).to_le_bytes()
}
