//! Accepts connections, and lets them finish when weir stops.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use weir_net::{Acceptor, Stream};

use crate::config::{Config, Limits, Listener};
use crate::http::Body;

/// Running out of file descriptors passes, but not at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// ClickHouse's own `listen_backlog`.
const BACKLOG: u32 = 4096;
const HANDSHAKE_TIME_MAX: Duration = Duration::from_secs(10);
/// How many connections past the limit are told why at one time. Others are just closed.
const SURPLUS_MAX: usize = 128;
/// How often a listener logs that it turned somebody away.
const COMPLAINT_PAUSE: Duration = Duration::from_secs(10);
/// ClickHouse takes a URL of 1 MiB.
const HEAD_BYTES_MAX: usize = 2 << 20;

/// A connection that has been let in.
pub struct Guest {
    pub stream: Stream,
    pub peer: IpAddr,
    /// It is one too many, and is only to be told so.
    pub surplus: bool,
}

pub struct Door {
    socket: TcpListener,
    tls: Option<Acceptor>,
    config: Arc<Config>,
    next_complaint: Instant,
}

impl Door {
    pub fn open(config: &Arc<Config>, listener: &Listener) -> anyhow::Result<Self> {
        let Listener { name, address, tls } = listener;
        let socket = bind(*address)
            .with_context(|| format!("cannot listen on {address} ([listen] {name})"))?;
        Ok(Self {
            socket,
            tls: tls.clone(),
            config: config.clone(),
            next_complaint: Instant::now(),
        })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Runs `serve` for each connection until `stop`, and then waits for those that are open.
    pub async fn accept<F: Future<Output = ()> + Send>(
        mut self,
        stop: impl Future<Output = ()>,
        serve: impl Fn(Guest) -> F + Clone + Send + 'static,
    ) {
        let (mut connections, mut stop) = (JoinSet::new(), pin!(stop));
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = self.socket.accept() => match accepted {
                    Ok((socket, peer)) => if let Some(surplus) = self.judge(peer, connections.len()) {
                        let (tls, serve, peer) = (self.tls.clone(), serve.clone(), peer.ip());
                        connections.spawn(async move {
                            match secure(socket, tls).await {
                                Ok(stream) => serve(Guest { stream, peer, surplus }).await,
                                Err(error) => tracing::debug!(%peer, "no TLS handshake: {error}"),
                            }
                        });
                    },
                    Err(error) => {
                        self.complain(format_args!("cannot accept a connection: {error}"));
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
        drop(self);
        while connections.join_next().await.is_some() {}
    }

    /// Whether a new connection is surplus, or `None` if it is closed at once.
    fn judge(&mut self, peer: SocketAddr, open: usize) -> Option<bool> {
        if !self.config.listen.allows(peer.ip()) {
            self.complain(format_args!("{} is not in [listen] allow", peer.ip()));
            return None;
        }
        let most = self.config.limits.max_connections;
        if open >= most {
            self.complain(format_args!("[limits] max_connections, {most}, is reached"));
        }
        (open < most + SURPLUS_MAX).then_some(open >= most)
    }

    fn complain(&mut self, what: std::fmt::Arguments<'_>) {
        if Instant::now() >= self.next_complaint {
            self.next_complaint = Instant::now() + COMPLAINT_PAUSE;
            tracing::warn!("{what}");
        }
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit both.
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn secure(socket: TcpStream, tls: Option<Acceptor>) -> std::io::Result<Stream> {
    match tls {
        Some(tls) => timeout(HANDSHAKE_TIME_MAX, Box::pin(tls.accept(socket))).await?,
        None => Ok(Stream::Plain(socket)),
    }
}

/// Answers one connection's requests. After `stop`, the request in progress is the last.
pub async fn serve_http<F: Future<Output = Response<Body>>>(
    stream: Stream,
    limits: &Limits,
    stop: impl Future<Output = ()>,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let service = service_fn(|request| {
        let reply = answer(request);
        async { Ok::<_, Infallible>(reply.await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(limits.idle_timeout);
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
