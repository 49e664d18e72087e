//! The native port, with real clients and with packets that no client library would send.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use weir_columns::{Block, Cursor, DecodeError, Field};
use weir_testbed::Version;
use weir_testbed::installed::workspace_root;
use weir_wire::{ClientHello, ClientPacket, Data, Query, Revision, ServerDecoder, ServerPacket};

use crate::twins::{Twins, keyed};

const TABLE: &str = "(id UInt8, s String DEFAULT 'none') ENGINE MergeTree ORDER BY id";

#[track_caller]
fn output(command: &mut Command, input: &str) -> String {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().expect("run `cargo xtask setup`");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn drive(scenario: &str, more_toml: &str) -> Twins {
    let twins = Twins::start(&(keyed("t", &["id"]) + more_toml));
    let ports =
        [twins.weir.native_port(), twins.bed.server.native_port()].map(|port| port.to_string());
    let script = workspace_root().join("tests/clients/driver.py");
    output(
        Command::new(weir_testbed::Version::V26_11.python()).arg(script).arg(scenario).args(ports),
        "",
    );
    twins
}

#[test]
fn python_inserts_every_type_at_each_revision_and_compression() {
    let twins = drive("types", "");
    assert_eq!(twins.same_rows("t"), 18);
    let counts = ["weir_inserts_total", "weir_blocks_total"].map(|metric| twins.count(metric, "t"));
    assert_eq!((counts, twins.unsure("t")), ([18, 1], 0));
}

#[test]
fn python_keeps_its_session_and_reads_its_writes() {
    let twins = drive("session", "");
    assert_eq!(["t", "u"].map(|table| twins.count("weir_inserts_total", table)), [5, 3]);
}

#[test]
fn python_gets_clickhouses_errors() {
    assert_eq!(drive("errors", "").count("weir_inserts_total", "t"), 0);
}

#[test]
fn python_passes_a_large_insert_through_or_has_it_deduplicated() {
    let twins = drive("large", "[limits]\nmax_insert_bytes = \"1MiB\"\n");
    assert_eq!(twins.count("weir_unbatched_inserts_total", "u"), 4);
}

#[test]
fn debians_client_inserts_and_queries() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", TABLE);
    let run = |arguments: &[&str], input| {
        let mut client = Command::new(
            weir_testbed::installed::on_path("clickhouse-client").expect("run `cargo xtask setup`"),
        );
        client.args(["--host", "127.0.0.1", "--database", "behind", "--port"]);
        output(client.arg(twins.weir.native_port().to_string()).args(arguments), input)
    };
    run(&["--query", "INSERT INTO t VALUES (1, 'a'), (2, 'b')"], "");
    // This client sends settings in binary: a number, a character and a word.
    let settings = ["--max_threads=1", "--format_csv_delimiter=;", "--load_balancing=in_order"];
    run(&[&settings[..], &["--query", "INSERT INTO t FORMAT CSV"]].concat(), "2;b\n3;c\n");
    run(&["--compression=0", "--query", "INSERT INTO t (id) FORMAT TSV"], "4\n");
    assert_eq!(run(&["--query", "SELECT s FROM t ORDER BY id"], ""), "a\nb\nc\nnone\n");
    assert_eq!(
        ["weir_inserts_total", "weir_blocks_total"].map(|metric| twins.count(metric, "t")),
        [3, 2]
    );
}

/// A client that sends exactly the packets that it is told to.
struct Raw {
    stream: TcpStream,
    decoder: ServerDecoder,
    input: Vec<u8>,
}

