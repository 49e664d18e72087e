//! A block's cells as JSON that ClickHouse reads back to the same values.
//!
//! Decimals and integers of 64 bits or more are strings, since most readers of JSON would round
//! them. Times are in UTC and say so, since a letter does not know its server's zone.

use std::fmt::Write as _;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use uuid::Uuid;
use weir_columns::dynamic::{RowReader, json_entries};
use weir_columns::{Block, Column, Cursor, DataType};

const DAY_SECONDS: i128 = 86_400;

#[derive(Default)]
pub struct Writer {
    pub json: String,
    /// Whether a string was not UTF-8, and so is not shown as it is stored.
    pub lossy: bool,
}

impl Writer {
    pub fn row(&mut self, block: &Block, row: usize) {
        self.list(['{', '}'], block.fields.iter().zip(&block.columns), |out, (field, column)| {
            out.string(field.name.as_bytes());
            out.json.push(':');
            out.cell(&field.data_type, column, row);
        });
    }

    pub fn string(&mut self, bytes: &[u8]) {
        self.lossy |= str::from_utf8(bytes).is_err();
        self.json += &serde_json::Value::from(String::from_utf8_lossy(bytes)).to_string();
    }

    fn cell(&mut self, data_type: &DataType, column: &Column, row: usize) {
        match (data_type.plain(), column) {
            (_, Column::Nullable { nulls, .. }) if nulls[row] != 0 => self.json += "null",
            (DataType::Nullable(inner), Column::Nullable { values, .. }) => {
                self.cell(inner, values, row);
            }
            (DataType::Array(item), Column::Array { ends, items }) => {
                self.list(['[', ']'], span(ends, row), |out, at| out.cell(item, items, at));
            }
            (DataType::Map(entry), Column::Array { ends, items }) => {
                self.list(['{', '}'], span(ends, row), |out, at| out.entry(entry, items, at));
            }
            (DataType::Tuple { names, items }, Column::Tuple(columns)) => {
                let marks = if names.is_empty() { ['[', ']'] } else { ['{', '}'] };
                self.list(
                    marks,
                    items.iter().zip(columns).enumerate(),
                    |out, (at, (item, values))| {
                        if let Some(name) = names.get(at) {
                            out.string(name.as_bytes());
                            out.json.push(':');
                        }
                        out.cell(item, values, row);
                    },
                );
            }
            (scalar, _) => self.scalar(scalar, column.scalar(row).unwrap_or_default()),
        }
    }

    /// A value in RowBinary.
    fn value(&mut self, data_type: &DataType, bytes: &[u8]) {
        let mut column = Column::new(data_type);
        match RowReader::of_cells().read(&mut Cursor::new(bytes), data_type, &mut column) {
            // In an object or a `Dynamic` value, a quoted number would be read as a string.
            Ok(()) if matches!(data_type, DataType::Int { .. } | DataType::UInt { .. }) => {
                self.bare(decimal(bytes, data_type.is_signed_integer(), 0));
            }
            Ok(()) => self.cell(data_type, &column, 0),
            Err(_) => self.bare("null"),
        }
    }

    fn dynamic(&mut self, cell: &[u8]) {
        match RowReader::of_cells().open(cell) {
            Some((member, bytes)) => self.value(&member.data_type, bytes),
            None => self.bare("null"),
        }
    }

    fn entry(&mut self, entry: &DataType, pairs: &Column, row: usize) {
        let ([key_type, value_type], Column::Tuple(pair)) = (entry.children(), pairs) else {
            return;
        };
        let start = self.json.len();
        self.cell(key_type, &pair[0], row);
        if !self.json[start..].starts_with('"') {
            let key = self.json.split_off(start);
            self.string(key.as_bytes());
        }
        self.json.push(':');
        self.cell(value_type, &pair[1], row);
    }

    fn list<T>(
        &mut self,
        [open, close]: [char; 2],
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.json.push(open);
        for (at, item) in items.enumerate() {
            self.json.extend((at > 0).then_some(','));
            write(self, item);
        }
        self.json.push(close);
    }

