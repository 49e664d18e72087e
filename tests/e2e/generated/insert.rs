//! One INSERT: its client, columns, rows and format.

use fastrand::Rng;
use weir_testbed::ClickHouse;
use weir_testbed::http::Request;

use super::table::{Column, RANDOM, Table};
use super::{one_in, pick};

pub const PROFILES: &str = "<lima><session_timezone>America/Lima</session_timezone></lima>";
/// `format()` needs the second grant, and weir uses it for a keyed table's Parquet.
pub const USERS: &str = "<lima><password>pw</password><profile>lima</profile></lima>\
    <app><password>pw</password><grants><query>GRANT INSERT, SELECT, SHOW ON *.*</query>\
    <query>GRANT CREATE TEMPORARY TABLE ON *.*</query></grants></app>";
const LOGINS: [(&str, &str); 4] = [("default", ""), ("app", "pw"), ("app", "pw"), ("lima", "pw")];
const SETTINGS: [(&str, &str); 4] = [
    ("session_timezone", "Asia/Tokyo"),
    ("session_timezone", "UTC"),
    ("formatdatetime_parsedatetime_m_is_month_name", "0"),
    ("max_threads", "1"),
];
const POSITIONAL: [&str; 5] = ["Values", "CSV", "TSV", "JSONCompactEachRow", "RowBinary"];
const NAMED: [&str; 6] =
    ["JSONEachRow", "JSONEachRow", "CSVWithNames", "RowBinaryWithNames", "Native", "Parquet"];
/// Late on 1 March 2026 in UTC, so that the date depends on the time zone.
const EVENING_MS: u64 = 1_772_398_800_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    TableRefuses,
    ViewRefuses,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub id: u64,
    pub day: u8,
    /// A JSON value for each of the INSERT's columns.
    cells: Vec<String>,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Debug)]
pub struct Client {
    login: (&'static str, &'static str),
    setting: Option<(&'static str, &'static str)>,
}

impl Client {
    pub fn new(rng: &mut Rng) -> Self {
        Self { login: pick(rng, &LOGINS), setting: one_in(rng, 3).then(|| pick(rng, &SETTINGS)) }
    }
}

#[derive(Clone)]
pub struct Insert {
    pub client: Client,
    pub token: Option<String>,
    pub rows: Vec<Row>,
    pub columns: Vec<Column>,
    /// What stands between the table's name and `FORMAT`.
    pub head: String,
    pub format: &'static str,
}

impl Insert {
    /// It has no rows yet.
    pub fn new(rng: &mut Rng, table: &Table) -> Self {
        let is_named = rng.bool();
        let format = pick(rng, if is_named { &NAMED } else { &POSITIONAL });
        let mut columns: Vec<_> =
            table.columns.iter().filter(|column| column.is_ordinary()).cloned().collect();
        let ephemeral = table.columns.iter().find(|column| column.is_ephemeral()).cloned();
        let is_listed = rng.bool();
        if is_listed || is_named {
            columns.retain(|column| {
                column.name != RANDOM && (column.default.is_empty() || one_in(rng, 3))
            });
            columns.extend(ephemeral.clone().filter(|_| is_listed));
            rng.shuffle(&mut columns);
        }
        let names = join(columns.iter().map(|column| column.name.clone()));
        let head = match ephemeral {
            _ if is_listed && format == "RowBinary" && one_in(rng, 3) => {
                format!("({names}) SELECT {names} FROM input('{}')", structure(&columns))
            }
            _ if is_listed => format!("({names})"),
            Some(column) if !is_named && rng.bool() => {
                columns.push(column.clone());
                format!("(*, {})", column.name)
            }
            _ => String::new(),
        };
        let token = one_in(rng, 3).then(|| format!("token-{}", rng.u64(..)));
        Self { client: Client::new(rng), token, rows: Vec::new(), columns, head, format }
    }

