//! The server's side of a native connection.

use std::io;
use std::time::Duration;

use tokio::time::timeout;
use weir_columns::DecodeError;
use weir_net::Stream;
use weir_upstream::Link;
use weir_wire::{ClientDecoder, ClientPacket, Code, ServerPacket};

use crate::refusal::Refusal;

/// ClickHouse's own `receive_timeout`: how long a client may pause inside a query.
pub const SILENCE_MAX: Duration = Duration::from_secs(300);
/// After an error, a client that is still sending gets this long between packets.
const DISCARD_SILENCE_MAX: Duration = Duration::from_secs(5);

pub struct Client {
    pub link: Link,
    pub decoder: ClientDecoder,
    /// The bytes of the query so far, as they came, in case it passes through.
    pub raw: Vec<u8>,
    bytes_max: usize,
}

impl Client {
    pub fn new(stream: Stream, bytes_max: usize) -> Self {
        let decoder = ClientDecoder::new(bytes_max);
        Self { link: Link::new(stream), decoder, raw: Vec::new(), bytes_max }
    }

    /// Sets how much one query may hold, on the wire and decoded.
    pub fn limit(&mut self, bytes_max: usize) {
        (self.bytes_max, self.decoder.block_bytes_max) = (bytes_max, bytes_max);
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> io::Result<Result<ClientPacket, DecodeError>> {
        let Self { link, decoder, raw, bytes_max } = self;
        let Some(room) = bytes_max.checked_sub(raw.len()) else {
            return Ok(Err(DecodeError::TooLarge));
        };
        link.read(room, |input| decoder.decode(input), |passed| raw.extend_from_slice(passed)).await
    }

    /// The next packet of a query that has begun.
    pub async fn receive_more(&mut self) -> io::Result<Result<ClientPacket, DecodeError>> {
        timeout(SILENCE_MAX, self.receive()).await?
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
        // Closing with unread input would reset the connection, and the client could lose the error.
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
pub fn unexpected(packet: Result<ClientPacket, DecodeError>) -> Refusal {
    match packet {
        Ok(_) => Refusal::new(Code::UNEXPECTED_PACKET_FROM_CLIENT, "unexpected packet"),
        Err(DecodeError::TooLarge) => {
            Refusal::new(Code::LIMIT_EXCEEDED, "the query is larger than [limits] max_insert_bytes")
        }
        Err(error @ DecodeError::Type(_)) => Refusal::new(Code::NOT_IMPLEMENTED, error),
        Err(error) => Refusal::new(Code::INCORRECT_DATA, error),
    }
}
