//! A TCP relay on loopback, which can stop a chosen request so that a fault strikes at just that
//! moment.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use crate::wait::PATIENCE;

const READ_BYTES_MAX: usize = 64 << 10;

/// Leads each connection to the next of its targets that listens, in turn.
pub struct Relay {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    targets: Vec<u16>,
    trap: Slot<HeldRequest>,
    next_target: AtomicUsize,
    clients: Mutex<Clients>,
    dropped: AtomicBool,
    bytes_sent: AtomicUsize,
}

#[derive(Default)]
struct Clients {
    are_refused: bool,
    connected: Vec<Weak<TcpStream>>,
}

/// A request that is yet to be caught.
pub struct Trap(Receiver<HeldRequest>);

/// A request that the relay holds. Dropping it closes its connection, and the server never sees it.
pub struct HeldRequest {
    /// The index of the target that it is meant for.
    pub target: usize,
    pub bytes: Vec<u8>,
    release: Sender<()>,
    reply_trap: Arc<Slot<HeldReply>>,
}

/// The first bytes of a reply, held. Dropping it closes its connection, and the client never sees
/// them.
pub struct HeldReply {
    pub bytes: Vec<u8>,
    release: Sender<()>,
}

/// Which bytes to catch, and who gets them.
type Slot<T> = Mutex<Option<(Box<dyn Fn(&[u8]) -> bool + Send>, Sender<T>)>>;

impl Relay {
    /// `targets` are loopback ports.
    pub fn to(targets: &[u16]) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("cannot listen");
        let port = listener.local_addr().expect("a listener has an address").port();
        let shared = Arc::new(Shared { targets: targets.to_vec(), ..Shared::default() });
        let relay = Self { port, shared: shared.clone() };
        thread::spawn(move || {
            let is_open = |_: &TcpStream| !shared.dropped.load(Ordering::Relaxed);
            for client in listener.incoming().flatten().take_while(is_open) {
                let shared = shared.clone();
                thread::spawn(move || shared.serve(&Arc::new(client)));
            }
        });
        relay
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// What clients have sent so far, over all connections.
    pub fn bytes_sent(&self) -> usize {
        self.shared.bytes_sent.load(Ordering::Relaxed)
    }

    /// Catches the next request that contains all of `needles` within one read, as a short one does.
    pub fn trap(&self, needles: &[&str]) -> Trap {
        let needles = Vec::from_iter(needles.iter().map(ToString::to_string));
        Trap(arm(&self.shared.trap, move |bytes| contains_all(bytes, &needles)))
    }

    /// Ends every connection, and each new one at once, until [`reopen`](Self::reopen).
    pub fn close(&self) {
        let mut clients = self.shared.clients.lock().unwrap();
        clients.are_refused = true;
        for client in clients.connected.iter().filter_map(Weak::upgrade) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    pub fn reopen(&self) {
        self.shared.clients.lock().unwrap().are_refused = false;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.dropped.store(true, Ordering::Relaxed);
        // Wakes the listener, which then ends.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port()));
    }
}

impl Trap {
    #[track_caller]
    pub fn wait(self) -> HeldRequest {
        self.0.recv_timeout(PATIENCE).expect("no request came to the trap")
    }

    /// The request, if it has come.
    pub fn caught(&self) -> Option<HeldRequest> {
        self.0.try_recv().ok()
    }
}

impl Drop for Trap {
    fn drop(&mut self) {
        self.0.try_iter().for_each(HeldRequest::forward);
    }
}

impl HeldRequest {
    pub fn forward(self) {
        let _ = self.release.send(());
    }

    /// Forwards the request, and waits for the server to answer on that connection.
    #[track_caller]
    pub fn forward_and_hold_reply(self) -> HeldReply {
        self.forward_and_hold_reply_if(|_| true)
    }

    /// As [`forward_and_hold_reply`](Self::forward_and_hold_reply), but lets the server's bytes pass
    /// until one read of them is wanted.
    #[track_caller]
    pub fn forward_and_hold_reply_if(
        self,
        is_wanted: impl Fn(&[u8]) -> bool + Send + 'static,
    ) -> HeldReply {
        let receiver = arm(&self.reply_trap, is_wanted);
        self.forward();
        receiver.recv_timeout(PATIENCE).expect("no reply came to the trap")
    }
}

impl HeldReply {
    pub fn forward(self) {
        let _ = self.release.send(());
    }
}

impl Shared {
    /// Whether the client may stay.
    fn admit(&self, client: &Arc<TcpStream>) -> bool {
        let mut clients = self.clients.lock().unwrap();
        clients.connected.retain(|client| client.strong_count() > 0);
        clients.connected.push(Arc::downgrade(client));
        !clients.are_refused
    }

    fn serve(&self, client: &Arc<TcpStream>) {
        if !self.admit(client) {
            return;
        }
        let first = self.next_target.fetch_add(1, Ordering::Relaxed);
        let mut order = (0..self.targets.len()).map(|step| (first + step) % self.targets.len());
        let connect = |target: usize| {
            Some((target, TcpStream::connect((Ipv4Addr::LOCALHOST, self.targets[target])).ok()?))
        };
        let Some((target, server)) = order.find_map(connect) else { return };
        let reply_trap = Arc::new(Slot::default());
        thread::scope(|scope| {
            scope.spawn(|| {
                pump(&server, client, |bytes| {
                    let reply = |release| HeldReply { bytes: bytes.to_vec(), release };
                    passes(&reply_trap, bytes, reply)
                });
            });
            pump(client, &server, |bytes| {
                self.bytes_sent.fetch_add(bytes.len(), Ordering::Relaxed);
                let request = |release| HeldRequest {
                    target,
                    bytes: bytes.to_vec(),
                    release,
                    reply_trap: reply_trap.clone(),
                };
                passes(&self.trap, bytes, request)
            });
        });
    }
}

fn arm<T>(slot: &Slot<T>, is_wanted: impl Fn(&[u8]) -> bool + Send + 'static) -> Receiver<T> {
    let (sender, receiver) = channel();
    *slot.lock().unwrap() = Some((Box::new(is_wanted), sender));
    receiver
}

/// Whether the bytes may go on. They may if the trap was given up before it caught them.
fn passes<T>(slot: &Slot<T>, bytes: &[u8], held: impl FnOnce(Sender<()>) -> T) -> bool {
    let sprung = slot.lock().unwrap().take_if(|(is_wanted, _)| is_wanted(bytes));
    let Some((_, trap)) = sprung else { return true };
    let (release, released) = channel();
    trap.send(held(release)).is_err() || released.recv().is_ok()
}

/// An end is passed on behind the bytes before it, so a server can still act for a client that left.
fn pump(mut from: &TcpStream, mut to: &TcpStream, mut admits: impl FnMut(&[u8]) -> bool) {
    let _ = to.set_nodelay(true);
    let mut buffer = vec![0; READ_BYTES_MAX];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if !admits(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
            let _ = from.shutdown(Shutdown::Both);
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}

fn contains_all(bytes: &[u8], needles: &[String]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    needles.iter().all(|needle| text.contains(needle))
}
