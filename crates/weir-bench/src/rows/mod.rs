//! Rows that look like payments, made cheaply enough to share a machine with what is measured.

mod hole;
mod pattern;
mod row;
mod schema;
mod source;
mod template;

use fastrand::Rng;
use weir_columns::Put;
use weir_columns::native::Framing;

use self::hole::Numbers;
pub use self::hole::uuid;
use self::pattern::{Cell, pattern};
pub use self::row::Row;
use self::schema::COLUMNS;
pub use self::schema::create_statement;
pub use self::source::{Source, now_ms};
use self::template::{Templates, is_nullable};

/// Enough that a repeated value of four bytes or more is beyond LZ4's reach of 64 KiB, so that
/// the rows compress no better than real ones.
const PATTERNS_MAX: u64 = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Format {
    #[value(name = "JSONEachRow")]
    JsonEachRow,
    TabSeparated,
    RowBinary,
    Native,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::JsonEachRow => "JSONEachRow",
            Self::TabSeparated => "TabSeparated",
            Self::RowBinary => "RowBinary",
            Self::Native => "Native",
        }
    }

    /// Only JSON can leave `create_time` to the server without a list of columns.
    pub fn statement(self, table: &str) -> String {
        let columns = match self {
            Self::JsonEachRow => String::new(),
            _ => format!(" ({})", COLUMNS.map(|(name, ..)| name).join(",")),
        };
        format!("INSERT INTO {table}{columns} FORMAT {}", self.name())
    }
}

pub struct Encoder {
    /// Each pattern's `amount`. It is never 0, so that a lost or doubled row shows in the sum.
    cents: Vec<u32>,
    layout: Layout,
}

enum Layout {
    Rows(Templates),
    /// For each column, its NULL flags if it has any, and its values.
    Columns(Vec<(Option<Templates>, Templates)>),
}

impl Encoder {
    /// `rows` is how many will be sent, if that is known.
    pub fn new(format: Format, run: u32, rows: Option<u64>, rng: &mut Rng) -> Self {
        let count = rows.unwrap_or(PATTERNS_MAX).clamp(1, PATTERNS_MAX);
        let cents: Vec<_> = (0..count).map(|_| rng.u32(1..50_000)).collect();
        let patterns = cents.iter().map(|cents| pattern(run, *cents, rng));
        let layout = match format {
            Format::JsonEachRow => by_row(patterns, Numbers::Text, Templates::add_json),
            Format::TabSeparated => by_row(patterns, Numbers::Text, Templates::add_tab_separated),
            Format::RowBinary => by_row(patterns, Numbers::Binary, Templates::add_row_binary),
            Format::Native => by_column(patterns),
        };
        Self { cents, layout }
    }

    fn patterns(&self) -> usize {
        self.cents.len()
    }

    fn cents(&self, pattern: usize) -> u64 {
        self.cents[pattern].into()
    }

    /// Only Native has a `framing`.
    pub fn write(&self, rows: &[Row], framing: Framing, out: &mut Vec<u8>) {
        let columns = match &self.layout {
            Layout::Rows(templates) => return templates.write(rows, out),
            Layout::Columns(columns) => columns,
        };
        out.put_size(columns.len());
        out.put_size(rows.len());
        for ((name, type_name, _), (nulls, values)) in COLUMNS.iter().zip(columns) {
            out.put_string(name);
            out.put_string(type_name);
            out.extend((framing == Framing::WithSerializationFlag).then_some(0));
            nulls.iter().chain([values]).for_each(|templates| templates.write(rows, out));
        }
    }
}

type Pattern = [Cell; COLUMNS.len()];

fn by_row(
    patterns: impl Iterator<Item = Pattern>,
    numbers: Numbers,
    add: fn(&mut Templates, &[Cell]),
) -> Layout {
    let mut templates = Templates::new(numbers);
    patterns.for_each(|cells| add(&mut templates, &cells));
    Layout::Rows(templates)
}

fn by_column(patterns: impl Iterator<Item = Pattern>) -> Layout {
    let empty = || Templates::new(Numbers::Binary);
    let mut columns =
        COLUMNS.map(|(_, type_name, _)| (is_nullable(type_name).then(empty), empty()));
    for cells in patterns {
        for ((nulls, values), cell) in columns.iter_mut().zip(&cells) {
            nulls.iter_mut().for_each(|nulls| nulls.add_native_null_flag(cell));
            values.add_native_value(cell);
        }
    }
    Layout::Columns(columns.into())
}
