//! Values in memory. Every type maps onto one of five layouts.

use std::ops::Range;

use crate::cursor::{Put, SLACK_BYTES};
use crate::types::DataType;

/// The values of one column. Its [`DataType`] is kept beside it.
///
/// Methods that take two columns, or a column and a type, panic if the layouts differ: that is a
/// bug in weir, which no input can cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    /// Values in their wire form, back to back.
    Fixed {
        width: usize,
        data: Vec<u8>,
    },
    /// Row `i` is `data[ends[i - 1]..ends[i]]`.
    String {
        ends: Vec<usize>,
        data: Vec<u8>,
    },
    /// `nulls` holds 1 for NULL and 0 otherwise. `values` has a placeholder under each NULL.
    Nullable {
        nulls: Vec<u8>,
        values: Box<Column>,
    },
    /// Also a map, whose items are tuples of key and value.
    Array {
        ends: Vec<usize>,
        items: Box<Column>,
    },
    Tuple(Vec<Column>),
}

#[inline]
pub(crate) fn span(ends: &[usize], row: usize) -> Range<usize> {
    start(ends, row)..ends[row]
}

/// Where row `row` starts, which may be one past the last.
#[inline]
pub(crate) fn start(ends: &[usize], row: usize) -> usize {
    row.checked_sub(1).map_or(0, |before| ends[before])
}

impl Column {
    /// An empty column. `LowCardinality` values are held in full, without a dictionary.
    #[inline]
    pub fn new(data_type: &DataType) -> Self {
        match data_type.plain() {
            DataType::Nullable(inner) => {
                Self::Nullable { nulls: Vec::new(), values: Box::new(Self::new(inner)) }
            }
            DataType::Array(item) | DataType::Map(item) => {
                Self::Array { ends: Vec::new(), items: Box::new(Self::new(item)) }
            }
            DataType::Tuple { items, .. } => Self::Tuple(items.iter().map(Self::new).collect()),
            scalar => match scalar.width() {
                Some(width) => Self::Fixed { width, data: Vec::new() },
                None => Self::String { ends: Vec::new(), data: Vec::new() },
            },
        }
    }

    /// Makes room for more rows. Array items are left to grow, and strings get `string_bytes` each.
    pub fn reserve(&mut self, rows: usize, string_bytes: usize) {
        match self {
            Self::Fixed { width, data } => data.reserve(rows * *width + SLACK_BYTES),
            Self::String { ends, data } => {
                ends.reserve(rows);
                data.reserve(rows * string_bytes + SLACK_BYTES);
            }
            Self::Nullable { nulls, values } => {
                nulls.reserve(rows);
                values.reserve(rows, string_bytes);
            }
            Self::Array { ends, .. } => ends.reserve(rows),
            Self::Tuple(items) => {
                items.iter_mut().for_each(|item| item.reserve(rows, string_bytes))
            }
        }
    }

    /// Makes room for `factor` times the present values, so that a column that is going to grow
    /// that far is not moved on the way.
    pub fn reserve_times(&mut self, factor: f64) {
        fn reserve<T>(values: &mut Vec<T>, factor: f64) {
            values.reserve_exact((values.len() as f64 * (factor - 1.0)) as usize);
        }
        match self {
            Self::Fixed { data, .. } => reserve(data, factor),
            Self::String { ends, data } => {
                reserve(ends, factor);
                reserve(data, factor);
            }
            Self::Nullable { nulls, values } => {
                reserve(nulls, factor);
                values.reserve_times(factor);
            }
            Self::Array { ends, items } => {
                reserve(ends, factor);
                items.reserve_times(factor);
            }
            Self::Tuple(items) => items.iter_mut().for_each(|item| item.reserve_times(factor)),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Fixed { width, data } => data.len() / width,
            Self::String { ends, .. } | Self::Array { ends, .. } => ends.len(),
            Self::Nullable { nulls, .. } => nulls.len(),
            Self::Tuple(items) => items.first().map_or(0, Self::len),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Fixed { data, .. } => data.is_empty(),
            other => other.len() == 0,
        }
    }

    /// The memory that the values take.
    #[inline]
    pub fn byte_size(&self) -> usize {
        match self {
            Self::Fixed { data, .. } => data.len(),
            Self::String { ends, data } => size_of_val(&ends[..]) + data.len(),
            nested => nested.nested_byte_size(),
        }
    }

    /// Apart, since a function that calls itself is not inlined.
    #[inline(never)]
    fn nested_byte_size(&self) -> usize {
        match self {
            Self::Nullable { nulls, values } => nulls.len() + values.byte_size(),
            Self::Array { ends, items } => size_of_val(&ends[..]) + items.byte_size(),
            Self::Tuple(items) => items.iter().map(Self::byte_size).sum(),
            scalars => scalars.byte_size(),
        }
    }

