//! Accepts connections, and lets them finish when weir stops.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::http::Body;

/// Running out of file descriptors passes, but not at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Also how long an idle connection is kept. It is longer than clients keep theirs, so that weir
/// does not close one just as a request goes out on it.
const HEADER_TIME_MAX: Duration = Duration::from_secs(120);
/// ClickHouse takes a URL of 1 MiB.
const HEAD_BYTES_MAX: usize = 2 << 20;

pub async fn bind(name: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen on {address} ([listen] {name})"))
}

/// Runs `serve` for each connection until `stop`, and then waits for those that are open.
pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    stop: impl Future<Output = ()>,
    serve: impl Fn(TcpStream) -> F,
) {
    let (mut connections, mut stop) = (JoinSet::new(), pin!(stop));
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(serve(stream))),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

/// Answers one connection's requests. After `stop`, the request in progress is the last.
pub async fn serve_http<F: Future<Output = Response<Body>>>(
    stream: TcpStream,
    stop: impl Future<Output = ()>,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| {
        let reply = answer(request);
        async { Ok::<_, Infallible>(reply.await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME_MAX);
    builder.max_buf_size(HEAD_BYTES_MAX).title_case_headers(true).preserve_header_case(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let ended = tokio::select! {
        ended = &mut connection => ended,
        () = stop => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}
