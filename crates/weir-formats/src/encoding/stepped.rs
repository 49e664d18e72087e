//! zlib, zstd and Brotli, whose decoders work from one buffer to another.

use std::io;
use std::io::BufRead;

use brotli_decompressor::reader::StandardAlloc;
use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState};
use flate2::{Decompress, FlushDecompress, Status};
use zstd::stream::raw;
use zstd::stream::raw::{DParameter, Operation};

use super::end::{End, WINDOW_BYTES_MAX};

/// The smallest window of the zstd format.
const WINDOW_BYTES_MIN: usize = 1 << 10;

/// Drives a decoder over streams that follow one another.
pub(super) struct Stepped {
    codec: Codec,
    is_between_streams: bool,
}

enum Codec {
    Zlib(Decompress),
    Zstd {
        decoder: raw::Decoder<'static>,
        is_narrowed: bool,
    },
    /// `None` once its one stream has ended.
    Brotli(Option<Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>>),
}

/// What one call of a decoder did.
struct Step {
    read: usize,
    written: usize,
    ended_stream: bool,
}

impl Stepped {
    pub fn zlib() -> Self {
        Self { codec: Codec::Zlib(Decompress::new(true)), is_between_streams: true }
    }

    /// The strict decoder takes no window over 16 MiB.
    pub fn brotli() -> Self {
        let state =
            BrotliState::new_strict(Default::default(), Default::default(), Default::default());
        Self { codec: Codec::Brotli(Some(Box::new(state))), is_between_streams: true }
    }

    pub fn zstd(window_bytes_max: usize) -> Result<Self, End> {
        let window = window_bytes_max.clamp(WINDOW_BYTES_MIN, WINDOW_BYTES_MAX);
        let mut decoder = raw::Decoder::new().map_err(|_| End::TooLarge)?;
        let limit = DParameter::WindowLogMax(window.ilog2());
        decoder.set_parameter(limit).map_err(|_| End::TooLarge)?;
        let codec = Codec::Zstd { decoder, is_narrowed: window < WINDOW_BYTES_MAX };
        Ok(Self { codec, is_between_streams: true })
    }

    pub fn read(&mut self, source: &mut impl BufRead, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = source.fill_buf()?;
            if input.is_empty() && self.is_between_streams {
                return Ok(0);
            }
            let step = self.codec.step(input, out)?;
            source.consume(step.read);
            self.is_between_streams = step.ended_stream;
            match step {
                Step { written: 1.., .. } => return Ok(step.written),
                Step { read: 0, ended_stream: false, .. } => return Err(End::Cut.into()),
                _ => {}
            }
        }
    }
}

impl Codec {
    fn step(&mut self, input: &[u8], out: &mut [u8]) -> Result<Step, End> {
        match self {
            Self::Zlib(decoder) => {
                let (read, written) = (decoder.total_in(), decoder.total_out());
                let status = decoder.decompress(input, out, FlushDecompress::None);
                let step = Step {
                    read: (decoder.total_in() - read) as usize,
                    written: (decoder.total_out() - written) as usize,
                    ended_stream: status.map_err(|_| End::Corrupt)? == Status::StreamEnd,
                };
                if step.ended_stream {
                    decoder.reset(true);
                }
                Ok(step)
            }
            Self::Brotli(stream) => {
                let state = stream.as_mut().ok_or(End::Corrupt)?;
                let (mut unread, mut room) = (input.len(), out.len());
                let (mut read, mut written, mut total) = (0, 0, 0);
                let result = BrotliDecompressStream(
                    &mut unread,
                    &mut read,
                    input,
                    &mut room,
                    &mut written,
                    out,
                    &mut total,
                    state,
                );
                match result {
                    BrotliResult::ResultFailure => return Err(End::Corrupt),
                    BrotliResult::ResultSuccess => *stream = None,
                    _ => {}
                }
                Ok(Step { read, written, ended_stream: stream.is_none() })
            }
            Self::Zstd { decoder, is_narrowed } => {
                // The binding gives an error's name, and not its code.
                let status = decoder.run_on_buffers(input, out).map_err(|error| {
                    let needs_window = *is_narrowed && error.to_string().contains("much memory");
                    if needs_window { End::TooLarge } else { End::Corrupt }
                })?;
                let (read, written) = (status.bytes_read, status.bytes_written);
                Ok(Step { read, written, ended_stream: status.remaining == 0 })
            }
        }
    }
}
