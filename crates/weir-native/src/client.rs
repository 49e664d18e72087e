//! The server's side of a native connection.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use weir_catalog::Refusal;
use weir_columns::{Cursor, DecodeError};
use weir_config::Limits;
use weir_ingest::{Budget, Reservation, SMALL_BYTES_MAX};
use weir_net::Stream;
use weir_upstream::Link;
use weir_wire::{ClientDecoder, ClientPacket, Code, ServerPacket};

/// ClickHouse's own `receive_timeout`: how long a client may pause between a query's packets.
pub const SILENCE_MAX: Duration = Duration::from_secs(300);
/// After an error, a client that is still sending gets this long between packets.
const DISCARD_SILENCE_MAX: Duration = Duration::from_secs(5);
/// Until it has logged in, a client gets little memory.
pub const HELLO_BYTES_MAX: usize = 64 << 10;
/// A packet holds memory while it arrives. This much of it earns it another second.
const BYTES_PER_SECOND_MIN: f64 = 65_536.0;
/// What a query may hold without counting against the budget.
const FREE_BYTES: usize = 32 << 10;

pub struct Client {
    pub link: Link,
    pub decoder: ClientDecoder,
    /// The bytes of the query so far, as they came, in case it passes through.
    pub raw: Vec<u8>,
    /// Cleared for an INSERT that will not pass through, whatever its size.
    pub keeps_raw: bool,
    /// Covers what the query holds, or `received` does while that is little.
    pub reservation: Reservation,
    received: Reservation,
    raw_bytes_max: usize,
    /// When the packet that has begun must be complete.
    deadline: Option<Instant>,
    budget: Arc<Budget>,
    limits: Limits,
}

/// Why a packet was not read. The connection is no longer in step.
pub enum Unread {
    Undecodable(DecodeError),
    Refused(Refusal),
}

pub type Received = Result<ClientPacket, Unread>;

impl Client {
    pub fn new(budget: Arc<Budget>, limits: Limits, stream: Stream) -> Self {
        Self {
            link: Link::new(stream),
            decoder: ClientDecoder::new(HELLO_BYTES_MAX),
            raw: Vec::new(),
            keeps_raw: true,
            reservation: budget.empty_for_work(),
            received: budget.empty_for_received(),
            raw_bytes_max: HELLO_BYTES_MAX,
            deadline: None,
            budget,
            limits,
        }
    }

    /// Frees what the last query held, and gives the next a logged-in client's limits.
    pub fn await_query(&mut self) {
        let limits = &self.limits;
        self.raw_bytes_max = limits.max_insert_bytes;
        (self.decoder.block_bytes_max, self.decoder.expected) = (limits.max_insert_bytes, None);
        (self.raw, self.keeps_raw) = (Vec::new(), true);
        self.release();
    }

