//! Gives the same body to a decoder and to the server, and compares the cells.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use weir_columns::native::{Framing, read_block};
use weir_columns::{Block, Column, Cursor, Field};
use weir_formats::{
    Fill, Format, Layout, Rows, SettingClass, Settings, Unsure, classify_setting, decode,
};
use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Version};

use crate::generate::{Generator, Style};
use crate::pieces::Case;

pub const ZONE: &str = "Europe/Berlin";
pub const BYTES_MAX: usize = 1 << 26;
/// The defaults of the production version.
pub const OLD: (&str, &str) = ("compatibility", "25.3");
/// The settings that allow every type of this server.
static ANY_TYPE: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
    SERVER.known_settings(&[
        ("allow_suspicious_low_cardinality_types", "1"),
        ("enable_time_time64_type", "1"),
    ])
});

pub type Params<'a> = &'a [(&'a str, &'a str)];

pub static SERVER: LazyLock<ClickHouse> =
    LazyLock::new(|| ClickHouse::builder().time_zone(ZONE).start());

/// Whether the server's defaults differ from those of [`OLD`] in how they read times and names.
pub fn has_new_defaults() -> bool {
    SERVER.version() >= Version::V26_11
}

/// The number in `WEIR_TEST_SCALE`, by which generated tests multiply their cases.
pub fn scale() -> usize {
    std::env::var("WEIR_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

#[track_caller]
pub fn query(sql: &str, params: Params<'_>) -> Vec<u8> {
    let request = Request::post("/").param("wait_end_of_query", "1").params(params).body(sql);
    let reply = SERVER.send(&request).into_result();
    reply.unwrap_or_else(|error| panic!("{sql}\nfailed: {error}")).body
}

/// The result of a query whose columns are all strings.
pub fn strings<const N: usize>(sql: &str, params: Params<'_>) -> Vec<[String; N]> {
    let output = query(&format!("{sql} FORMAT RowBinary"), params);
    let (mut input, mut rows) = (Cursor::new(&output), Vec::new());
    while !input.is_empty() {
        rows.push(std::array::from_fn(|_| input.text().unwrap().to_owned()));
    }
    rows
}

/// The settings in force for a request with these parameters.
pub fn settings(params: Params<'_>) -> Settings {
    static KNOWN: LazyLock<Mutex<HashMap<String, Settings>>> = LazyLock::new(Mutex::default);
    let key = format!("{params:?}");
    if let Some(known) = KNOWN.lock().unwrap().get(&key) {
        return known.clone();
    }
    let rows = strings("SELECT name, value, toString(changed) FROM system.settings", params);
    let listed = rows
        .iter()
        .map(|[name, value, changed]| (name.as_str(), value.as_str(), changed == "1"))
        .filter(|(name, _, changed)| *changed || classify_setting(name) == SettingClass::Parsing);
    let settings = Settings::new(listed);
    KNOWN.lock().unwrap().insert(key, settings.clone());
    settings
}

/// A MergeTree table, since some values are refused only when a part is written.
pub struct Table {
    pub name: String,
    pub layout: Arc<Layout>,
    columns: String,
    by_zone: Mutex<HashMap<String, Arc<Evaluated>>>,
}

struct Evaluated {
    layout: Arc<Layout>,
    /// The value of each column's DEFAULT.
    defaults: Vec<Option<Column>>,
}

impl Evaluated {
    fn new(name: &str, params: Params<'_>) -> Self {
        let (mut fields, mut fills, mut defaults) = (Vec::new(), Vec::new(), Vec::new());
        let sql = "SELECT name, type, default_expression FROM system.columns";
        let sql = format!("{sql} WHERE database = currentDatabase() AND table = '{name}'");
        for [column, type_name, default] in strings(&sql, &[]) {
            let value = (!default.is_empty()).then(|| {
                let sql = format!("SELECT CAST({default} AS {type_name}) FORMAT Native");
                block(&query(&sql, &[params, &ANY_TYPE].concat())).columns.remove(0)
            });
            fills.push(match &value {
                None => Fill::TypeDefault,
                Some(_) if default.starts_with("materialize") => Fill::Deferred,
                Some(value) => Fill::Constant(value.clone()),
            });
            fields.push(Field::new(&column, &type_name).unwrap());
            defaults.push(value);
        }
        Self { layout: Arc::new(Layout::new(Arc::from(fields), fills, ZONE)), defaults }
    }
}

impl Table {
    /// A DEFAULT inside `materialize()` is deferred. Any other is taken for a constant.
    pub fn new(columns: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("t{}", COUNT.fetch_add(1, Ordering::Relaxed));
        // In a sparse column, older servers store a negative zero as zero, whoever has sent it.
        let engine =
            "MergeTree ORDER BY () SETTINGS ratio_of_defaults_for_sparse_serialization = 1";
        query(&format!("CREATE TABLE {name} ({columns}) ENGINE {engine}"), &ANY_TYPE);
        let plain = Arc::new(Evaluated::new(&name, &[]));
        let by_zone = Mutex::new(HashMap::from([(String::new(), plain.clone())]));
        Self { name, layout: plain.layout.clone(), columns: columns.to_owned(), by_zone }
    }

    /// A DEFAULT is cast in the session's time zone.
    fn under(&self, params: Params<'_>) -> Arc<Evaluated> {
        let zone = params.iter().rfind(|(name, _)| *name == "session_timezone").copied();
        let mut by_zone = self.by_zone.lock().unwrap();
        let known = by_zone.entry(zone.unwrap_or_default().1.to_owned());
        known.or_insert_with(|| Arc::new(Evaluated::new(&self.name, zone.as_slice()))).clone()
    }

    /// Every body of every test is also decoded in pieces.
    pub fn decode(&self, format: &str, params: Params<'_>, body: &[u8]) -> Result<Rows, Unsure> {
        let (format, settings) = (Format::from_name(format).unwrap(), settings(params));
        let layout = &*self.under(params).layout;
        let whole = decode(format, body, layout, &settings, BYTES_MAX);
        let case = Case { format, layout, settings: &settings, body };
        case.assert_alike(&whole, [body.len() / 3, body.len().saturating_sub(1)], BYTES_MAX);
        whole
    }

    /// Replaces the table's rows by those of the body.
    pub fn load(&self, format: &str, params: Params<'_>, body: &[u8]) -> Result<(), String> {
        query(&format!("TRUNCATE TABLE {}", self.name), &[]);
        let sql = format!("INSERT INTO {} FORMAT {format}", self.name);
        let params = [params, &[("async_insert", "0")], &ANY_TYPE].concat();
        SERVER.insert(&sql, &params, body).map_err(|error| error.message)
    }

    /// Replaces the table's rows by generated ones.
    pub fn fill(&self, generator: &mut Generator) {
        let body = generator.body(Style { format: "TSV", delimiter: "" }, self.layout.fields());
        self.load("TSV", &[], &body).unwrap();
    }

    pub fn dump(&self, format: &str, params: Params<'_>) -> Vec<u8> {
        query(
            &format!("SELECT * FROM {} SETTINGS max_threads = 1 FORMAT {format}", self.name),
            params,
        )
    }

    /// Decodes the body. If the decoder is sure, panics unless the server stores the same cells.
    #[track_caller]
    pub fn check(&self, format: &str, params: Params<'_>, body: &[u8]) -> Result<Rows, Unsure> {
        let rows = self.decode(format, params, body)?;
        let fault = match self.load(format, params, body) {
            Ok(()) => self.difference(&rows, params, &self.dump("RowBinary", &[])),
            Err(error) => Some(format!("the server refuses it: {error:.400}")),
        };
        match fault {
            Some(fault) => panic!("sure, but {fault}\n{}", self.describe(format, params, body)),
            None => Ok(rows),
        }
    }

    /// As [`Self::check`], for a body that must take the fast path.
    #[track_caller]
    pub fn check_sure(&self, format: &str, params: Params<'_>, body: &[u8]) -> Rows {
        match self.check(format, params, body) {
            Ok(rows) => rows,
            Err(unsure) => panic!("unsure: {unsure}\n{}", self.describe(format, params, body)),
        }
    }

    pub fn describe(&self, format: &str, params: Params<'_>, body: &[u8]) -> String {
        let body = body.escape_ascii().to_string();
        format!("table: {}\nformat: {format} {params:?}\nbody: {body:.3000}", self.columns)
    }

    fn difference(&self, rows: &Rows, params: Params<'_>, mut stored: &[u8]) -> Option<String> {
        let defaults = &self.under(params).defaults;
        assert!(rows.block.columns.iter().all(|column| column.len() == rows.block.rows()));
        for row in 0..rows.block.rows() {
            for (at, column) in rows.block.columns.iter().enumerate() {
                let mut cell = Vec::new();
                match rows.deferred[at].binary_search(&row) {
                    Ok(_) => defaults[at].as_ref().unwrap().write_cell(0, &mut cell),
                    Err(_) => column.write_cell(row, &mut cell),
                }
                let Some(rest) = stored.strip_prefix(&cell[..]) else {
                    let stored = &stored[..stored.len().min(cell.len())];
                    return Some(format!("row {row}, column {at} is {stored:x?}, not {cell:x?}"));
                };
                stored = rest;
            }
        }
        (!stored.is_empty()).then(|| "the server stores more rows".to_owned())
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            query(&format!("DROP TABLE {} SYNC", self.name), &[]);
        }
    }
}

/// Reads one whole Native block.
pub fn block(bytes: &[u8]) -> Block {
    let mut input = Cursor::new(bytes);
    let block = read_block(&mut input, Framing::Plain).unwrap();
    assert!(input.is_empty());
    block
}