impl Raw {
    fn connect(port: u16, database: &str) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        let mut raw = Self { stream, decoder: ServerDecoder::new(1 << 20), input: Vec::new() };
        let (name, user, database) = ("raw".into(), "default".into(), database.into());
        let hello = ClientHello {
            name,
            version: [1, 0],
            revision: Revision::OURS,
            database,
            user,
            password: Vec::new(),
        };
        raw.send(ClientPacket::Hello(hello));
        let ServerPacket::Hello(server) = raw.receive() else { panic!("no Hello") };
        raw.decoder.transport.revision = server.revision.min(Revision::OURS);
        let mut addendum = Vec::new();
        ClientHello::encode_addendum(raw.decoder.transport.revision, b"", &mut addendum);
        raw.stream.write_all(&addendum).unwrap();
        raw
    }

    fn encode(&self, packet: ClientPacket) -> Vec<u8> {
        let mut bytes = Vec::new();
        packet.encode(self.decoder.transport, &mut bytes);
        bytes
    }

    fn send(&mut self, packet: ClientPacket) {
        self.stream.write_all(&self.encode(packet)).unwrap();
    }

    fn receive(&mut self) -> ServerPacket {
        loop {
            let mut input = Cursor::new(&self.input);
            let packet = self.decoder.decode(&mut input);
            self.input = input.rest().to_vec();
            match packet {
                Err(DecodeError::Incomplete) => {}
                packet => return packet.unwrap(),
            }
            let mut chunk = [0; 4096];
            let bytes = self.stream.read(&mut chunk).unwrap();
            assert!(bytes > 0, "the connection was closed");
            self.input.extend(&chunk[..bytes]);
        }
    }

    fn query(&mut self, text: &str) {
        let mut query = Query::new(self.decoder.transport.revision, "", text, Vec::new());
        query.compressed = false;
        self.send(ClientPacket::Query(query));
        self.send(ClientPacket::Data(Data::default()));
    }

    /// Starts an INSERT and waits for its header.
    fn open(&mut self, table: &str) {
        self.query(&format!("INSERT INTO {table} VALUES"));
        while !matches!(self.receive(), ServerPacket::Data(_)) {}
    }

    /// The error code that the query ends with, if any.
    fn end(&mut self) -> Option<i32> {
        loop {
            match self.receive() {
                ServerPacket::EndOfStream => return None,
                ServerPacket::Exception(exception) => return Some(exception.code.0),
                _ => {}
            }
        }
    }

    fn insert(&mut self, table: &str, block: ClientPacket) -> Option<i32> {
        self.open(table);
        self.send(block);
        self.send(ClientPacket::Data(Data::default()));
        self.end()
    }
}

/// One row, from each column's name, type and bytes.
fn row(cells: &[(&str, &str, &[u8])]) -> ClientPacket {
    let mut block = Block::new(Vec::from_iter(
        cells.iter().map(|(name, type_name, _)| Field::new(name, type_name).unwrap()),
    ));
    block.columns.iter_mut().zip(cells).for_each(|(column, (.., value))| column.push_scalar(value));
    ClientPacket::Data(Data::of(block))
}

fn plain_row(id: u8) -> ClientPacket {
    row(&[("id", "UInt8", &[id]), ("s", "String", b"x")])
}

#[test]
fn a_column_that_a_block_lacks_keeps_its_value_under_a_merge() {
    let twins = Twins::start(&(keyed("t", &["id"]) + "on_conflict = 'merge'\n"));
    twins.create("t", TABLE);
    let mut client = Raw::connect(twins.weir.native_port(), "behind");
    assert_eq!(client.insert("t", plain_row(1)), None);
    assert_eq!(client.insert("t", row(&[("id", "UInt8", &[1])])), None);
    assert_eq!(client.insert("t", row(&[("s", "String", b"y")])), Some(117));
    twins.weir.flush();
    assert_eq!(twins.bed.server.query("SELECT * FROM behind.t"), "1\tx");
}

#[test]
fn a_cut_or_cancelled_insert_stores_nothing() {
    let twins = Twins::start(&keyed("t", &["id"]));
    for table in ["t", "u"] {
        twins.create(table, TABLE);
        for bytes_lost in [0, 2] {
            let mut client = Raw::connect(twins.weir.native_port(), "behind");
            client.open(table);
            client.send(plain_row(1));
            let block = client.encode(plain_row(2));
            client.stream.write_all(&block[..block.len() - bytes_lost]).unwrap();
        }
        let mut client = Raw::connect(twins.weir.native_port(), "behind");
        client.open(table);
        client.send(plain_row(3));
        client.send(ClientPacket::Cancel);
        assert_eq!(client.end(), None);
        client.send(ClientPacket::Ping);
        assert_eq!(client.receive(), ServerPacket::Pong);
        assert_eq!(client.insert(table, plain_row(4)), None);
        twins.weir.flush();
        assert_eq!(twins.bed.server.query(&format!("SELECT id FROM behind.{table}")), "4");
    }
}

#[test]
fn blocks_that_come_with_their_end_get_the_servers_answers() {
    let twins = Twins::start(&keyed("t", &["id"]));
    for table in ["t", "u"] {
        twins.create(table, TABLE);
        let ports =
            [(twins.bed.server.native_port(), "direct"), (twins.weir.native_port(), "behind")];
        let [direct, behind] = ports.map(|(port, database)| {
            let mut client = Raw::connect(port, database);
            [1..2, 2..4, 4..7].map(|ids| {
                client.open(table);
                let packets = ids.map(plain_row).chain([ClientPacket::Data(Data::default())]);
                let bytes = Vec::from_iter(packets.flat_map(|packet| client.encode(packet)));
                client.stream.write_all(&bytes).unwrap();
                let answers = std::iter::repeat_with(|| client.receive());
                let answers = answers.take_while(|packet| *packet != ServerPacket::EndOfStream);
                answers.filter(|packet| matches!(packet, ServerPacket::ProfileEvents(_))).count()
            })
        });
        assert_eq!(behind, direct);
        assert_eq!(twins.same_rows(table), 6);
    }
}

