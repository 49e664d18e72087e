//! ClickHouse's compressed frames, and the encodings of HTTP bodies.

use weir_columns::Cursor;
use weir_formats::encoding::{Encoding, End, inflate};
use weir_wire::frame::{self, FrameError};

use crate::{BYTES_MAX, bounded, bounded_to};

/// An input is a method, two bytes of the declared size, and the payload. The checksum is made to
/// fit, since a fuzzer would never get past it.
pub fn frames(input: &[u8]) -> bool {
    let mut written = Vec::new();
    frame::write(input, &mut written);
    assert!(input.is_empty() || read_frame(&written).as_deref() == Ok(input));
    drop(read_frame(input));

    let [method, low, high, payload @ ..] = input else { return false };
    let size = (payload.len() as u32 + 9).to_le_bytes();
    let frame = [&[*method][..], &size, &[*low, *high, 0, 0], payload].concat();
    let sealed = [&cityhash_rs::cityhash_102_128(&frame).rotate_left(64).to_le_bytes(), &*frame];
    let sealed = sealed.concat();
    let Ok(content) = read_frame(&sealed) else { return false };
    assert_eq!(content.len(), usize::from(u16::from_le_bytes([*low, *high])));
    assert_eq!(read_frame(&sealed[..sealed.len() - 1]), Err(FrameError::Incomplete));
    true
}

fn read_frame(bytes: &[u8]) -> Result<Vec<u8>, FrameError> {
    let (mut input, mut out) = (Cursor::new(bytes), b"before".to_vec());
    let read = bounded(bytes, || frame::read(&mut input, BYTES_MAX, &mut out));
    assert!(out.starts_with(b"before"));
    let content = out.split_off(b"before".len());
    assert!(read.is_ok() || (content.is_empty() && input.rest() == bytes));
    read.map(|()| content)
}

/// An input is a byte that picks the encoding, a place to cut at, and the body.
pub fn encodings(input: &[u8]) -> bool {
    /// An LZ4 frame may ask for three blocks of 4 MiB.
    const DECODER_BYTES_MAX: usize = 13 << 20;
    let [choice, cut, raw @ ..] = input else { return false };
    let all = [Encoding::Gzip, Encoding::Deflate, Encoding::Zstd, Encoding::Lz4];
    let encoding = all[usize::from(choice & 3)];
    let whole = bounded_to(DECODER_BYTES_MAX, || inflate(encoding, raw, BYTES_MAX));
    assert!(whole.bytes.len() <= BYTES_MAX);
    if whole.end != End::Complete {
        return false;
    }
    let part = inflate(encoding, &raw[..raw.len() * usize::from(*cut) / 256], BYTES_MAX);
    assert!(matches!(part.end, End::Cut | End::Complete) && whole.bytes.starts_with(&part.bytes));
    let twice = inflate(encoding, &raw.repeat(2), 2 * BYTES_MAX);
    assert!(twice.end == End::Complete && twice.bytes == whole.bytes.repeat(2));
    true
}
