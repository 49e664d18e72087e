//! A keyed table behind a weir with limits, and clients that send more than fits in memory.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use weir_columns::{Block, Field, Put};
use weir_net::Endpoint;
use weir_testbed::Weir;
use weir_testbed::http::{Reply, Request};
use weir_upstream::{Connection, Error};
use weir_wire::{ClientHello, ClientPacket, Data, Query, Revision};

use crate::common::{Bed, WEIR};

pub const MIB: usize = 1 << 20;

/// `t` and `calm` have a key, and `u` has none.
pub struct Stage {
    pub weir: Weir,
    pub bed: Bed,
}

impl Stage {
    pub fn start(limits: &str) -> Self {
        let bed = Bed::new();
        for table in ["t", "u", "calm"] {
            let definition = "(id UInt64, s String) ENGINE MergeTree ORDER BY id";
            bed.server.query(&format!("CREATE TABLE {table} {definition}"));
        }
        let keys = "[tables.'default.t']\nkey = ['id']\n[tables.'default.calm']\nkey = ['id']";
        let toml = format!("{}{keys}\n[limits]\n{limits}\n", bed.server.weir_config());
        Self { weir: Weir::start(WEIR, &toml), bed }
    }

    pub fn insert(&self, table: &str, format: &str, data: impl Into<Vec<u8>>) -> Reply {
        self.weir.send(&insert(table, format).body(data))
    }

    /// Rows, distinct ids and bytes of text, once all is delivered.
    pub fn stored(&self, table: &str) -> [usize; 3] {
        weir_testbed::wait_until("delivery", || {
            Request::post("/flush").succeeds(self.weir.admin_port())
        });
        ["count()", "uniqExact(id)", "sum(length(s))"]
            .map(|what| self.bed.server.query_u64(&format!("SELECT {what} FROM {table}")) as usize)
    }

    /// The most memory that weir has had resident, its program included.
    #[track_caller]
    pub fn assert_peak_below(&self, bytes: usize) {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.weir.process_id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let peak = line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10;
        eprintln!("weir's peak was {} MiB", peak / MIB);
        assert!(peak < bytes, "weir's peak was {} MiB", peak / MIB);
    }

    /// Runs `load` beside a well-behaved client, none of whose INSERTs may fail. Returns their count.
    pub fn beside_a_calm_client(&self, load: impl FnOnce() + Send) -> usize {
        let send = |id: usize| self.insert("calm", "CSV", format!("{id},x")).into_result().unwrap();
        let (mut sent, done) = (1, AtomicBool::new(false));
        send(0);
        thread::scope(|scope| {
            let load = scope.spawn(|| {
                load();
                done.store(true, Ordering::Relaxed);
            });
            while !done.load(Ordering::Relaxed) && !load.is_finished() {
                send(sent);
                sent += 1;
                thread::sleep(Duration::from_millis(50));
            }
        });
        sent
    }

    /// Sends pieces as a chunked body, and returns the whole reply. `whole` is false for a cut.
    pub fn stream(
        &self,
        table: &str,
        format: &str,
        headers: &str,
        pieces: impl Iterator<Item = impl AsRef<[u8]>>,
        whole: bool,
    ) -> io::Result<String> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.weir.http_port()))?;
        let line = format!("POST /?query=INSERT+INTO+{table}+FORMAT+{format} HTTP/1.1");
        write!(
            socket,
            "{line}\r\n{headers}Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
        )?;
        for piece in pieces {
            socket.write_all(format!("{:x}\r\n", piece.as_ref().len()).as_bytes())?;
            socket.write_all(piece.as_ref())?;
            socket.write_all(b"\r\n")?;
        }
        if whole {
            socket.write_all(b"0\r\n\r\n")?;
        } else {
            socket.shutdown(std::net::Shutdown::Write)?;
        }
        let mut reply = String::new();
        socket.read_to_string(&mut reply).map(|_| reply)
    }

    pub async fn connect(&self) -> Result<Connection, Error> {
        let hello = ClientHello {
            name: "test".into(),
            revision: Revision::OURS,
            database: String::new(),
            user: "default".into(),
            password: Vec::new(),
            version: [1, 0],
        };
        let endpoint = Endpoint::plain(format!("127.0.0.1:{}", self.weir.native_port()));
        Connection::open(&endpoint, &hello, b"").await
    }

    /// One INSERT on the native port. `whole` is false for a cut.
    #[tokio::main(flavor = "current_thread")]
    pub async fn send_blocks(
        &self,
        table: &str,
        blocks: impl Iterator<Item = Block>,
        whole: bool,
    ) -> Result<(), Error> {
        let mut connection = self.connect().await?;
        let sql = format!("INSERT INTO {table} VALUES");
        connection
            .start(Query::new(connection.revision(), "", &sql, Vec::new()), Vec::new())
            .await?;
        connection.next_block().await?;
        for block in blocks {
            connection.send(vec![ClientPacket::Data(Data::of(block))]).await?;
        }
        if whole {
            connection.send(vec![ClientPacket::Data(Data::default())]).await?;
            connection.next_block().await?;
        }
        Ok(())
    }
}

pub fn insert(table: &str, format: &str) -> Request {
    Request::post("/").param("query", &format!("INSERT INTO {table} FORMAT {format}"))
}

/// RowBinary rows, each with this much text.
pub fn rows(ids: std::ops::Range<usize>, text_bytes: usize) -> Vec<u8> {
    let (mut out, text) = (Vec::new(), vec![b'x'; text_bytes]);
    for id in ids {
        out.put_u64(id as u64);
        out.put_string(&text);
    }
    out
}

/// The same as a block.
pub fn block(ids: std::ops::Range<usize>, text_bytes: usize) -> Block {
    let fields = [("id", "UInt64"), ("s", "String")]
        .map(|(name, type_name)| Field::new(name, type_name).unwrap());
    let (mut block, text) = (Block::new(fields), vec![b'x'; text_bytes]);
    for id in ids {
        block.columns[0].push_scalar(&(id as u64).to_le_bytes());
        block.columns[1].push_scalar(&text);
    }
    block
}
