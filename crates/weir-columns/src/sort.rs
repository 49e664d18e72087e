//! Sorts rows as a MergeTree table orders them.
//!
//! Each row's key is written once as bytes whose plain order is ClickHouse's order, so that the
//! sort itself knows nothing of types.

use crate::column::{Column, span};
use crate::cursor::{Put, SLACK_BYTES};
use crate::types::DataType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Ascending,
    Descending,
}

/// The sorting key of every row of a block.
pub struct SortKeys {
    ends: Vec<usize>,
    bytes: Vec<u8>,
}

impl SortKeys {
    /// `parts` are the key's columns, most significant first, each `rows` long.
    pub fn new(parts: &[(&DataType, &Column)], rows: usize) -> Self {
        let ascending =
            parts.iter().map(|(data_type, column)| (*data_type, *column, Direction::Ascending));
        Self::directed(&ascending.collect::<Vec<_>>(), rows)
    }

    pub(crate) fn directed(parts: &[(&DataType, &Column, Direction)], rows: usize) -> Self {
        let size: usize = parts.iter().map(|(_, column, _)| column.byte_size()).sum();
        let mut bytes = Vec::with_capacity(size + SLACK_BYTES);
        let parts = parts
            .iter()
            .map(|(data_type, column, direction)| (Part::new(data_type, column), direction));
        let parts: Vec<_> = parts.collect();
        let ends = (0..rows).map(|row| {
            for (part, direction) in &parts {
                let start = bytes.len();
                part.write(row, &mut bytes);
                // No value's bytes are a prefix of another's, so inverting them reverses the order.
                if **direction == Direction::Descending {
                    bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
                }
            }
            bytes.len()
        });
        Self { ends: ends.collect(), bytes }
    }

    /// Equal for two rows exactly if ClickHouse ranks them equal.
    #[inline]
    pub fn of(&self, row: usize) -> &[u8] {
        &self.bytes[span(&self.ends, row)]
    }

    /// Sorts row numbers by key. Rows with equal keys end in ascending order of number.
    pub fn sort(&self, rows: &mut [usize]) {
        let mut entries: Vec<_> = rows.iter().map(|row| (prefix(self.of(*row)), *row)).collect();
        entries.sort_unstable_by(|(a_prefix, a), (b_prefix, b)| {
            a_prefix.cmp(b_prefix).then_with(|| (self.of(*a), a).cmp(&(self.of(*b), b)))
        });
        rows.iter_mut().zip(entries).for_each(|(slot, (_, row))| *slot = row);
    }
}

/// A column of the key, with what can be decided once for all of its rows.
enum Part<'a> {
    /// Of at most eight bytes. `flip` has the sign bit, if there is one.
    Integers {
        width: usize,
        data: &'a [u8],
        flip: u64,
    },
    StringsWithoutZeros {
        ends: &'a [usize],
        data: &'a [u8],
    },
    Other(&'a DataType, &'a Column),
}

impl<'a> Part<'a> {
    fn new(data_type: &'a DataType, column: &'a Column) -> Self {
        use DataType::{BFloat16, FixedString, Float32, Float64};
        match (data_type.plain(), column) {
            (FixedString(_) | BFloat16 | Float32 | Float64, _) => Self::Other(data_type, column),
            (_, Column::Fixed { width: width @ ..=8, data }) => {
                let flip = u64::from(data_type.is_signed_integer()) << 63;
                Self::Integers { width: *width, data, flip }
            }
            (_, Column::String { ends, data }) if !data.contains(&0) => {
                Self::StringsWithoutZeros { ends, data }
            }
            _ => Self::Other(data_type, column),
        }
    }

    /// Writes the bytes of [`write_ordered`].
    #[inline]
    fn write(&self, row: usize, out: &mut Vec<u8>) {
        match *self {
            Self::Integers { width, data, flip } => {
                let from = &data[row * width..];
                let value = from.first_chunk().copied().unwrap_or_else(|| padded(from));
                let ordered = u64::from_le_bytes(value) << (64 - 8 * width) ^ flip;
                let end = out.len() + width;
                out.extend_from_slice(&ordered.to_be_bytes());
                out.truncate(end);
            }
            Self::StringsWithoutZeros { ends, data } => {
                let value = span(ends, row);
                out.put_prefix(&data[value.start..], value.len());
                out.extend_from_slice(&[0, 0]);
            }
            Self::Other(data_type, column) => write_ordered(data_type, column, row, out),
        }
    }
}

/// Fewer than `N` bytes, followed by zeros.
fn padded<const N: usize>(short: &[u8]) -> [u8; N] {
    let mut bytes = [0; N];
    bytes[..short.len()].copy_from_slice(short);
    bytes
}

/// Settles most comparisons without leaving the array that is being sorted.
fn prefix(key: &[u8]) -> u128 {
    u128::from_be_bytes(key.first_chunk().copied().unwrap_or_else(|| padded(key)))
}

fn write_ordered(data_type: &DataType, column: &Column, row: usize, out: &mut Vec<u8>) {
    let data_type = data_type.plain();
    let children = data_type.children();
    match column {
        Column::Fixed { width, data } => {
            write_fixed(data_type, &data[row * width..][..*width], out)
        }
        Column::String { ends, data } => write_string(&data[span(ends, row)], out),
        // NULL sorts last.
        Column::Nullable { nulls, values } => {
            out.push(nulls[row]);
            if nulls[row] == 0 {
                write_ordered(&children[0], values, row, out);
            }
        }
        Column::Array { ends, items } => {
            for item in span(ends, row) {
                out.push(1);
                write_ordered(&children[0], items, item, out);
            }
            out.push(0);
        }
        Column::Tuple(items) => {
            children
                .iter()
                .zip(items)
                .for_each(|(child, item)| write_ordered(child, item, row, out));
        }
    }
}

/// Ends in two zero bytes, which is below any escaped zero and any other continuation.
fn write_string(value: &[u8], out: &mut Vec<u8>) {
    let mut pieces = value.split(|byte| *byte == 0);
    out.extend_from_slice(pieces.next().unwrap_or_default());
    for piece in pieces {
        out.extend_from_slice(&[0, 1]);
        out.extend_from_slice(piece);
    }
    out.extend_from_slice(&[0, 0]);
}

fn write_fixed(data_type: &DataType, value: &[u8], out: &mut Vec<u8>) {
    let mut bits = [0; 8];
    match data_type {
        DataType::FixedString(_) | DataType::Ipv6 => out.extend_from_slice(value),
        DataType::Float64 => {
            bits.copy_from_slice(value);
            write_float(f64::from_le_bytes(bits), out);
        }
        // A BFloat16 is the upper half of a Float32.
        DataType::Float32 | DataType::BFloat16 => {
            let mut single = [0; 4];
            single[4 - value.len()..].copy_from_slice(value);
            write_float(f32::from_le_bytes(single).into(), out);
        }
        _ => {
            let top = out.len();
            out.extend(value.iter().rev());
            if data_type.is_signed_integer() {
                out[top] ^= 0x80;
            }
        }
    }
}

/// NaN sorts last, and the two zeros are equal.
fn write_float(value: f64, out: &mut Vec<u8>) {
    let ordered = match value {
        _ if value.is_nan() => u64::MAX,
        _ if value < 0.0 => !value.to_bits(),
        _ => value.to_bits() | 1 << 63,
    };
    out.extend_from_slice(&ordered.to_be_bytes());
}
