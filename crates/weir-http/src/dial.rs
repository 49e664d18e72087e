//! Opens the connections of hyper's pool.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hyper::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tower_service::Service;
use weir_listener::TimedStream;
use weir_net::Endpoint;

/// For the connection, and as much again for its TLS handshake.
const CONNECT_TIME_MAX: Duration = Duration::from_secs(3);
/// Notices a server that vanishes during a long query.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// How long a server may take nothing of a body: ClickHouse's own `send_timeout`.
const STALL_TIME_MAX: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Dial {
    tcp: HttpConnector,
    endpoint: Endpoint,
}

impl Dial {
    pub fn new(endpoint: &Endpoint) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIME_MAX));
        tcp.set_keepalive(Some(KEEPALIVE));
        Self { tcp, endpoint: endpoint.clone() }
    }
}

impl Service<Uri> for Dial {
    type Response = Dialed;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Dialed, Self::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.tcp.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let (connecting, endpoint) = (self.tcp.call(uri), self.endpoint.clone());
        Box::pin(async move {
            let socket = connecting.await?.into_inner();
            let stream = timeout(CONNECT_TIME_MAX, endpoint.secure(socket)).await??;
            Ok(Dialed(TokioIo::new(TimedStream::new(stream, STALL_TIME_MAX, None))))
        })
    }
}

pub struct Dialed(TokioIo<TimedStream>);

impl Connection for Dialed {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Read for Dialed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl Write for Dialed {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
