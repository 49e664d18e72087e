//! A native client that logs in as it is told to, and reports the server's verdict.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use weir_columns::{Block, Cursor, DataType, DecodeError};
use weir_wire::{
    ClientHello, ClientPacket, Data, Exception, Query, Revision, ServerDecoder, ServerPacket,
    Setting,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Login<'a> {
    pub user: &'a str,
    pub password: &'a str,
    pub quota_key: &'a str,
    pub settings: &'a [(&'a str, &'a str)],
    /// Each query poses as a part of a distributed one that this user began.
    pub initial_user: Option<&'a str>,
}

pub struct Client<'a> {
    login: Login<'a>,
    stream: TcpStream,
    decoder: ServerDecoder,
    input: Vec<u8>,
}

impl<'a> Login<'a> {
    pub fn of(user: &'a str, password: &'a str) -> Self {
        Self { user, password, ..Self::default() }
    }

    pub fn connect(self, port: u16, database: &str) -> Result<Client<'a>, Exception> {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        stream.set_nodelay(true).unwrap();
        let decoder = ServerDecoder::new(1 << 20);
        let mut client = Client { login: self, stream, decoder, input: Vec::new() };
        client.send(ClientPacket::Hello(ClientHello {
            name: "test".into(),
            version: [1, 0],
            revision: Revision::OURS,
            database: database.into(),
            user: self.user.into(),
            password: self.password.into(),
        }));
        let ServerPacket::Hello(server) = client.receive()? else { panic!("no Hello") };
        let revision = server.revision.min(Revision::OURS);
        client.decoder.transport.revision = revision;
        let mut addendum = Vec::new();
        ClientHello::encode_addendum(revision, self.quota_key.as_bytes(), &mut addendum);
        client.stream.write_all(&addendum).unwrap();
        Ok(client)
    }

    pub fn insert(self, to: (u16, &str), head: &str, id: u32) -> Result<(), Exception> {
        self.connect(to.0, to.1)?.insert(head, id, "")
    }
}

impl Client<'_> {
    /// Sends one row, with `id` in each integer column and `text` in each other. `head` is what
    /// stands between `INTO` and `VALUES`.
    pub fn insert(&mut self, head: &str, id: u32, text: &str) -> Result<(), Exception> {
        self.send_row(&format!("INSERT INTO {head} VALUES"), id, text)
    }

    /// Likewise for any statement that takes blocks.
    pub fn send_row(&mut self, statement: &str, id: u32, text: &str) -> Result<(), Exception> {
        let header = self.header(statement)?;
        let mut row = Block::new(header.fields.clone());
        for (column, field) in row.columns.iter_mut().zip(&*header.fields) {
            match field.data_type {
                DataType::String => column.push_scalar(text.as_bytes()),
                DataType::UInt { bytes: 8 } => column.push_scalar(&u64::from(id).to_le_bytes()),
                _ => column.push_scalar(&id.to_le_bytes()),
            }
        }
        self.finish_with(row)
    }

    pub fn header(&mut self, statement: &str) -> Result<Block, Exception> {
        self.start(statement);
        loop {
            if let ServerPacket::Data(header) = self.receive()? {
                return Ok(header.block);
            }
        }
    }

    pub fn finish_with(&mut self, block: Block) -> Result<(), Exception> {
        self.send(ClientPacket::Data(Data::of(block)));
        self.send(ClientPacket::Data(Data::default()));
        self.end()
    }

    pub fn run(&mut self, statement: &str) -> Result<(), Exception> {
        self.start(statement);
        self.end()
    }

    pub fn start(&mut self, statement: &str) {
        let settings = self.login.settings.iter().map(|(name, value)| Setting::text(name, value));
        let mut query =
            Query::new(self.decoder.transport.revision, "", statement, settings.collect());
        query.compressed = false;
        let mut bytes = Vec::new();
        ClientPacket::Query(query).encode(self.decoder.transport, &mut bytes);
        if let Some(user) = self.login.initial_user {
            // After the packet's code and the query id come the query's kind and the initial user.
            bytes.splice(2..4, [2, user.len() as u8].into_iter().chain(user.bytes()));
        }
        ClientPacket::Data(Data::default()).encode(self.decoder.transport, &mut bytes);
        self.stream.write_all(&bytes).unwrap();
    }

    fn end(&mut self) -> Result<(), Exception> {
        while self.receive()? != ServerPacket::EndOfStream {}
        Ok(())
    }

    fn send(&mut self, packet: ClientPacket) {
        let mut bytes = Vec::new();
        packet.encode(self.decoder.transport, &mut bytes);
        self.stream.write_all(&bytes).unwrap();
    }

    fn receive(&mut self) -> Result<ServerPacket, Exception> {
        loop {
            let mut input = Cursor::new(&self.input);
            let packet = self.decoder.decode(&mut input);
            self.input = input.rest().to_vec();
            match packet {
                Err(DecodeError::Incomplete) => {}
                Ok(ServerPacket::Exception(exception)) => return Err(exception),
                packet => return Ok(packet.unwrap()),
            }
            let mut chunk = [0; 4096];
            let bytes = self.stream.read(&mut chunk).unwrap();
            assert!(bytes > 0, "the connection was closed");
            self.input.extend(&chunk[..bytes]);
        }
    }
}