    /// The bytes of the longest `String`, at any depth.
    pub fn longest_string(&self) -> usize {
        match self {
            Self::Fixed { .. } => 0,
            Self::String { ends, .. } => {
                let lengths = ends.windows(2).map(|pair| pair[1] - pair[0]);
                lengths.fold(ends.first().copied().unwrap_or(0), usize::max)
            }
            Self::Nullable { values: inner, .. } | Self::Array { items: inner, .. } => {
                inner.longest_string()
            }
            Self::Tuple(items) => items.iter().map(Self::longest_string).max().unwrap_or(0),
        }
    }

    /// A scalar's bytes. `None` for NULL, an array or a tuple.
    #[inline]
    pub fn scalar(&self, row: usize) -> Option<&[u8]> {
        match self {
            Self::Fixed { width, data } => Some(&data[row * width..][..*width]),
            Self::String { ends, data } => Some(&data[span(ends, row)]),
            Self::Nullable { nulls, values } if nulls[row] == 0 => values.scalar(row),
            _ => None,
        }
    }

    /// A value of at most eight bytes as a number.
    pub fn integer(&self, row: usize, signed: bool) -> Option<i128> {
        let value = self.scalar(row).filter(|value| value.len() <= 8)?;
        let negative = signed && value.last().is_some_and(|top| *top >= 0x80);
        let mut bytes = [if negative { 0xFF } else { 0 }; 16];
        bytes[..value.len()].copy_from_slice(value);
        Some(i128::from_le_bytes(bytes))
    }

    /// Adds a scalar that is not NULL, given as [`Self::scalar`] returns it.
    #[inline]
    pub fn push_scalar(&mut self, value: &[u8]) {
        match self {
            Self::Fixed { width, data } => {
                assert_eq!(value.len(), *width);
                data.extend_from_slice(value);
            }
            Self::String { ends, data } => {
                data.extend_from_slice(value);
                ends.push(data.len());
            }
            Self::Nullable { nulls, values } => {
                nulls.push(0);
                values.push_scalar(value);
            }
            Self::Array { .. } | Self::Tuple(_) => panic!("not a column of scalars"),
        }
    }

    /// Adds what ClickHouse stores for a cell with no value and no DEFAULT: zero, empty, NULL, or
    /// an enum's lowest member.
    pub fn push_default(&mut self, data_type: &DataType) {
        match (self, data_type.plain()) {
            (Self::Fixed { width, data }, DataType::Enum { values, .. }) => {
                let lowest = values.first().map_or(0, |(_, number)| *number);
                data.extend_from_slice(&lowest.to_le_bytes()[..*width]);
            }
            (Self::Fixed { width, data }, _) => data.resize(data.len() + *width, 0),
            (Self::String { ends, data }, _) => ends.push(data.len()),
            (Self::Array { ends, items }, _) => ends.push(items.len()),
            (Self::Nullable { nulls, values }, _) => {
                nulls.push(1);
                values.push_default(data_type.non_null());
            }
            (Self::Tuple(items), tuple) => {
                items
                    .iter_mut()
                    .zip(tuple.children())
                    .for_each(|(item, data_type)| item.push_default(data_type));
            }
        }
    }

    /// Writes one cell as RowBinary, with an opaque value as a string. Two cells of a type are
    /// equal exactly if these bytes are.
    pub fn write_cell(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Fixed { width, data } => out.put_prefix(&data[row * width..], *width),
            Self::String { ends, data } => write_string(data, span(ends, row), out),
            Self::Nullable { nulls, values } => {
                out.push(nulls[row]);
                if nulls[row] == 0 {
                    values.write_cell(row, out);
                }
            }
            Self::Array { ends, items } => {
                out.put_size(span(ends, row).len());
                span(ends, row).for_each(|item| items.write_cell(item, out));
            }
            Self::Tuple(items) => items.iter().for_each(|item| item.write_cell(row, out)),
        }
    }
}

#[inline]
fn write_string(data: &[u8], span: Range<usize>, out: &mut Vec<u8>) {
    out.put_size(span.len());
    out.put_prefix(&data[span.start..], span.len());
}

impl DataType {
    /// About the memory that the types inside this one take, with their empty columns. A short
    /// name can stand for many.
    pub fn inner_bytes(&self) -> usize {
        let each = size_of::<Self>() + size_of::<Column>();
        let bytes = |inner: &Self| each + inner.inner_bytes();
        match self {
            Self::Variant(members) => members.iter().map(bytes).sum(),
            Self::Json(json) => json.typed.iter().map(|(_, inner)| bytes(inner)).sum(),
            _ => self.children().iter().map(bytes).sum(),
        }
    }
}
