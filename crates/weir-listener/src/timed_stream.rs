//! Bounds what an HTTP connection can make hyper hold, and for how long.

use std::io;
use std::io::IoSlice;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};
use weir_ingest::Reservation;
use weir_net::Stream;

/// hyper doubles its buffer for as long as reads fill it, up to the size of the longest head.
const READ_BYTES_MAX: usize = 60 << 10;
/// A head up to this size is not counted against the budget.
const FREE_HEAD_BYTES: usize = 64 << 10;

/// The bytes of a request's head, which hyper gathers before anybody sees the request.
pub struct HeadMeter {
    reservation: Reservation,
    bytes: usize,
    /// A request is being answered, so what arrives is its body.
    pub paused: bool,
}

impl HeadMeter {
    pub fn new(reservation: Reservation) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { reservation, bytes: 0, paused: false }))
    }

    pub fn restart(&mut self) {
        (self.bytes, self.paused) = (0, false);
        self.reservation.shrink(0);
    }

    fn count(&mut self, bytes: usize) -> io::Result<()> {
        self.bytes += if self.paused { 0 } else { bytes };
        if self.bytes <= FREE_HEAD_BYTES || self.reservation.try_grow(self.bytes) {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::OutOfMemory, "[limits] memory has no room for its head"))
    }
}

pub struct TimedStream {
    stream: Stream,
    meter: Option<Arc<Mutex<HeadMeter>>>,
    /// How long the peer may take nothing of what is written.
    patience: Duration,
    stall: Option<Pin<Box<Sleep>>>,
}

impl TimedStream {
    pub fn new(stream: Stream, patience: Duration, meter: Option<Arc<Mutex<HeadMeter>>>) -> Self {
        Self { stream, meter, patience, stall: None }
    }

    fn timed<T>(
        &mut self,
        context: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut Stream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if let Poll::Ready(outcome) = write(Pin::new(&mut self.stream), context) {
            self.stall = None;
            return Poll::Ready(outcome);
        }
        ready!(
            self.stall.get_or_insert_with(|| Box::pin(sleep(self.patience))).as_mut().poll(context)
        );
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the peer does not read")))
    }
}

impl AsyncRead for TimedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (stream, before) = (Pin::new(&mut self.stream), buffer.filled().len());
        if buffer.remaining() <= READ_BYTES_MAX {
            ready!(stream.poll_read(context, buffer))?;
        } else {
            let mut part = ReadBuf::new(buffer.initialize_unfilled_to(READ_BYTES_MAX));
            ready!(stream.poll_read(context, &mut part))?;
            let count = part.filled().len();
            buffer.advance(count);
        }
        let count = buffer.filled().len() - before;
        Poll::Ready(self.meter.as_ref().map_or(Ok(()), |meter| meter.lock().count(count)))
    }
}

impl AsyncWrite for TimedStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.timed(context, |stream, context| stream.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.timed(context, |stream, context| stream.poll_write_vectored(context, slices))
    }

    /// Without this, hyper copies a streamed body into one buffer as large as the longest head.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.timed(context, AsyncWrite::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.timed(context, AsyncWrite::poll_shutdown)
    }
}
