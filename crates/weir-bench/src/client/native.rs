//! The native protocol, with blocks written straight from the templates.

use weir_columns::native::Framing;
use weir_columns::{Cursor, DecodeError};
use weir_wire::{
    ClientHello, ClientPacket, Data, Feature, Query, Revision, ServerDecoder, ServerPacket,
    Setting, frame,
};

use super::endpoint::Endpoint;
use super::link::{Link, REPLY_BYTES_MAX};
use super::statement::Insert;
use crate::error::Error;

/// The code of a Data packet, and its empty table name.
const DATA_HEAD: [u8; 2] = [2, 0];
/// Not an overflow block, and in no bucket.
const BLOCK_INFO: [u8; 8] = [1, 0, 2, 0xFF, 0xFF, 0xFF, 0xFF, 0];

pub struct Session {
    link: Link,
    decoder: ServerDecoder,
    out: Vec<u8>,
    plain: Vec<u8>,
}

impl Session {
    pub async fn open(link: Link, endpoint: &Endpoint) -> Result<Self, Error> {
        let decoder = ServerDecoder::new(REPLY_BYTES_MAX);
        let mut session = Self { link, decoder, out: Vec::new(), plain: Vec::new() };
        session.put(&ClientPacket::Hello(ClientHello {
            name: "weir-bench".into(),
            version: [0, 0],
            revision: Revision::OURS,
            database: String::new(),
            user: endpoint.user.clone(),
            password: endpoint.password.clone().into(),
        }));
        session.flush().await?;
        let hello = match session.receive().await {
            Ok(ServerPacket::Hello(hello)) => hello,
            Ok(_) | Err(Error::Protocol(_)) => {
                return Err(Error::Protocol("this is no native port of ClickHouse".into()));
            }
            Err(error) => return Err(error),
        };
        session.decoder.transport.revision = hello.revision.min(Revision::OURS);
        // It goes out with the first query.
        ClientHello::encode_addendum(session.revision(), b"", &mut session.out);
        Ok(session)
    }

    /// The first cell of the result, which must be a string.
    pub async fn query(&mut self, sql: &str) -> Result<Vec<u8>, Error> {
        self.start(Query::new(self.revision(), "", sql, Vec::new())).await?;
        let mut first = None;
        while let Some(data) = self.next_data().await? {
            let column = data.block.columns.first().filter(|column| !column.is_empty());
            first = first.or(column.and_then(|column| column.scalar(0)).map(<[u8]>::to_vec));
        }
        Ok(first.unwrap_or_default())
    }

    pub async fn insert(&mut self, insert: &Insert<'_>) -> Result<(), Error> {
        let Insert { statement, id, .. } = *insert;
        let mut settings = Vec::new();
        // An older server can neither skip a setting that it does not know, nor read one as text.
        if self.revision().has(Feature::TextSettings) {
            settings.extend(statement.settings.iter().map(|(name, to)| Setting::text(name, to)));
            let token = || Setting::text("insert_deduplication_token", id);
            settings.extend(statement.has_tokens.then(token));
        }
        let mut query = Query::new(self.revision(), id, &statement.text, settings);
        query.compressed = statement.compress;
        self.start(query).await?;
        let header = self.next_data().await?;
        let header =
            header.ok_or_else(|| Error::Protocol("an INSERT ended before its data".into()))?;
        self.decoder.expected = Some(header.block.fields);
        self.put_rows(insert);
        self.put(&ClientPacket::Data(Data::default()));
        self.flush().await?;
        while self.next_data().await?.is_some() {}
        Ok(())
    }

    fn put_rows(&mut self, insert: &Insert<'_>) {
        let has_flag = self.revision().has(Feature::SerializationFlag);
        let framing = if has_flag { Framing::WithSerializationFlag } else { Framing::Plain };
        self.out.extend_from_slice(&DATA_HEAD);
        self.plain.clear();
        let block = if insert.statement.compress { &mut self.plain } else { &mut self.out };
        block.extend_from_slice(&BLOCK_INFO);
        insert.encoder.write(insert.rows, framing, block);
        frame::write(&self.plain, &mut self.out);
    }

    fn revision(&self) -> Revision {
        self.decoder.transport.revision
    }

    async fn start(&mut self, query: Query) -> Result<(), Error> {
        self.decoder.transport.compressed = query.compressed;
        self.put(&ClientPacket::Query(query));
        self.put(&ClientPacket::Data(Data::default()));
        self.flush().await
    }

    fn put(&mut self, packet: &ClientPacket) {
        packet.encode(self.decoder.transport, &mut self.out);
    }

    async fn flush(&mut self) -> Result<(), Error> {
        self.link.write(&self.out, &[]).await?;
        self.out.clear();
        Ok(())
    }

    /// `None` at the end of the reply.
    async fn next_data(&mut self) -> Result<Option<Data>, Error> {
        loop {
            match self.receive().await? {
                ServerPacket::Data(data) => return Ok(Some(data)),
                ServerPacket::EndOfStream => return Ok(None),
                _ => {}
            }
        }
    }

    async fn receive(&mut self) -> Result<ServerPacket, Error> {
        let decode = |input: &mut &[u8]| {
            let mut cursor = Cursor::new(input);
            let packet = self.decoder.decode(&mut cursor);
            *input = cursor.rest();
            match packet {
                Err(DecodeError::Incomplete) => Ok(None),
                Ok(ServerPacket::Exception(exception)) => Err(exception.into()),
                packet => Ok(Some(packet?)),
            }
        };
        self.link.read(decode).await
    }
}
