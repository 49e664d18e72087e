//! What a server sends.

use std::sync::Arc;

use weir_columns::{Cursor, DecodeError, Field, Put};

use crate::data::DataReader;
use crate::{Data, Exception, Feature, Revision, ServerHello, Transport};

const HELLO: u64 = 0;
const DATA: u64 = 1;
const EXCEPTION: u64 = 2;
const PROGRESS: u64 = 3;
const PONG: u64 = 4;
const END_OF_STREAM: u64 = 5;
const PROFILE_INFO: u64 = 6;
const TOTALS: u64 = 7;
const EXTREMES: u64 = 8;
const LOG: u64 = 10;
const TABLE_COLUMNS: u64 = 11;
const PROFILE_EVENTS: u64 = 14;
const TIME_ZONE: u64 = 17;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerPacket {
    Hello(ServerHello),
    Data(Data),
    Exception(Exception),
    /// Rows read, bytes read, rows to read, rows written, bytes written, nanoseconds.
    Progress([u64; 6]),
    Pong,
    EndOfStream,
    /// Every column of the table that an INSERT names, with its default, as text.
    TableColumns(Vec<u8>),
    ProfileEvents(Data),
    /// Profile info, totals, extremes, log lines or a time zone, which weir reads past and never writes.
    Aside,
}

impl ServerPacket {
    pub fn encode(&self, transport: Transport, out: &mut Vec<u8>) {
        match self {
            Self::Hello(hello) => {
                out.put_varint(HELLO);
                hello.encode(transport.revision, out);
            }
            Self::Data(data) => {
                out.put_varint(DATA);
                data.encode(transport, out);
            }
            Self::Exception(exception) => {
                out.put_varint(EXCEPTION);
                exception.encode(out);
            }
            Self::Progress(counts) => {
                out.put_varint(PROGRESS);
                let known = &counts[..progress_fields(transport.revision)];
                for (at, count) in known.iter().enumerate() {
                    if at == TOTAL_BYTES_AT && transport.revision.has(Feature::TotalBytesInProgress)
                    {
                        out.put_varint(0);
                    }
                    out.put_varint(*count);
                }
            }
            Self::Pong => out.put_varint(PONG),
            Self::EndOfStream => out.put_varint(END_OF_STREAM),
            Self::TableColumns(text) => {
                out.put_varint(TABLE_COLUMNS);
                out.put_string("");
                out.put_string(text);
            }
            Self::ProfileEvents(data) => {
                out.put_varint(PROFILE_EVENTS);
                data.encode(transport.uncompressed(), out);
            }
            Self::Aside => {}
        }
    }
}

/// Where later revisions have the bytes to read, which weir has no use for.
const TOTAL_BYTES_AT: usize = 3;

fn progress_fields(revision: Revision) -> usize {
    let one_if = |feature| usize::from(revision.has(feature));
    3 + 2 * one_if(Feature::WrittenInProgress) + one_if(Feature::ElapsedInProgress)
}

#[derive(Debug)]
pub struct ServerDecoder {
    /// The caller sets the revision with each of the Hellos, and the compression with each Query.
    pub transport: Transport,
    /// The fields that blocks are likely to have. They change only how fast those are decoded.
    pub expected: Option<Arc<[Field]>>,
    block_bytes_max: usize,
    data: Option<(u64, DataReader)>,
}

impl ServerDecoder {
    pub fn new(block_bytes_max: usize) -> Self {
        let transport = Transport { revision: Revision::OURS, compressed: false };
        Self { transport, expected: None, block_bytes_max, data: None }
    }

    pub fn decode(&mut self, input: &mut Cursor<'_>) -> Result<ServerPacket, DecodeError> {
        loop {
            if let Some((code, reader)) = &mut self.data {
                let (code, data) = (*code, reader.read(input)?);
                self.data = None;
                return Ok(match code {
                    DATA => ServerPacket::Data(data),
                    PROFILE_EVENTS => ServerPacket::ProfileEvents(data),
                    _ => ServerPacket::Aside,
                });
            }
            if let Some(packet) = input.atomically(|input| self.start(input))? {
                return Ok(packet);
            }
        }
    }

    /// Reads a whole packet, or the start of one that holds a block.
    fn start(&mut self, input: &mut Cursor<'_>) -> Result<Option<ServerPacket>, DecodeError> {
        Ok(Some(match input.varint()? {
            HELLO => ServerPacket::Hello(ServerHello::decode(input, self.transport.revision)?),
            EXCEPTION => ServerPacket::Exception(Exception::decode(input)?),
            PROGRESS => {
                let mut counts = [0; 6];
                let revision = self.transport.revision;
                for (at, count) in counts[..progress_fields(revision)].iter_mut().enumerate() {
                    if at == TOTAL_BYTES_AT && revision.has(Feature::TotalBytesInProgress) {
                        input.varint()?;
                    }
                    *count = input.varint()?;
                }
                ServerPacket::Progress(counts)
            }
            PONG => ServerPacket::Pong,
            END_OF_STREAM => ServerPacket::EndOfStream,
            PROFILE_INFO => {
                // Four counts and two flags, later one more of each, and a flag reads as a varint.
                let more = usize::from(self.transport.revision.has(Feature::RowsBeforeAggregation));
                (0..6 + 2 * more).try_for_each(|_| input.varint().map(drop))?;
                ServerPacket::Aside
            }
            TIME_ZONE => input.string().map(|_| ServerPacket::Aside)?,
            TABLE_COLUMNS => {
                input.string()?;
                ServerPacket::TableColumns(input.string()?.to_vec())
            }
            code @ (DATA | TOTALS | EXTREMES | LOG | PROFILE_EVENTS) => {
                let transport = match code {
                    LOG | PROFILE_EVENTS => self.transport.uncompressed(),
                    _ => self.transport,
                };
                let (bytes_max, expected) = (self.block_bytes_max, self.expected.as_ref());
                self.data = Some((code, DataReader::start(input, transport, bytes_max, expected)?));
                return Ok(None);
            }
            other => return Err(DecodeError::invalid(format!("unknown server packet {other}"))),
        }))
    }
}
