//! The client's side of a native connection.

use std::time::Duration;

use tokio::time::timeout;
use weir_columns::Block;
use weir_net::Endpoint;
use weir_wire::{
    ClientHello, ClientPacket, Data, Query, Revision, ServerDecoder, ServerHello, ServerPacket,
};

use super::link::Link;
use crate::blocking;
use crate::error::{Error, OLDEST_SERVER};

const CONNECT_TIME_MAX: Duration = Duration::from_secs(3);
const PING_TIME_MAX: Duration = Duration::from_secs(2);
/// The most that one block, or one whole result, may hold.
const RESULT_BYTES_MAX: usize = 1 << 30;
/// Encoding more than this takes long enough to hold up other tasks.
const INLINE_BYTES_MAX: usize = 256 << 10;

pub struct Connection {
    pub link: Link,
    pub decoder: ServerDecoder,
    /// Its revision is the one that both sides speak.
    pub hello: ServerHello,
    idle: bool,
}

impl Connection {
    /// `hello.revision` is at most [`Revision::OURS`].
    pub async fn open(
        address: &Endpoint,
        hello: &ClientHello,
        quota_key: &[u8],
    ) -> Result<Self, Error> {
        let opened = timeout(CONNECT_TIME_MAX, Self::greet(address, hello, quota_key)).await;
        match opened.map_err(Error::from).flatten() {
            Err(Error::Unreachable(why)) => Err(Error::Unreachable(format!("{address}: {why}"))),
            other => other,
        }
    }

    async fn greet(
        address: &Endpoint,
        ours: &ClientHello,
        quota_key: &[u8],
    ) -> Result<Self, Error> {
        let mut link = Link::new(address.connect().await?);
        let mut decoder = ServerDecoder::new(RESULT_BYTES_MAX);
        decoder.transport.revision = ours.revision;
        let mut out = Vec::new();
        ClientPacket::Hello(ours.clone()).encode(decoder.transport, &mut out);
        link.write(&out).await?;
        let mut hello = match link.read(1 << 20, |input| decoder.decode(input), |_| ()).await? {
            Ok(ServerPacket::Hello(hello)) => hello,
            Ok(ServerPacket::Exception(exception)) => return Err(exception.into()),
            _ => return Err(Error::Protocol(format!("{address} is no native port of ClickHouse"))),
        };
        let [major, minor, _] = hello.version;
        if [major, minor] < OLDEST_SERVER {
            return Err(Error::TooOld(major, minor));
        }
        hello.revision = hello.revision.min(ours.revision);
        decoder.transport.revision = hello.revision;
        out.clear();
        ClientHello::encode_addendum(hello.revision, quota_key, &mut out);
        link.write(&out).await?;
        Ok(Self { link, decoder, hello, idle: true })
    }

    pub fn revision(&self) -> Revision {
        self.hello.revision
    }

    /// Whether the last exchange has ended, so that the next can start.
    pub fn is_idle(&self) -> bool {
        self.idle
    }

    pub async fn ping(&mut self) -> Result<(), Error> {
        self.send(vec![ClientPacket::Ping]).await?;
        match timeout(PING_TIME_MAX, self.receive()).await?? {
            ServerPacket::Pong => Ok(()),
            _ => Err(Error::Protocol("no Pong".into())),
        }
    }

    /// Sends a query with its external tables.
    pub async fn start(&mut self, query: Query, tables: Vec<Data>) -> Result<(), Error> {
        self.decoder.transport.compressed = query.compressed;
        let data = tables.into_iter().chain([Data::default()]).map(ClientPacket::Data);
        self.send([ClientPacket::Query(query)].into_iter().chain(data).collect()).await
    }

    pub async fn send(&mut self, packets: Vec<ClientPacket>) -> Result<(), Error> {
        self.idle = false;
        let transport = self.decoder.transport;
        let large = |packet: &ClientPacket| matches!(packet, ClientPacket::Data(data) if data.block.byte_size() > INLINE_BYTES_MAX);
        let mut out = Vec::new();
        let mut encode = || packets.iter().for_each(|packet| packet.encode(transport, &mut out));
        if packets.iter().any(large) {
            blocking(encode)
        } else {
            encode()
        }
        Ok(self.link.write(&out).await?)
    }

    /// Sends one block of an INSERT. The server reads its first columns while the next are encoded.
    pub async fn send_block(&mut self, block: &Block) -> Result<(), Error> {
        self.idle = false;
        let mut out = Vec::new();
        let mut parts = ClientPacket::begin_data(block, self.decoder.transport, &mut out);
        while let Some(bytes) = parts.next_bytes() {
            let mut encode = || parts.write_next(&mut out);
            if bytes > INLINE_BYTES_MAX {
                blocking(encode)
            } else {
                encode()
            }
            self.link.write(&out).await?;
            out.clear();
        }
        Ok(())
    }

    /// The next packet. An Exception packet comes as an error.
    pub async fn receive(&mut self) -> Result<ServerPacket, Error> {
        let decoder = &mut self.decoder;
        let packet =
            self.link.read(RESULT_BYTES_MAX, |input| decoder.decode(input), |_| ()).await?;
        self.idle = matches!(packet, Ok(ServerPacket::EndOfStream | ServerPacket::Pong));
        match packet? {
            ServerPacket::Exception(exception) => Err(exception.into()),
            packet => Ok(packet),
        }
    }

    /// The next block of the reply, or `None` at its end.
    pub async fn next_block(&mut self) -> Result<Option<Block>, Error> {
        loop {
            match self.receive().await? {
                ServerPacket::Data(data) if !data.is_end() => return Ok(Some(data.block)),
                ServerPacket::EndOfStream => return Ok(None),
                _ => {}
            }
        }
    }

    /// Runs a query and returns its rows as one block.
    pub async fn select(&mut self, query: Query, tables: Vec<Data>) -> Result<Block, Error> {
        self.start(query, tables).await?;
        self.result().await
    }

    /// The rows of the query that was started, as one block.
    pub async fn result(&mut self) -> Result<Block, Error> {
        let mut result = Block::default();
        while let Some(block) = self.next_block().await? {
            if result.rows() == 0 {
                result = block;
            } else if block.fields != result.fields || result.byte_size() > RESULT_BYTES_MAX {
                return Err(Error::Protocol("a result is too large, or changes its shape".into()));
            } else {
                result.extend_from(&block, &Vec::from_iter(0..block.rows()));
            }
        }
        Ok(result)
    }
}