    /// Gives back the query's memory, once it holds none.
    pub fn release(&mut self) {
        self.reservation.shrink(0);
        self.received.shrink(0);
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> io::Result<Received> {
        let received = loop {
            if let Err(unread) = self.make_room().await {
                break Err(unread);
            }
            match self.decode() {
                Err(DecodeError::Incomplete) if self.fill().await? => {}
                Err(DecodeError::Incomplete) => {
                    let why = "a packet arrives too slowly for [limits] slow_client_timeout";
                    break Err(Unread::Refused(Refusal::new(Code::SOCKET_TIMEOUT, why)));
                }
                decoded => break decoded.map_err(Unread::Undecodable),
            }
        };
        self.deadline = None;
        Ok(received)
    }

    /// Has the budget cover twice what the query holds, since buffers grow by doubling.
    async fn make_room(&mut self) -> Result<(), Unread> {
        let on_the_wire = self.raw.len() + self.link.buffered().len();
        let most = if self.keeps_raw { self.raw_bytes_max } else { self.decoder.block_bytes_max };
        if on_the_wire > most {
            return Err(Unread::Undecodable(DecodeError::TooLarge));
        }
        let held = on_the_wire + self.decoder.held_bytes();
        // What a slow client holds must not take the room that is kept for small work.
        if held <= FREE_BYTES.max(self.reservation.bytes())
            || (held <= SMALL_BYTES_MAX && self.received.try_grow(held))
        {
            return Ok(());
        }
        let (wanted, started) = (2 * held.max(SMALL_BYTES_MAX), Instant::now());
        self.budget.grow(&mut self.reservation, wanted).await.map_err(Unread::Refused)?;
        self.deadline = self.deadline.map(|deadline| deadline + started.elapsed());
        Ok(())
    }

    fn decode(&mut self) -> Result<ClientPacket, DecodeError> {
        let buffered = self.link.buffered();
        let mut input = Cursor::new(buffered);
        let decoded = self.decoder.decode(&mut input);
        let used = buffered.len() - input.rest().len();
        if self.keeps_raw {
            self.raw.extend_from_slice(&buffered[..used]);
        }
        self.link.consume(used);
        decoded
    }

    /// Waits for more bytes, and says whether they came in time.
    async fn fill(&mut self) -> io::Result<bool> {
        let before = self.link.buffered().len();
        if before == 0 && self.decoder.is_between_packets() {
            return self.link.fill().await.map(|()| true);
        }
        let latest = Instant::now() + self.limits.slow_client_timeout;
        let deadline = *self.deadline.insert(self.deadline.map_or(latest, |at| at.min(latest)));
        let Ok(filled) = timeout_at(deadline, self.link.fill()).await else { return Ok(false) };
        let earned = (self.link.buffered().len() - before) as f64 / BYTES_PER_SECOND_MIN;
        self.deadline = Some(deadline + Duration::from_secs_f64(earned));
        filled.map(|()| true)
    }

    /// The next packet of a query that has begun.
    pub async fn receive_more(&mut self) -> io::Result<Received> {
        if self.link.buffered().is_empty() {
            timeout(SILENCE_MAX, self.link.fill()).await??;
        }
        self.receive().await
    }

    pub async fn send(&mut self, packets: &[ServerPacket]) -> io::Result<()> {
        let mut out = Vec::new();
        packets.iter().for_each(|packet| packet.encode(self.decoder.transport, &mut out));
        self.write(&out).await
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        timeout(SILENCE_MAX, self.link.write(bytes)).await?
    }

    pub async fn refuse(&mut self, refusal: Refusal) -> io::Result<()> {
        self.send(&[ServerPacket::Exception(refusal.exception)]).await
    }

    /// Tells the client why the connection ends, and returns the error that ends it.
    pub async fn hang_up(&mut self, refusal: Refusal) -> io::Error {
        let error = io::Error::other(refusal.exception.clone());
        // Closing with unread input would reset the connection, and the client could lose the
        // error.
        if self.refuse(refusal).await.is_ok() && !self.link.buffered().is_empty() {
            let _ = self.discard_until_end(Vec::new()).await;
        }
        error
    }

    /// Moves what has arrived to `out` undecoded, and keeps its last bytes in `tail`.
    pub fn take_undecoded(&mut self, out: &mut Vec<u8>, tail: &mut Vec<u8>) {
        let bytes = self.link.buffered();
        out.extend_from_slice(bytes);
        tail.extend_from_slice(&bytes[bytes.len().saturating_sub(ClientPacket::END_BYTES_MAX)..]);
        tail.drain(..tail.len().saturating_sub(ClientPacket::END_BYTES_MAX));
        self.link.consume(bytes.len());
        self.decoder.reset();
    }

    /// Drops the rest of an INSERT's blocks, of which `tail` came last.
    pub async fn discard_until_end(&mut self, mut tail: Vec<u8>) -> io::Result<()> {
        while !ClientPacket::ends_stream(&tail, self.decoder.transport) {
            if self.link.buffered().is_empty() {
                timeout(DISCARD_SILENCE_MAX, self.link.fill()).await??;
            }
            self.take_undecoded(&mut Vec::new(), &mut tail);
        }
        Ok(())
    }
}

/// The refusal for a packet that could not be decoded, or that does not belong where it came.
pub fn unexpected(packet: Received) -> Refusal {
    match packet {
        Ok(_) => Refusal::new(Code::UNEXPECTED_PACKET_FROM_CLIENT, "unexpected packet"),
        Err(Unread::Refused(refusal)) => refusal,
        Err(Unread::Undecodable(DecodeError::TooLarge)) => {
            Refusal::new(Code::LIMIT_EXCEEDED, "the query is larger than [limits] max_insert_bytes")
        }
        Err(Unread::Undecodable(error @ DecodeError::Type(_))) => {
            Refusal::new(Code::NOT_IMPLEMENTED, error)
        }
        Err(Unread::Undecodable(error)) => Refusal::new(Code::INCORRECT_DATA, error),
    }
}
