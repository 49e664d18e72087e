//! The data of a large INSERT, read from its spool without its compression.

use std::io;
use std::io::{BufReader, Read};

use weir_columns::Cursor;
use weir_formats::encoding::{Encoding, End, Inflater};
use weir_ingest::{Reader, Source, Spool, past};
use weir_wire::frame;
use weir_wire::frame::FrameError;

use crate::content::{BodyError, bad_frame, encoding, inflation};
use crate::request::Head;

/// The largest zstd window, which is that of level 19, and the largest of ClickHouse's own frames.
const WINDOW_BYTES_MAX: usize = 8 << 20;
const BUFFER_BYTES: usize = 64 << 10;
/// A frame's checksum, method and two sizes. The first size counts all but the checksum.
const FRAME_HEAD_BYTES: usize = 25;
const CHECKSUM_BYTES: usize = 16;

pub struct Streamed<'a> {
    pub head: &'a Head,
    pub raw: &'a Spool,
    /// Where the data starts in the statement.
    pub offset: usize,
}

impl Source for Streamed<'_> {
    fn open(&self) -> io::Result<Reader<'_>> {
        let encoding = encoding(self.head).map_err(|why| blame(BodyError::Undecodable(why)))?;
        let raw = BufReader::with_capacity(BUFFER_BYTES, self.raw.reader());
        let mut body: Reader<'_> =
            Box::new(Inflating(Inflater::new(encoding, raw, WINDOW_BYTES_MAX), encoding));
        if self.head.flag("decompress") {
            body = Box::new(Unframing { framed: body, content: io::Cursor::default() });
        }
        let sql = self.head.parameter("query").unwrap_or_default();
        let mut statement = sql.chain(&b"\n"[..usize::from(!sql.is_empty())]).chain(body);
        io::copy(&mut statement.by_ref().take(self.offset as u64), &mut io::sink())?;
        Ok(Box::new(statement))
    }

    fn overhead(&self) -> usize {
        let has_window =
            matches!(encoding(self.head), Ok(Encoding::Zstd | Encoding::Lz4 | Encoding::Brotli));
        2 * WINDOW_BYTES_MAX * (usize::from(has_window) + usize::from(self.head.flag("decompress")))
    }
}

fn blame(error: BodyError) -> io::Error {
    io::Error::other(match error {
        BodyError::Truncated(refusal) | BodyError::Undecodable(refusal) => refusal.exception,
        BodyError::TooLong => {
            past("with a compression window or frame over 8 MiB, the body", "max_insert_bytes")
                .exception
        }
    })
}

struct Inflating<R>(R, Encoding);

impl<R: Read> Read for Inflating<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(|error| {
            End::of(&error).and_then(|end| inflation(self.1, end).err()).map_or(error, blame)
        })
    }
}

struct Unframing<'a> {
    framed: Reader<'a>,
    /// Of the current frame.
    content: io::Cursor<Vec<u8>>,
}

impl Unframing<'_> {
    /// Returns false at the end.
    fn next_frame(&mut self) -> io::Result<bool> {
        let mut frame = Vec::new();
        if self.framed.by_ref().take(FRAME_HEAD_BYTES as u64).read_to_end(&mut frame)? == 0 {
            return Ok(false);
        }
        let size = frame.get(CHECKSUM_BYTES + 1..).and_then(<[u8]>::first_chunk);
        let size = size.map_or(0, |size| u32::from_le_bytes(*size) as usize);
        if size > WINDOW_BYTES_MAX {
            return Err(blame(bad_frame(FrameError::TooLarge)));
        }
        let rest = (CHECKSUM_BYTES + size).saturating_sub(FRAME_HEAD_BYTES);
        self.framed.by_ref().take(rest as u64).read_to_end(&mut frame)?;
        self.content = io::Cursor::default();
        frame::read(&mut Cursor::new(&frame), WINDOW_BYTES_MAX, self.content.get_mut())
            .map(|()| true)
            .map_err(|error| blame(bad_frame(error)))
    }
}

impl Read for Unframing<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.content.read(out)?;
            if count > 0 || out.is_empty() || !self.next_frame()? {
                return Ok(count);
            }
        }
    }
}