#[test]
fn a_cancelled_read_leaves_the_connection_usable() {
    let twins = Twins::start("");
    twins.create("u", TABLE);
    let mut client = Raw::connect(twins.weir.native_port(), "behind");
    client.query("SELECT sleepEachRow(0.05) FROM numbers(2000) SETTINGS max_block_size = 1");
    while !matches!(client.receive(), ServerPacket::Data(_)) {}
    client.send(ClientPacket::Cancel);
    client.end();
    assert_eq!(client.insert("u", plain_row(1)), None);
}

#[test]
fn blocks_are_matched_by_name_and_cast_as_the_server_does() {
    let twins = Twins::start(&keyed("t", &["id"]));
    for table in ["t", "u"] {
        twins.create(table, TABLE);
        let mut direct = Raw::connect(twins.bed.server.native_port(), "direct");
        let mut behind = Raw::connect(twins.weir.native_port(), "behind");
        for block in [
            row(&[("s", "String", b"reordered"), ("id", "UInt8", &[1])]),
            row(&[("id", "UInt8", &[2])]),
            row(&[("id", "UInt8", &[3]), ("s", "String", b"x"), ("unknown", "UInt8", &[0])]),
        ] {
            assert_eq!(behind.insert(table, block.clone()), direct.insert(table, block));
        }
        assert_eq!(twins.same_rows(table), 3);
        // 24.8 casts no block on its native port, while a keyed table does on every version.
        let cast = row(&[("id", "String", b"4"), ("s", "UInt8", &[42])]);
        let refusal = direct.insert(table, cast.clone());
        assert_eq!(refusal.is_some(), twins.bed.server.version() == Version::V24_8);
        assert_eq!(behind.insert(table, cast), refusal.filter(|_| table == "u"));
        twins.weir.flush();
        let stored = twins.bed.server.query(&format!("SELECT s FROM behind.{table} WHERE id = 4"));
        assert_eq!(stored, if refusal.is_some() && table == "u" { "" } else { "42" });
    }
}

#[test]
fn a_block_that_weir_cannot_read_passes_and_the_connection_stays_watched() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", TABLE);
    twins.create("rich", "(n IntervalSecond) ENGINE Memory");
    let mut client = Raw::connect(twins.weir.native_port(), "behind");
    // An interval is spelled here as an Int64 with another type's name.
    let mut interval = Block::new([Field {
        type_name: "IntervalSecond".into(),
        ..Field::new("n", "Int64").unwrap()
    }]);
    interval.columns[0].push_scalar(&5_i64.to_le_bytes());
    assert_eq!(client.insert("rich", ClientPacket::Data(Data::of(interval))), None);
    for _ in 0..2 {
        assert_eq!(client.insert("t", plain_row(1)), None);
    }
    twins.weir.flush();
    let stored = "SELECT (SELECT toString(n) FROM behind.rich), (SELECT count() FROM behind.t)";
    assert_eq!(twins.bed.server.query(stored), "5\t1");
}

#[test]
fn blocks_with_states_are_stored_whole_or_not_at_all() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", "(id UInt8, n AggregateFunction(count)) ENGINE MergeTree ORDER BY id");
    // The state of count() is a varint, so it is spelled here as a UInt8 with another type's name.
    let state = |id: u8| {
        let count = Field {
            type_name: "AggregateFunction(count)".into(),
            ..Field::new("n", "UInt8").unwrap()
        };
        let mut block = Block::new([Field::new("id", "UInt8").unwrap(), count]);
        block
            .columns
            .iter_mut()
            .zip([id, 5])
            .for_each(|(column, value)| column.push_scalar(&[value]));
        ClientPacket::Data(Data::of(block))
    };
    let connect = || Raw::connect(twins.weir.native_port(), "behind");
    let mut client = connect();
    for id in [1, 2, 1] {
        assert_eq!(client.insert("t", state(id)), None);
    }
    client.open("t");
    client.send(ClientPacket::Data(Data::default()));
    assert_eq!(client.end(), None);
    client.open("t");
    client.send(state(3));
    client.send(ClientPacket::Cancel);
    assert_eq!(connect().insert("t", state(4)), None);
    twins.weir.flush();
    assert_eq!(twins.bed.server.query("SELECT sum(id), countMerge(n) FROM behind.t"), "7\t15");
}

#[test]
fn a_known_client_logs_in_and_inserts_while_clickhouse_is_down() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", TABLE);
    let insert = |id| Raw::connect(twins.weir.native_port(), "behind").insert("t", plain_row(id));
    assert_eq!(insert(1), None);
    twins.bed.server.kill();
    assert_eq!(insert(2), None);
    let mut client = Raw::connect(twins.weir.native_port(), "behind");
    client.query("SELECT 1");
    assert_eq!(client.end(), Some(210));
    twins.bed.server.restart();
    assert_eq!(twins.rows("t")[1].len(), 2);
}
