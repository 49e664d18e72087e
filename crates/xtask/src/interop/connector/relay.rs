//! A TCP relay that loses the reply to one INSERT.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{io, thread};

/// Only the connector's INSERTs of data have this in their URL.
const MARK: &[u8] = b"insert_deduplication_token=";
/// The V1 client gives up after 30 s. V2 never does, so the relay then closes the connection, as
/// a load balancer closes an idle one.
const IDLE_TIME_MAX: Duration = Duration::from_secs(35);

pub struct Relay {
    port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    /// An INSERT has been picked to lose its reply.
    has_picked: AtomicBool,
    has_swallowed: AtomicBool,
    client_gave_up: AtomicBool,
    is_dropped: AtomicBool,
}

impl Relay {
    /// Relays to this loopback port, and swallows the reply to the first INSERT of data.
    pub fn start(target: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let relay = Self { port: listener.local_addr()?.port(), state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            let clients = listener.incoming().map_while(Result::ok);
            for client in clients.take_while(|_| !state.is_dropped.load(SeqCst)) {
                let state = state.clone();
                thread::spawn(move || serve(&client, target, &state));
            }
        });
        Ok(relay)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn has_swallowed(&self) -> bool {
        self.state.has_swallowed.load(SeqCst)
    }

    /// Whether the client closed the silent connection before the relay did.
    pub fn client_gave_up(&self) -> bool {
        self.state.client_gave_up.load(SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.is_dropped.store(true, SeqCst);
        // Wakes the listener.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn serve(client: &TcpStream, target: u16, state: &State) -> io::Result<()> {
    let server = &TcpStream::connect((Ipv4Addr::LOCALHOST, target))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let is_picked = &AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = copy(server, client, |_| {
                let swallows = is_picked.load(SeqCst);
                state.has_swallowed.fetch_or(swallows, SeqCst);
                Ok(!swallows)
            });
            // The server closes an idle connection too, which the waiting client must not learn.
            if !is_picked.load(SeqCst) {
                let _ = client.shutdown(Shutdown::Both);
            }
        });
        let ended = copy(client, server, |bytes| {
            let is_insert = bytes.windows(MARK.len()).any(|window| window == MARK);
            if is_insert && !state.has_picked.swap(true, SeqCst) {
                is_picked.store(true, SeqCst);
                client.set_read_timeout(Some(IDLE_TIME_MAX))?;
            }
            Ok(true)
        });
        let was_idle = ended.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        state.client_gave_up.fetch_or(is_picked.load(SeqCst) && !was_idle, SeqCst);
        server.shutdown(Shutdown::Both)
    })
}

/// Copies what `passes` lets through, until `from` ends.
fn copy(
    mut from: &TcpStream,
    mut to: &TcpStream,
    passes: impl Fn(&[u8]) -> io::Result<bool>,
) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        if passes(&buffer[..length])? {
            to.write_all(&buffer[..length])?;
        }
    }
}
