//! Accepts connections, and lets them finish when weir stops.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use weir_config::{Config, ListenerConfig};
use weir_net::{Acceptor, Stream};

use crate::connection::Connection;

/// Running out of file descriptors passes, but not at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// ClickHouse's own `listen_backlog`.
const BACKLOG: u32 = 4096;

const HANDSHAKE_TIME_MAX: Duration = Duration::from_secs(10);

/// How many connections past the limit are told why at one time. Others are just closed.
const EXCESS_MAX: usize = 128;

/// How often a listener logs that it turned somebody away.
const WARNING_PAUSE: Duration = Duration::from_secs(10);

pub struct Listener {
    socket: TcpListener,
    tls: Option<Acceptor>,
    config: Arc<Config>,
    next_warning: Instant,
}

impl Listener {
    pub fn open(config: &Arc<Config>, listener: &ListenerConfig) -> anyhow::Result<Self> {
        let ListenerConfig { name, address, tls } = listener;
        let socket = bind(*address)
            .with_context(|| format!("cannot listen on {address} ([listen] {name})"))?;
        Ok(Self { socket, tls: tls.clone(), config: config.clone(), next_warning: Instant::now() })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Runs `serve` for each connection until `stop`, and then waits for those that are open.
    pub async fn accept<F: Future<Output = ()> + Send>(
        mut self,
        stop: impl Future<Output = ()>,
        serve: impl Fn(Connection) -> F + Clone + Send + 'static,
    ) {
        let (mut connections, mut stop) = (JoinSet::new(), pin!(stop));
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = self.socket.accept() => match accepted {
                    Ok((socket, peer)) => if let Some(is_excess) = self.classify(peer, connections.len()) {
                        let (tls, serve, peer) = (self.tls.clone(), serve.clone(), peer.ip());
                        connections.spawn(async move {
                            match secure(socket, tls).await {
                                Ok(stream) => Box::pin(serve(Connection { stream, peer, is_excess })).await,
                                Err(error) => tracing::debug!(%peer, "no TLS handshake: {error}"),
                            }
                        });
                    },
                    Err(error) => {
                        self.warn_rarely(format_args!("cannot accept a connection: {error}"));
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
        drop(self);
        while connections.join_next().await.is_some() {}
    }

    /// Whether a new connection is past the limit, or `None` if it is closed at once.
    fn classify(&mut self, peer: SocketAddr, open: usize) -> Option<bool> {
        if !self.config.listen.allows(peer.ip()) {
            self.warn_rarely(format_args!("{} is not in [listen] allow", peer.ip()));
            return None;
        }
        let most = self.config.limits.max_connections;
        if open >= most {
            self.warn_rarely(format_args!("[limits] max_connections, {most}, is reached"));
        }
        (open < most + EXCESS_MAX).then_some(open >= most)
    }

    fn warn_rarely(&mut self, what: std::fmt::Arguments<'_>) {
        if Instant::now() >= self.next_warning {
            self.next_warning = Instant::now() + WARNING_PAUSE;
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