    fn scalar(&mut self, data_type: &DataType, bytes: &[u8]) {
        let signed = data_type.is_signed_integer();
        let value = small(bytes, signed);
        let text = match data_type {
            DataType::String | DataType::FixedString(_) | DataType::State => {
                return self.string(bytes);
            }
            DataType::Dynamic { .. } => return self.dynamic(bytes),
            DataType::Variant(members) => {
                return match bytes.first().and_then(|number| members.get(usize::from(*number))) {
                    Some(member) => self.value(member, &bytes[1..]),
                    None => self.bare("null"),
                };
            }
            DataType::Json(json) => {
                return self.list(['{', '}'], json_entries(bytes), |out, (path, value)| {
                    out.string(path);
                    out.json.push(':');
                    match json.position(path) {
                        Some(at) => out.value(&json.typed[at].1, value),
                        None => out.dynamic(value),
                    }
                });
            }
            DataType::Int { bytes: ..8 } | DataType::UInt { bytes: ..8 } => {
                return self.bare(value);
            }
            DataType::Bool => return self.bare(value != 0),
            DataType::BFloat16 => return self.float(f32::from_bits((value as u32) << 16)),
            DataType::Float32 => return self.float(f32::from_bits(value as u32)),
            DataType::Float64 => return self.float(f64::from_bits(value as u64)),
            DataType::Enum { values, .. } => {
                return match values.iter().find(|(_, number)| i128::from(*number) == value) {
                    Some((name, _)) => self.string(name),
                    None => self.bare(value),
                };
            }
            DataType::Int { .. } | DataType::UInt { .. } => decimal(bytes, signed, 0),
            DataType::Decimal { scale, .. } => decimal(bytes, signed, (*scale).into()),
            DataType::Uuid => Uuid::from_u128((value as u128).rotate_left(64)).to_string(),
            DataType::Ipv4 => Ipv4Addr::from(value as u32).to_string(),
            DataType::Ipv6 => Ipv6Addr::from((value as u128).swap_bytes()).to_string(),
            DataType::Date | DataType::Date32 => utc(value * DAY_SECONDS, "%F"),
            DataType::DateTime { .. } => moment(value, 0),
            DataType::DateTime64 { scale, .. } => moment(value, *scale),
            DataType::Time => clock(value, 0),
            DataType::Time64 { scale } => clock(value, *scale),
            _ => return self.bare("null"),
        };
        self.string(text.as_bytes());
    }

    fn bare(&mut self, value: impl std::fmt::Display) {
        let _ = write!(self.json, "{value}");
    }

    fn float(&mut self, value: impl std::fmt::Debug + Into<f64> + Copy) {
        match value.into().is_finite() {
            true => self.bare(format_args!("{value:?}")),
            false => self.string(format!("{value:?}").to_lowercase().as_bytes()),
        }
    }
}

fn span(ends: &[usize], row: usize) -> Range<usize> {
    row.checked_sub(1).map_or(0, |before| ends[before])..ends[row]
}

fn is_negative(bytes: &[u8], signed: bool) -> bool {
    signed && bytes.last().is_some_and(|top| *top >= 0x80)
}

/// The low 128 bits of a little-endian integer.
fn small(bytes: &[u8], signed: bool) -> i128 {
    let mut wide = [if is_negative(bytes, signed) { 0xFF } else { 0 }; 16];
    wide.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    i128::from_le_bytes(wide)
}

/// A little-endian integer of any width, with `scale` digits after the point.
fn decimal(bytes: &[u8], signed: bool, scale: usize) -> String {
    let (negative, mut rest) = (is_negative(bytes, signed), bytes.to_vec());
    if negative {
        let mut carry = true;
        rest.iter_mut().for_each(|byte| (*byte, carry) = (!*byte).overflowing_add(carry.into()));
    }
    let mut digits = Vec::new();
    while digits.len() <= scale || rest.iter().any(|byte| *byte != 0) {
        let remainder = rest.iter_mut().rev().fold(0, |above: u16, byte| {
            let part = above << 8 | u16::from(*byte);
            *byte = (part / 10) as u8;
            part % 10
        });
        digits.push(char::from(b'0' + remainder as u8));
    }
    if scale > 0 {
        digits.insert(scale, '.');
    }
    digits.extend(negative.then_some('-'));
    digits.into_iter().rev().collect()
}

/// Outside the calendar, the seconds themselves.
fn utc(seconds: i128, format: &str) -> String {
    let time = i64::try_from(seconds).ok().and_then(|at| jiff::Timestamp::from_second(at).ok());
    time.map_or(seconds.to_string(), |time| time.strftime(format).to_string())
}

/// Whole seconds, and the rest as a point with its digits.
fn split(ticks: i128, scale: u8) -> (i128, String) {
    let (unit, digits) = (10_i128.pow(scale.into()), usize::from(scale));
    let fraction = format!(".{:0digits$}", ticks.rem_euclid(unit));
    (ticks.div_euclid(unit), if scale == 0 { String::new() } else { fraction })
}

fn moment(ticks: i128, scale: u8) -> String {
    let (seconds, fraction) = split(ticks, scale);
    format!("{}{fraction}Z", utc(seconds, "%FT%T"))
}

fn clock(ticks: i128, scale: u8) -> String {
    let (sign, (seconds, fraction)) = (if ticks < 0 { "-" } else { "" }, split(ticks.abs(), scale));
    format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
