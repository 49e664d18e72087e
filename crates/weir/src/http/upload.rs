//! A request's body: read as far as weir needs it, decoded for a look, and kept for passing on.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::header::CONTENT_ENCODING;
use weir_columns::Cursor;
use weir_formats::encoding::{Encoding, End, inflate};
use weir_wire::Code;
use weir_wire::frame::{self, FrameError};

use super::request::Head;
use crate::cache::lock;
use crate::refusal::Refusal;

/// ClickHouse's own `http_receive_timeout`.
const SILENCE_MAX: Duration = Duration::from_secs(30);

pub struct Upload {
    raw: Vec<u8>,
    /// `None` once the body has ended.
    rest: Option<Incoming>,
}

/// Why a body's content is not all there.
#[derive(Clone, Debug)]
pub enum Shortfall {
    /// More has yet to be read, or to be decoded.
    Long,
    /// The compressed stream stops midway. ClickHouse would store a part of some such bodies.
    Cut(Refusal),
    /// weir cannot decode it, though ClickHouse might.
    Opaque(Refusal),
}

impl Upload {
    pub fn new(body: Incoming) -> Self {
        Self { raw: Vec::new(), rest: Some(body) }
    }

    /// Reads until the body ends or is longer than `bytes`.
    pub async fn read(&mut self, bytes: usize) -> Result<(), Refusal> {
        let cut = |why: &dyn std::fmt::Display| {
            Refusal::new(Code::CANNOT_READ_ALL_DATA, format!("the body was cut short: {why}"))
        };
        while let Some(body) = self.rest.as_mut().filter(|_| self.raw.len() <= bytes) {
            match tokio::time::timeout(SILENCE_MAX, body.frame()).await.map_err(|e| cut(&e))? {
                None => self.rest = None,
                Some(frame) => {
                    let frame = frame.map_err(|error| cut(&error))?;
                    self.raw.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
                }
            }
        }
        Ok(())
    }

    /// Appends at most about `bytes_max` of what has been read, without its compression.
    pub fn content(
        &self,
        head: &Head,
        bytes_max: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Shortfall> {
        let named = head.parts.headers.get(CONTENT_ENCODING);
        let encoding = named
            .map_or(Some(Encoding::Identity), |name| Encoding::from_header(name.to_str().ok()?));
        let unknown =
            || Refusal::new(Code::NOT_IMPLEMENTED, "it cannot decode this Content-Encoding");
        let encoding = encoding.ok_or_else(|| Shortfall::Opaque(unknown()))?;
        let inflated =
            (encoding != Encoding::Identity).then(|| inflate(encoding, &self.raw, bytes_max));
        let (bytes, end) = match &inflated {
            Some(inflated) => (&inflated.bytes, inflated.end),
            None => (&self.raw, End::Complete),
        };
        let unframed = if head.flag("decompress") {
            unframe(bytes, bytes_max, out)
        } else {
            out.extend_from_slice(bytes);
            Ok(())
        };
        match inflation(encoding, end).and(unframed) {
            Ok(()) | Err(Shortfall::Cut(_)) if self.rest.is_some() => Err(Shortfall::Long),
            outcome => outcome,
        }
    }

    /// The whole body as it came.
    pub fn into_replay(self) -> Replay {
        Replay { read: self.raw.into(), rest: self.rest.map(|rest| Arc::new(Mutex::new(rest))) }
    }
}

fn inflation(encoding: Encoding, end: End) -> Result<(), Shortfall> {
    let code = match encoding {
        Encoding::Zstd => Code::ZSTD_DECODER_FAILED,
        Encoding::Lz4 => Code::LZ4_DECODER_FAILED,
        _ => Code::ZLIB_INFLATE_FAILED,
    };
    match end {
        End::Complete => Ok(()),
        End::TooLarge => Err(Shortfall::Long),
        End::Cut => Err(Shortfall::Cut(Refusal::new(code, "the compressed body ends early"))),
        End::Corrupt => {
            Err(Shortfall::Opaque(Refusal::new(code, "the compressed body is damaged")))
        }
    }
}

fn unframe(bytes: &[u8], bytes_max: usize, out: &mut Vec<u8>) -> Result<(), Shortfall> {
    let (mut input, end) = (Cursor::new(bytes), out.len() + bytes_max);
    while !input.is_empty() {
        frame::read(&mut input, end - out.len(), out).map_err(|error| match error {
            FrameError::TooLarge => Shortfall::Long,
            FrameError::Incomplete => {
                Shortfall::Cut(Refusal::new(Code::CANNOT_READ_ALL_DATA, error))
            }
            FrameError::Method(_) => Shortfall::Opaque(Refusal::new(Code::UNKNOWN_CODEC, error)),
            _ => Shortfall::Opaque(Refusal::new(Code::CANNOT_DECOMPRESS, error)),
        })?;
    }
    Ok(())
}

/// A body that starts with bytes already read. A clone can stand in for one that was never polled.
#[derive(Clone)]
pub struct Replay {
    read: Bytes,
    rest: Option<Arc<Mutex<Incoming>>>,
}

impl From<Vec<u8>> for Replay {
    fn from(bytes: Vec<u8>) -> Self {
        Self { read: bytes.into(), rest: None }
    }
}

impl hyper::body::Body for Replay {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        if !self.read.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.read)))));
        }
        match &self.rest {
            Some(rest) => Pin::new(&mut *lock(rest)).poll_frame(context),
            None => Poll::Ready(None),
        }
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(Some(0), |rest| lock(rest).size_hint().exact());
        rest.map(|rest| SizeHint::with_exact(rest + self.read.len() as u64)).unwrap_or_default()
    }
}
