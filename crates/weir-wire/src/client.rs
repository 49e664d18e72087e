//! What a client sends.

use std::collections::HashSet;
use std::sync::Arc;

use weir_columns::{Block, Cursor, DecodeError, Field, Put};

use crate::data::{DataReader, blob_head};
use crate::{BlockParts, ClientHello, Data, Query, Revision, Transport};

const HELLO: u64 = 0;
const QUERY: u64 = 1;
const DATA: u64 = 2;
const CANCEL: u64 = 3;
const PING: u64 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClientPacket {
    Hello(ClientHello),
    Query(Query),
    Data(Data),
    Cancel,
    Ping,
}

impl ClientPacket {
    /// No encoding of the empty block that ends a stream is longer.
    pub const END_BYTES_MAX: usize = 64;

    pub fn encode(&self, transport: Transport, out: &mut Vec<u8>) {
        match self {
            Self::Hello(hello) => {
                out.put_varint(HELLO);
                hello.encode(out);
            }
            Self::Query(query) => {
                out.put_varint(QUERY);
                query.encode(transport.revision, out);
            }
            Self::Data(data) => {
                out.put_varint(DATA);
                data.encode(transport, out);
            }
            Self::Cancel => out.put_varint(CANCEL),
            Self::Ping => out.put_varint(PING),
        }
    }

    /// Begins the Data packet of a block of an INSERT, and returns the rest of it.
    pub fn begin_data<'a>(
        block: &'a Block,
        transport: Transport,
        out: &mut Vec<u8>,
    ) -> BlockParts<'a> {
        out.put_varint(DATA);
        out.put_string("");
        BlockParts::new(block, transport)
    }

    /// Begins the Data packet of an external table whose one cell is a string of `bytes` bytes.
    /// [`Transport::write`] adds those.
    pub fn begin_blob(
        table: &str,
        column: &str,
        bytes: usize,
        transport: Transport,
        out: &mut Vec<u8>,
    ) {
        out.put_varint(DATA);
        out.put_string(table);
        transport.write(&blob_head(column, bytes, transport), out);
    }

    /// Whether `bytes`, which were copied without being decoded, end with the empty block.
    pub fn ends_stream(bytes: &[u8], transport: Transport) -> bool {
        (bytes.len().saturating_sub(Self::END_BYTES_MAX)..bytes.len())
            .any(|start| Self::is_end(&bytes[start..], transport))
    }

    /// Whether `bytes` are the empty block, and nothing else.
    pub fn is_end(bytes: &[u8], transport: Transport) -> bool {
        let Some(body) = bytes.strip_prefix(&[DATA as u8]) else { return false };
        let mut input = Cursor::new(body);
        bytes.len() <= Self::END_BYTES_MAX
            && DataReader::start(&mut input, transport, Self::END_BYTES_MAX, None)
                .and_then(|mut reader| reader.read(&mut input))
                .is_ok_and(|data| data.is_end() && input.is_empty())
    }
}

#[derive(Debug)]
pub struct ClientDecoder {
    /// The caller sets the revision after the Hellos. Each Query sets the compression.
    pub transport: Transport,
    /// The settings whose values are strings and not varints. A client from before
    /// [`crate::Feature::TextSettings`] does not say which they are.
    pub text_settings: Arc<HashSet<String>>,
    /// The most that one block may decode to.
    pub block_bytes_max: usize,
    /// The fields that blocks are likely to have. They change only how fast those are decoded.
    pub expected: Option<Arc<[Field]>>,
    data: Option<DataReader>,
}

impl ClientDecoder {
    pub fn new(block_bytes_max: usize) -> Self {
        let transport = Transport { revision: Revision::OURS, compressed: false };
        Self {
            transport,
            text_settings: Arc::default(),
            block_bytes_max,
            expected: None,
            data: None,
        }
    }

    pub fn is_between_packets(&self) -> bool {
        self.data.is_none()
    }

    /// What a half-read block takes so far.
    pub fn held_bytes(&self) -> usize {
        self.data.as_ref().map_or(0, DataReader::held_bytes)
    }

    /// Forgets a half-read block, once the caller has dealt with the rest of it unread.
    pub fn reset(&mut self) {
        self.data = None;
    }

    pub fn decode(&mut self, input: &mut Cursor<'_>) -> Result<ClientPacket, DecodeError> {
        loop {
            if let Some(reader) = &mut self.data {
                let data = reader.read(input)?;
                self.data = None;
                return Ok(ClientPacket::Data(data));
            }
            if let Some(packet) = input.atomically(|input| self.start(input))? {
                return Ok(packet);
            }
        }
    }

    /// Reads a whole packet, or the start of a Data packet.
    fn start(&mut self, input: &mut Cursor<'_>) -> Result<Option<ClientPacket>, DecodeError> {
        Ok(Some(match input.varint()? {
            HELLO => ClientPacket::Hello(ClientHello::decode(input)?),
            QUERY => {
                let query = Query::decode(input, self.transport.revision, &self.text_settings)?;
                self.transport.compressed = query.compressed;
                ClientPacket::Query(query)
            }
            DATA => {
                let (bytes_max, expected) = (self.block_bytes_max, self.expected.as_ref());
                self.data = Some(DataReader::start(input, self.transport, bytes_max, expected)?);
                return Ok(None);
            }
            CANCEL => ClientPacket::Cancel,
            PING => ClientPacket::Ping,
            other => return Err(DecodeError::invalid(format!("unknown client packet {other}"))),
        }))
    }
}
