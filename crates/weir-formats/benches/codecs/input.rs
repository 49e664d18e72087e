//! The events table, and its rows as clients send them.

use weir_columns::native::{Framing, write_block};
use weir_columns::{Block, Column, DataType, Field};
use weir_formats::{Fill, Format, Layout, Settings, decode};
use weir_testbed::events::{self, Event, Generator, Money, SCHEMA};

const NOW_MS: u64 = 1_800_000_000_000;
const SETTINGS_ON: [&str; 6] = [
    "input_format_skip_unknown_fields",
    "input_format_null_as_default",
    "input_format_defaults_for_omitted_fields",
    "input_format_values_interpret_expressions",
    "input_format_csv_empty_as_default",
    "input_format_csv_detect_header",
];

pub struct Events {
    pub layout: Layout,
    pub settings: Settings,
}

impl Events {
    pub fn new() -> Self {
        let lines = SCHEMA.lines().skip_while(|line| !line.ends_with('(')).skip(1);
        let (fields, fills): (Vec<_>, _) = lines.map_while(column).unzip();
        let settings = Settings::new(SETTINGS_ON.map(|name| (name, "1", false)));
        Self { layout: Layout::new(fields.into(), fills, "UTC"), settings }
    }

    pub fn decode(&self, format: Format, body: &[u8]) -> Block {
        decode(format, body, &self.layout, &self.settings, usize::MAX).unwrap().block
    }

    pub fn block(&self, rows: &[Event]) -> Block {
        self.decode(Format::RowBinary, &events::Format::RowBinary.encode(rows))
    }

    pub fn body(&self, format: Format, rows: &[Event]) -> Vec<u8> {
        match format {
            Format::JsonEachRow => events::Format::JsonEachRow.encode(rows),
            Format::RowBinary => events::Format::RowBinary.encode(rows),
            Format::Csv => text(
                &self.block(rows),
                ["", "\n"],
                |text| format!("\"{}\"", text.replace('"', "\"\"")),
                "\\N",
            ),
            Format::Values => text(
                &self.block(rows),
                ["(", "),"],
                |text| format!("'{}'", text.replace('\\', "\\\\")),
                "NULL",
            ),
            _ => native(&self.block(rows)),
        }
    }
}

pub fn rows(count: usize) -> Vec<Event> {
    Generator::new(1).rows(count, NOW_MS)
}

pub fn native(block: &Block) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(block.byte_size() + 1024);
    write_block(block, Framing::Plain, &mut bytes);
    bytes
}

/// A line of the CREATE statement, unless it declares an index.
fn column(line: &str) -> Option<(Field, Fill)> {
    let line = line.trim().trim_end_matches(',');
    let (name, rest) = line.split_once(' ').filter(|(name, _)| *name != "INDEX")?;
    let (type_name, default) = rest.split_once(" DEFAULT ").unwrap_or((rest, ""));
    let field = Field::new(name, type_name.trim()).unwrap();
    let mut value = Column::new(&field.data_type);
    match default {
        "" => return Some((field, Fill::TypeDefault)),
        "now()" => return Some((field, Fill::Deferred)),
        "''" => value.push_scalar(b""),
        number => value.push_scalar(&number.parse::<u32>().unwrap().to_le_bytes()),
    }
    Some((field, Fill::Constant(value)))
}

fn text(block: &Block, [open, close]: [&str; 2], quote: fn(&str) -> String, null: &str) -> Vec<u8> {
    let cell = |Field { data_type, .. }: &Field, column: &Column, row| match (
        data_type,
        column.scalar(row),
    ) {
        (_, None) => null.to_owned(),
        (DataType::String, Some(text)) => quote(str::from_utf8(text).unwrap()),
        (DataType::Decimal { .. }, Some(bytes)) => {
            Money(i128::from_le_bytes(bytes.try_into().unwrap())).to_string()
        }
        _ => column.integer(row, data_type.is_signed_integer()).unwrap().to_string(),
    };
    let line = |row| {
        let cells =
            block.fields.iter().zip(&block.columns).map(|(field, column)| cell(field, column, row));
        format!("{open}{}{close}", Vec::from_iter(cells).join(","))
    };
    (0..block.rows()).flat_map(|row| line(row).into_bytes()).collect()
}
