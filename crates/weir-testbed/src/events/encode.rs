//! Rows in the formats that the Kafka sink writes.

use super::row::{Cell, Event};

/// Shares no factor with the number of columns, so stepping by it visits each of them once.
const JSON_KEY_STRIDE: usize = 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Objects with nothing between them, and keys not in the table's order.
    JsonEachRow,
    /// Cannot omit a cell, so `create_time` holds the second of `settle_ms`.
    RowBinary,
    RowBinaryWithDefaults,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::JsonEachRow, Self::RowBinary, Self::RowBinaryWithDefaults];

    /// ClickHouse's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::JsonEachRow => "JSONEachRow",
            Self::RowBinary => "RowBinary",
            Self::RowBinaryWithDefaults => "RowBinaryWithDefaults",
        }
    }

    pub fn encode(self, rows: &[Event]) -> Vec<u8> {
        let mut out = Vec::new();
        for cells in rows.iter().map(Event::cells) {
            let values = cells.iter().map(|(_, cell)| cell);
            match self {
                Self::JsonEachRow => out.extend(json_object(&cells).as_bytes()),
                Self::RowBinary => values.for_each(|cell| binary(cell, &mut out)),
                Self::RowBinaryWithDefaults => values.for_each(|cell| flagged(cell, &mut out)),
            }
        }
        out
    }
}

fn json_object(cells: &[(&str, Cell)]) -> String {
    let members: Vec<String> = (1..=cells.len())
        .map(|step| &cells[step * JSON_KEY_STRIDE % cells.len()])
        .filter_map(|(name, cell)| Some(format!("\"{name}\":{}", json_value(cell)?)))
        .collect();
    format!("{{{}}}", members.join(","))
}

fn json_value(cell: &Cell) -> Option<String> {
    Some(match cell {
        Cell::Text(text) => serde_json::Value::from(text.as_str()).to_string(),
        Cell::Int8(number) => number.to_string(),
        Cell::Int32(number) => number.to_string(),
        Cell::UInt32(number) => number.to_string(),
        Cell::UInt64(number) | Cell::NullableUInt64(Some(number)) => number.to_string(),
        Cell::Decimal(money) => money.to_string(),
        Cell::NullableUInt64(None) => "null".to_owned(),
        Cell::Omitted(_) => return None,
    })
}

fn flagged(cell: &Cell, out: &mut Vec<u8>) {
    let is_omitted = matches!(cell, Cell::Omitted(_));
    out.push(u8::from(is_omitted));
    if !is_omitted {
        binary(cell, out);
    }
}

fn binary(cell: &Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Text(text) => {
            varint(text.len(), out);
            out.extend(text.as_bytes());
        }
        Cell::Int8(number) => out.extend(number.to_le_bytes()),
        Cell::Int32(number) => out.extend(number.to_le_bytes()),
        Cell::UInt32(number) => out.extend(number.to_le_bytes()),
        Cell::UInt64(number) => out.extend(number.to_le_bytes()),
        Cell::Decimal(money) => out.extend(money.0.to_le_bytes()),
        Cell::NullableUInt64(number) => {
            out.push(u8::from(number.is_none()));
            out.extend(number.iter().flat_map(|number| number.to_le_bytes()));
        }
        Cell::Omitted(stand_in) => binary(stand_in, out),
    }
}

fn varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