    pub fn add_row(&mut self, rng: &mut Rng, id: u64) {
        let day = (id % 3 == 1).into();
        let cell = |column: &Column| match (column.name.as_str(), column.type_name) {
            ("id", _) => id.to_string(),
            ("day", _) => format!("{day}"),
            ("ms", _) => (EVENING_MS + rng.u64(..14_400_000)).to_string(),
            (_, "DateTime") => format!("\"2026-03-01 {:02}:30:00\"", rng.u8(..24)),
            (_, "DateTime64(3)") => format!("\"2026-03-01 {:02}:30:00.250\"", rng.u8(..24)),
            (_, "Date") => format!("\"2026-02-{}\"", rng.u8(10..29)),
            (_, "UUID") => format!("\"00000000-0000-4000-8000-{:012}\"", rng.u32(..)),
            (_, "Nullable(UInt32)") if rng.bool() => "null".into(),
            (_, name) if name.contains("String") => format!("\"{}\"", rng.u32(1..100_000)),
            _ => rng.u32(1..100_000).to_string(),
        };
        self.rows.push(Row { id, day, cells: self.columns.iter().map(cell).collect(), flaw: None });
    }

    /// Makes a row one that the table or a view refuses, if they refuse any.
    pub fn spoil(&mut self, rng: &mut Rng, table: &Table, row: usize) {
        let text = pick(rng, &["\"\"", "\"x\"", "\"while pushing to view\""]);
        let ways = [
            (table.has_constraint, "v", "-1", Flaw::TableRefuses),
            (table.has("n"), "s", text, Flaw::TableRefuses),
            (table.has_strict_view, "w", text, Flaw::ViewRefuses),
        ];
        if let (true, column, value, flaw) = pick(rng, &ways) {
            self.set(row, column, value);
            self.rows[row].flaw = Some(flaw);
        }
    }

    /// False if the INSERT lacks the column.
    pub fn set(&mut self, row: usize, column: &str, value: &str) -> bool {
        let at = self.columns.iter().position(|listed| listed.name == column);
        at.map(|at| self.rows[row].cells[at] = value.into()).is_some()
    }

    pub fn gives(&self, column: &str) -> bool {
        self.columns.iter().any(|listed| listed.name == column)
    }

    pub fn describe(&self) -> String {
        let Self { client: Client { login: (user, _), setting }, token, head, format, .. } = self;
        let rows = join(self.rows.iter().map(|row| format!("[{}]", row.cells.join(","))));
        let names = join(self.columns.iter().map(|listed| listed.name.clone()));
        format!("INSERT {head} FORMAT {format} as {user}, {setting:?}, {token:?}: {names}: {rows}")
    }

    pub fn request(&self, server: &ClickHouse, table: &str) -> Request {
        let Self { client: Client { login: (user, password), setting }, head, format, .. } = self;
        let token = self.token.as_deref().map(|token| ("insert_deduplication_token", token));
        Request::post("/")
            .param("query", &format!("INSERT INTO {table} {head} FORMAT {format}"))
            .params(&Vec::from_iter(setting.iter().copied().chain(token)))
            // Without this, older servers drop a repeat from the table and count it in the views.
            .param("deduplicate_blocks_in_dependent_materialized_views", "1")
            .basic_auth(user, password)
            .body(self.body(server))
    }

    /// The server writes the body, so that it owes nothing to weir's idea of the format.
    fn body(&self, server: &ClickHouse) -> Vec<u8> {
        let lines: String =
            self.rows.iter().map(|row| format!("[{}]", row.cells.join(","))).collect();
        let (columns, format) = (structure(&self.columns), self.format);
        server.query_bytes(&format!(
            "SELECT * FROM format(JSONCompactEachRow, '{columns}', '{lines}') FORMAT {format}"
        ))
    }
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn structure(columns: &[Column]) -> String {
    join(columns.iter().map(|listed| format!("{} {}", listed.name, listed.type_name)))
}
