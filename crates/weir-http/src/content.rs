//! A body without its compression.

use hyper::header::CONTENT_ENCODING;
use weir_catalog::Refusal;
use weir_columns::Cursor;
use weir_formats::encoding::{Encoding, End, inflate};
use weir_ingest::Spool;
use weir_wire::frame::FrameError;
use weir_wire::{Code, frame};

use crate::request::Head;
use crate::upload::Upload;

/// Why a body's content is not all there.
#[derive(Clone, Debug)]
pub enum BodyError {
    /// More has yet to be read, or to be decoded.
    TooLong,
    /// The compressed stream stops midway. ClickHouse would store a part of some such bodies.
    Truncated(Refusal),
    /// weir cannot decode it, though ClickHouse might.
    Undecodable(Refusal),
}

pub fn is_compressed(head: &Head) -> bool {
    head.parts.headers.contains_key(CONTENT_ENCODING) || head.flag("decompress")
}

pub fn encoding(head: &Head) -> Result<Encoding, Refusal> {
    let named = head.parts.headers.get(CONTENT_ENCODING);
    named
        .map_or(Some(Encoding::Identity), |name| Encoding::from_header(name.to_str().ok()?))
        .ok_or_else(|| {
            Refusal::new(Code::NOT_IMPLEMENTED, "it cannot decode this Content-Encoding")
        })
}

/// Appends at most about `bytes_max` of what has been read.
pub fn content(
    head: &Head,
    upload: &Upload,
    bytes_max: usize,
    out: &mut Vec<u8>,
) -> Result<(), BodyError> {
    let encoding = encoding(head).map_err(BodyError::Undecodable)?;
    let raw = upload.raw().slice(0, bytes_max + 1);
    let raw = raw.map_err(|error| BodyError::Truncated(Spool::failure(error)))?;
    let is_all = upload.has_ended() && raw.len() == upload.raw().len();
    let inflated = (encoding != Encoding::Identity).then(|| inflate(encoding, &raw, bytes_max));
    let (bytes, end) = match &inflated {
        Some(inflated) => (&inflated.bytes[..], inflated.end),
        None => (&raw[..], End::Complete),
    };
    let unframed = if head.flag("decompress") {
        unframe(bytes, bytes_max, out)
    } else {
        out.extend_from_slice(bytes);
        Ok(())
    };
    match inflation(encoding, end).and(unframed) {
        Ok(()) | Err(BodyError::Truncated(_)) if !is_all => Err(BodyError::TooLong),
        outcome => outcome,
    }
}

pub fn inflation(encoding: Encoding, end: End) -> Result<(), BodyError> {
    let code = match encoding {
        Encoding::Zstd => Code::ZSTD_DECODER_FAILED,
        Encoding::Lz4 => Code::LZ4_DECODER_FAILED,
        Encoding::Brotli => Code::BROTLI_READ_FAILED,
        _ => Code::ZLIB_INFLATE_FAILED,
    };
    match end {
        End::Complete => Ok(()),
        End::TooLarge => Err(BodyError::TooLong),
        End::Cut => Err(BodyError::Truncated(Refusal::new(code, "the compressed body ends early"))),
        End::Corrupt => {
            Err(BodyError::Undecodable(Refusal::new(code, "the compressed body is damaged")))
        }
    }
}

fn unframe(bytes: &[u8], bytes_max: usize, out: &mut Vec<u8>) -> Result<(), BodyError> {
    let (mut input, end) = (Cursor::new(bytes), out.len() + bytes_max);
    while !input.is_empty() {
        frame::read(&mut input, end - out.len(), out).map_err(bad_frame)?;
    }
    Ok(())
}

pub fn bad_frame(error: FrameError) -> BodyError {
    match error {
        FrameError::TooLarge => BodyError::TooLong,
        FrameError::Incomplete => {
            BodyError::Truncated(Refusal::new(Code::CANNOT_READ_ALL_DATA, error))
        }
        FrameError::Method(_) => BodyError::Undecodable(Refusal::new(Code::UNKNOWN_CODEC, error)),
        _ => BodyError::Undecodable(Refusal::new(Code::CANNOT_DECOMPRESS, error)),
    }
}
