//! Decodes request bodies by their `Content-Encoding`.
//!
//! ClickHouse stores what it could decode of a zstd or LZ4 stream that is cut short, and reports
//! success. Here such a stream is [`End::Cut`].

mod end;
mod lz4;
mod stepped;
#[cfg(test)]
mod tests;

use std::io;
use std::io::{BufRead, Read};

use flate2::bufread::MultiGzDecoder;

pub use self::end::{End, WINDOW_BYTES_MAX};
use self::lz4::Lz4;
use self::stepped::Stepped;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Identity,
    Gzip,
    /// With the zlib wrapper.
    Deflate,
    Zstd,
    /// The standard frame format, not ClickHouse's block framing.
    Lz4,
    Brotli,
}

impl Encoding {
    /// Knows the names that ClickHouse knows for these encodings, and `identity` is not one.
    /// ClickHouse also decodes some for which this is `None`, such as `xz`.
    pub fn from_header(value: &str) -> Option<Self> {
        Some(match value.trim_ascii().to_ascii_lowercase().as_str() {
            "" | "none" | "auto" => Self::Identity,
            "gzip" | "gz" => Self::Gzip,
            "deflate" => Self::Deflate,
            "zstd" | "zst" => Self::Zstd,
            "lz4" => Self::Lz4,
            "br" | "brotli" => Self::Brotli,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inflated {
    pub bytes: Vec<u8>,
    pub end: End,
}

/// Decodes as much of `raw` as it can, up to `bytes_max`. Of an LZ4 or zstd block that is cut,
/// nothing may come out.
pub fn inflate(encoding: Encoding, raw: &[u8], bytes_max: usize) -> Inflated {
    let inflater = Inflater::new(encoding, raw, WINDOW_BYTES_MAX);
    let mut bytes = Vec::new();
    let end = match inflater.take((bytes_max as u64).saturating_add(1)).read_to_end(&mut bytes) {
        _ if bytes.len() > bytes_max => End::TooLarge,
        Ok(_) => End::Complete,
        Err(error) => End::of(&error).unwrap_or(End::Corrupt),
    };
    bytes.truncate(bytes_max);
    Inflated { bytes, end }
}

/// Decodes a body as it is read. It gives 0 bytes only at [`End::Complete`]. Any other end is an
/// error that [`End::of`] knows, and after an error every read fails.
///
/// It holds under 100 KiB for gzip and deflate, the window for zstd, and for LZ4 four times the
/// frame's block size, which is at most 4 MiB. A Brotli window is at most 16 MiB.
pub struct Inflater<R> {
    decoder: Decoder<R>,
    failure: Option<Option<End>>,
}

enum Decoder<R> {
    Unopened(Option<R>, Encoding, usize),
    Identity(R),
    Gzip(Box<MultiGzDecoder<Watched<R>>>),
    Stepped(R, Stepped),
    Lz4(R, Box<Lz4>),
}

impl<R: BufRead> Inflater<R> {
    /// A zstd frame that asks for a window over `window_bytes_max` is [`End::TooLarge`]. Levels up
    /// to 19 need 8 MiB. Nothing is read yet.
    pub fn new(encoding: Encoding, source: R, window_bytes_max: usize) -> Self {
        Self { decoder: Decoder::Unopened(Some(source), encoding, window_bytes_max), failure: None }
    }
}

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.failure {
            Some(Some(end)) => Err(end.into()),
            Some(None) => Err(io::Error::other("the body could not be read")),
            None if out.is_empty() => Ok(0),
            None => self.decoder.read(out).inspect_err(|error| self.failure = Some(End::of(error))),
        }
    }
}

impl<R: BufRead> Decoder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Unopened(source, encoding, window_bytes_max) => {
                let Some(mut source) = source.take() else { return Ok(0) };
                if source.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                *self = Self::open(source, *encoding, *window_bytes_max)?;
                self.read(out)
            }
            Self::Identity(source) => source.read(out),
            Self::Gzip(decoder) => decoder.read(out).map_err(|error| match error.kind() {
                _ if decoder.get_ref().has_failed => error,
                io::ErrorKind::UnexpectedEof => End::Cut.into(),
                _ => End::Corrupt.into(),
            }),
            Self::Stepped(source, decoder) => decoder.read(source, out),
            Self::Lz4(source, decoder) => decoder.read(source, out),
        }
    }

    fn open(source: R, encoding: Encoding, window_bytes_max: usize) -> Result<Self, End> {
        Ok(match encoding {
            Encoding::Identity => Self::Identity(source),
            Encoding::Gzip => {
                Self::Gzip(Box::new(MultiGzDecoder::new(Watched { source, has_failed: false })))
            }
            Encoding::Deflate => Self::Stepped(source, Stepped::zlib()),
            Encoding::Zstd => Self::Stepped(source, Stepped::zstd(window_bytes_max)?),
            Encoding::Brotli => Self::Stepped(source, Stepped::brotli()),
            Encoding::Lz4 => Self::Lz4(source, Box::default()),
        })
    }
}

/// Tells the source's own errors from those of the decoder that owns it.
struct Watched<R> {
    source: R,
    has_failed: bool,
}

impl<R: BufRead> Read for Watched<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.source.read(out).inspect_err(|_| self.has_failed = true)
    }
}

impl<R: BufRead> BufRead for Watched<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.source.fill_buf().inspect_err(|_| self.has_failed = true)
    }

    fn consume(&mut self, bytes: usize) {
        self.source.consume(bytes);
    }
}
