//! A body on its way to ClickHouse.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use weir_catalog::authorization::{Blob, Spooled};
use weir_ingest::Spool;

const PIECE_BYTES: usize = 32 << 10;

/// A body that starts with bytes already read. A clone can stand in for one that was never polled.
#[derive(Clone, Default)]
pub struct Replay {
    own: Bytes,
    /// With how much of it has been sent.
    read: Option<(Arc<dyn Spooled>, usize)>,
    tail: Bytes,
    rest: Option<Arc<Mutex<Incoming>>>,
}

impl Replay {
    pub fn new(read: Spool, rest: Option<Incoming>) -> Self {
        let rest = rest.map(|rest| Arc::new(Mutex::new(rest)));
        Self { read: Some((Arc::new(read), 0)), rest, ..Self::default() }
    }

    pub fn around(head: String, data: Blob<'_>, tail: String) -> Self {
        match data {
            Blob::Held(data) => [head.as_bytes(), data, tail.as_bytes()].concat().into(),
            Blob::Spooled(data) => Self {
                own: head.into(),
                read: Some((data.clone(), 0)),
                tail: tail.into(),
                rest: None,
            },
        }
    }
}

impl From<Vec<u8>> for Replay {
    fn from(bytes: Vec<u8>) -> Self {
        Self { own: bytes.into(), ..Self::default() }
    }
}

impl Body for Replay {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if !self.own.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.own)))));
        }
        if let Some((spool, sent)) =
            self.read.as_mut().filter(|(spool, sent)| *sent < spool.bytes())
        {
            let piece = spool.slice(*sent, PIECE_BYTES)?.into_owned();
            *sent += piece.len();
            return Poll::Ready(Some(Ok(Frame::data(piece.into()))));
        }
        if !self.tail.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.tail)))));
        }
        match &self.rest {
            Some(rest) => Pin::new(&mut *rest.lock()).poll_frame(context).map_err(Into::into),
            None => Poll::Ready(None),
        }
    }

    fn size_hint(&self) -> SizeHint {
        let unsent = self.own.len()
            + self.tail.len()
            + self.read.as_ref().map_or(0, |(spool, sent)| spool.bytes() - sent);
        let rest = self.rest.as_ref().map_or(Some(0), |rest| rest.lock().size_hint().exact());
        rest.map(|rest| SizeHint::with_exact(rest + unsent as u64)).unwrap_or_default()
    }
}
