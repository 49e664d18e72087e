//! Gives the same INSERT to ClickHouse and to weir, each with a table of its own.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use weir_testbed::Weir;
use weir_testbed::http::{Reply, Request, lz4};

use crate::common::{Bed, WEIR};

/// `direct.NAME` is written past weir, and `behind.NAME` through it.
pub struct Twins {
    pub weir: Weir,
    pub bed: Bed,
}

/// The status, and the error code if there is one.
pub fn verdict(reply: &Reply) -> (u16, Option<i32>) {
    (reply.status, reply.exception_code())
}

/// The settings that allow every type, on the versions that have them.
pub const ANY_TYPE: [(&str, &str); 2] =
    [("allow_suspicious_low_cardinality_types", "1"), ("enable_time_time64_type", "1")];

/// The configuration of one of weir's tables with a key.
pub fn keyed(name: &str, key: &[&str]) -> String {
    format!("[tables.\"behind.{name}\"]\nkey = {key:?}\n")
}

impl Twins {
    /// weir delivers only when something makes it.
    pub fn start(tables_toml: &str) -> Self {
        let bed = Bed::on(weir_testbed::ClickHouse::builder().time_zone("Europe/Berlin"));
        bed.server.query("CREATE DATABASE direct");
        bed.server.query("CREATE DATABASE behind");
        let toml = [&bed.server.weir_config(), crate::common::HOLD_BATCHES, tables_toml].concat();
        Self { weir: Weir::start(WEIR, &toml), bed }
    }

    /// `definition` is what follows the name in CREATE TABLE.
    pub fn create(&self, name: &str, definition: &str) {
        let any_type = self.bed.server.known_settings(&ANY_TYPE);
        for database in ["direct", "behind"] {
            let request = Request::post("/")
                .params(&any_type)
                .body(format!("CREATE TABLE {database}.{name} {definition}"));
            self.bed.server.send(&request).into_result().unwrap();
        }
    }

    /// Sends a request that names its table without a database. Returns the server's reply, then weir's.
    pub fn send(&self, request: &Request) -> [Reply; 2] {
        let to = |database| request.clone().param("database", database);
        [self.bed.server.send(&to("direct")), self.weir.send(&to("behind"))]
    }

    /// Asserts that both give the same verdict, and returns its error code.
    #[track_caller]
    pub fn agree(&self, request: &Request) -> Option<i32> {
        let [direct, behind] = self.send(request);
        let (expected, got) = (direct.text(), behind.text());
        assert_eq!(verdict(&behind), verdict(&direct), "\nClickHouse: {expected}\nweir: {got}");
        direct.exception_code()
    }

    /// Each table's rows, exact to the byte and sorted.
    pub fn rows(&self, name: &str) -> [Vec<String>; 2] {
        self.weir.flush();
        ["direct", "behind"].map(|database| {
            let sql = format!(
                "SELECT hex(formatRow('RowBinary', *)) AS row FROM {database}.{name} ORDER BY row"
            );
            self.bed.server.query(&sql).lines().map(str::to_owned).collect()
        })
    }

    /// Asserts that both tables hold the same rows, and returns how many.
    #[track_caller]
    pub fn same_rows(&self, name: &str) -> usize {
        let [direct, behind] = self.rows(name);
        assert_eq!(behind, direct, "the rows of {name}");
        direct.len()
    }

    pub fn count(&self, metric: &str, name: &str) -> u64 {
        self.weir.metric(metric, &[("table", &format!("behind.{name}"))])
    }

    /// The INSERTs that weir did not decode itself.
    pub fn unsure(&self, name: &str) -> u64 {
        self.count("weir_unbatched_inserts_total", name)
            + self.count("weir_server_parsed_inserts_total", name)
    }
}

pub fn insert(name: &str, format: &str, data: impl Into<Vec<u8>>) -> Request {
    Request::post("/").param("query", &format!("INSERT INTO {name} FORMAT {format}")).body(data)
}

pub fn sql(text: impl Into<Vec<u8>>) -> Request {
    Request::post("/").body(text)
}

pub const ENCODINGS: [&str; 5] = ["gzip", "deflate", "zstd", "lz4", "frames"];

pub fn compress(encoding: &str, plain: &[u8]) -> Vec<u8> {
    fn feed<W: Write>(mut encoder: W, plain: &[u8]) -> W {
        encoder.write_all(plain).unwrap();
        encoder
    }
    match encoding {
        "gzip" => feed(GzEncoder::new(Vec::new(), Compression::fast()), plain).finish().unwrap(),
        "deflate" => {
            feed(ZlibEncoder::new(Vec::new(), Compression::fast()), plain).finish().unwrap()
        }
        "zstd" => zstd::encode_all(plain, 1).unwrap(),
        "lz4" => feed(lz4_flex::frame::FrameEncoder::new(Vec::new()), plain).finish().unwrap(),
        _ => lz4::encode(plain),
    }
}

/// Declares that a request's body is in one of [`ENCODINGS`].
pub fn encoded(request: Request, encoding: &str) -> Request {
    match encoding {
        "frames" => request.param("decompress", "1"),
        _ => request.header("Content-Encoding", encoding),
    }
}
