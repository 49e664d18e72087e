//! Passes a statement through whose end weir must see: DDL, `SET`, or an INSERT.
//!
//! Here it is the server's side that is decoded, which holds no values. So an INSERT's blocks can
//! be copied blindly, whatever their size and types, and the connection is back under watch as soon
//! as the server ends the query.

use std::io;

use tokio::time::timeout;
use weir_formats::sql::{Insert, Scan, Source};
use weir_ingest::Passthrough;
use weir_upstream::Connection;
use weir_wire::{ClientPacket, Query, ServerPacket};

use crate::client::{Client, SILENCE_MAX, unexpected};

/// The server is heard between writes of this size, so that neither side blocks the other.
const WRITE_BYTES_MAX: usize = 64 << 10;
const PACKET_BYTES_MAX: usize = 64 << 20;

/// What weir has already told the client in the server's place.
#[derive(Clone, Copy, Default)]
pub struct Answered {
    pub header: bool,
    pub blocks: usize,
    /// The last block is not among those: its answer goes with the INSERT's.
    pub owes_block: bool,
}

struct Relay<'a> {
    client: &'a mut Client,
    server: &'a mut Connection,
    /// The client's bytes, of which `written` have gone to the server.
    outgoing: Vec<u8>,
    written: usize,
    /// The last bytes of the client's blocks.
    tail: Vec<u8>,
    may_take_blocks: bool,
    /// Whether the client has been asked for blocks, by weir or by the server.
    takes_blocks: bool,
    /// What the server has yet to say that the client has already heard.
    echo: Answered,
}

/// `client.raw` holds the query so far. After an error, neither connection is in step.
pub async fn relay(
    client: &mut Client,
    server: &mut Connection,
    scan: &Scan,
    answered: Answered,
    passthrough: Passthrough,
) -> io::Result<()> {
    let outgoing = std::mem::take(&mut client.raw);
    let tail = &outgoing[outgoing.len().saturating_sub(ClientPacket::END_BYTES_MAX)..];
    let mut relay = Relay {
        tail: if answered.header && client.decoder.is_between_packets() {
            tail.to_vec()
        } else {
            Vec::new()
        },
        may_take_blocks: !matches!(
            scan,
            Scan::Other | Scan::Insert(Insert { source: Source::Select { takes_data: false }, .. })
        ),
        takes_blocks: answered.header,
        echo: answered,
        written: 0,
        outgoing,
        client,
        server,
    };
    let ending = relay.until_end().await;
    passthrough.finish(matches!(ending, Ok((true, _)))).await;
    let (succeeded, last_packet) = ending?;
    relay.client.write(&last_packet).await?;
    if relay.takes_blocks && !succeeded {
        relay.finish_failed_insert().await?;
    }
    Ok(())
}

/// Gives the blocks that the client has been asked for to an INSERT of weir's own. Returns whether
/// the server has taken them all, and otherwise has told the client how the INSERT ended.
pub async fn divert(
    client: &mut Client,
    server: &mut Connection,
    query: Query,
) -> io::Result<bool> {
    server.start(query, Vec::new()).await.map_err(io::Error::other)?;
    let (echo, outgoing, tail) =
        (Answered { header: true, ..Answered::default() }, Vec::new(), Vec::new());
    let mut relay = Relay {
        client,
        server,
        outgoing,
        written: 0,
        tail,
        may_take_blocks: true,
        takes_blocks: true,
        echo,
    };
    let (succeeded, last_packet) = relay.until_end().await?;
    // An INSERT that is cancelled can end without an error.
    if succeeded && ClientPacket::ends_stream(&relay.tail, relay.client.decoder.transport) {
        return Ok(true);
    }
    relay.client.write(&last_packet).await?;
    if !succeeded {
        relay.finish_failed_insert().await?;
    }
    Ok(false)
}

impl Relay<'_> {
    /// Returns whether the query succeeded, and the packet that says so, which is not sent yet.
    async fn until_end(&mut self) -> io::Result<(bool, Vec<u8>)> {
        let mut heard = Vec::new();
        loop {
            let Connection { link, decoder, .. } = &mut *self.server;
            let packet = link.read(
                PACKET_BYTES_MAX,
                |input| decoder.decode(input),
                |bytes| heard.extend(bytes),
            );
            tokio::select! {
                biased;
                packet = packet => match packet?.map_err(io::Error::other)? {
                    ServerPacket::EndOfStream => return Ok((true, heard)),
                    ServerPacket::Exception(_) => return Ok((false, heard)),
                    packet => self.pass_on(&packet, &std::mem::take(&mut heard)).await?,
                },
                () = std::future::ready(()), if self.written < self.outgoing.len() => self.write_some().await?,
                input = Self::input(self.client), if self.written == self.outgoing.len() => {
                    input?;
                    self.take_input().await?;
                }
            }
        }
    }

    async fn pass_on(&mut self, packet: &ServerPacket, bytes: &[u8]) -> io::Result<()> {
        match packet {
            ServerPacket::TableColumns(_) if self.echo.header => return Ok(()),
            ServerPacket::Data(_) if self.echo.header => self.echo.header = false,
            ServerPacket::ProfileEvents(_) if self.echo.blocks > 0 => self.echo.blocks -= 1,
            _ => {
                self.takes_blocks |=
                    self.may_take_blocks && matches!(packet, ServerPacket::Data(_));
                self.client.write(bytes).await?;
            }
        }
        Ok(())
    }

    async fn input(client: &mut Client) -> io::Result<()> {
        if client.link.buffered().is_empty() { client.link.fill().await } else { Ok(()) }
    }

    async fn take_input(&mut self) -> io::Result<()> {
        (self.outgoing, self.written) = (Vec::new(), 0);
        if self.takes_blocks {
            self.client.take_undecoded(&mut self.outgoing, &mut self.tail);
            return Ok(());
        }
        match self.client.receive_more().await? {
            Ok(ClientPacket::Cancel) => self.outgoing = std::mem::take(&mut self.client.raw),
            other => return Err(self.client.hang_up(unexpected(other)).await),
        }
        Ok(())
    }

    async fn write_some(&mut self) -> io::Result<()> {
        let end = self.outgoing.len().min(self.written + WRITE_BYTES_MAX);
        timeout(SILENCE_MAX, self.server.link.write(&self.outgoing[self.written..end])).await??;
        self.written = end;
        Ok(())
    }

    /// The connections stay usable only if the server has had every block and the end mark. Bytes
    /// that follow an error are never copied blindly: they could be another query.
    async fn finish_failed_insert(&mut self) -> io::Result<()> {
        let transport = self.client.decoder.transport;
        let in_step = !self.echo.header && self.written == self.outgoing.len();
        if in_step && ClientPacket::ends_stream(&self.tail, transport) {
            return Ok(());
        }
        self.client.discard_until_end(std::mem::take(&mut self.tail)).await?;
        Err(io::Error::other("an INSERT failed before its end"))
    }
}
