//! The Native encoding of columns and blocks, shared by the wire, the input format and the journal.

use std::sync::Arc;

use crate::block::{Block, Field};
use crate::column::Column;
pub use crate::column_reader::ColumnReader;
use crate::column_reader::dictionaries;
use crate::column_writer::write_values;
use crate::cursor::{Cursor, DecodeError, Put};
use crate::fill::SIZE_MAX;
use crate::types::DataType;
use crate::{low_cardinality, strings};

pub const COLUMNS_MAX: usize = 100_000;

/// What stands between a column's type and its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Nothing: files, HTTP bodies and old protocol revisions.
    Plain,
    /// A byte that announces a custom serialization, which weir neither sends nor takes.
    WithSerializationFlag,
}

impl Framing {
    pub fn read(self, input: &mut Cursor<'_>) -> Result<(), DecodeError> {
        if self == Self::WithSerializationFlag && input.u8()? != 0 {
            return Err(DecodeError::invalid("custom serialization"));
        }
        Ok(())
    }
}

pub fn write_block(block: &Block, framing: Framing, out: &mut Vec<u8>) {
    write_dimensions(block, out);
    for (field, column) in block.fields.iter().zip(&block.columns) {
        write_named_column(field, column, framing, out);
    }
}

/// The counts of columns and rows that open a block.
pub fn write_dimensions(block: &Block, out: &mut Vec<u8>) {
    out.put_size(block.columns.len());
    out.put_size(block.rows());
}

#[inline]
pub fn write_named_column(field: &Field, column: &Column, framing: Framing, out: &mut Vec<u8>) {
    out.put_string(&field.name);
    out.put_string(&field.type_name);
    if framing == Framing::WithSerializationFlag {
        out.push(0);
    }
    write_column(&field.data_type, column, out);
}

pub fn read_block(input: &mut Cursor<'_>, framing: Framing) -> Result<Block, DecodeError> {
    let (columns, rows) = read_dimensions(input)?;
    let named_column = |_| {
        let field = read_field(input, framing)?;
        read_values_of(&field, input, rows).map(|column| (field, column))
    };
    (0..columns).map(named_column).collect()
}

/// As [`read_block`]. A block that has exactly the `expected` fields shares them, which saves
/// parsing its types and copying its names.
pub fn read_block_like(
    input: &mut Cursor<'_>,
    framing: Framing,
    expected: &Arc<[Field]>,
) -> Result<Block, DecodeError> {
    let start = input.clone();
    let (count, rows) = read_dimensions(input)?;
    if count == expected.len() {
        let mut columns = Vec::with_capacity(count);
        for field in expected.iter() {
            let is_expected = input.string()? == field.name.as_bytes()
                && input.string()? == field.type_name.as_bytes();
            if !is_expected {
                break;
            }
            framing.read(input)?;
            columns.push(read_values_of(field, input, rows)?);
        }
        if columns.len() == count {
            return Ok(Block { fields: expected.clone(), columns });
        }
    }
    *input = start;
    read_block(input, framing)
}

/// The counts of columns and rows that open a block.
pub fn read_dimensions(input: &mut Cursor<'_>) -> Result<(usize, usize), DecodeError> {
    let (columns, rows) = (input.size()?, input.size()?);
    if columns > COLUMNS_MAX || rows > SIZE_MAX || (columns == 0 && rows > 0) {
        return Err(DecodeError::invalid(format!("a block of {columns} columns and {rows} rows")));
    }
    Ok((columns, rows))
}

/// Reads what comes before a column's values.
pub fn read_field(input: &mut Cursor<'_>, framing: Framing) -> Result<Field, DecodeError> {
    let field = Field::new(input.text()?, input.text()?)?;
    input.expand(field.data_type.inner_bytes())?;
    framing.read(input).map_err(|error| error.in_column(&field.name))?;
    Ok(field)
}

#[inline]
fn read_values_of(
    field: &Field,
    input: &mut Cursor<'_>,
    rows: usize,
) -> Result<Column, DecodeError> {
    let mut column = Column::new(&field.data_type);
    let read =
        ColumnReader::new(&field.data_type, 0..rows).read(input, &field.data_type, &mut column);
    read.map(|()| column).map_err(|error| error.in_column(&field.name))
}

/// Writes a column's values. A column with no rows takes no bytes.
#[inline]
pub fn write_column(data_type: &DataType, column: &Column, out: &mut Vec<u8>) {
    match column {
        Column::Fixed { data, .. } if is_bare(data_type) => out.extend_from_slice(data),
        Column::String { ends, data } if is_bare(data_type) => strings::write(ends, data, out),
        _ if column.is_empty() => {}
        _ => {
            (0..dictionaries(data_type)).for_each(|_| out.put_u64(low_cardinality::VERSION));
            write_values(data_type, column, out);
        }
    }
}

/// Appends `rows` values that have all arrived to `column`, which is unusable after an error.
#[inline]
pub fn read_column(
    input: &mut Cursor<'_>,
    data_type: &DataType,
    rows: usize,
    column: &mut Column,
) -> Result<(), DecodeError> {
    match column {
        Column::Fixed { width, data } if is_bare(data_type) => {
            input.take(rows.saturating_mul(*width)).map(|values| data.extend_from_slice(values))
        }
        Column::String { ends, data } if is_bare(data_type) => {
            strings::read(input, rows, ends, data)
        }
        _ => {
            let rows = column.len()..column.len().saturating_add(rows);
            ColumnReader::new(data_type, rows).read(input, data_type, column)
        }
    }
}

/// Whether a column of scalars travels as its values alone.
#[inline]
fn is_bare(data_type: &DataType) -> bool {
    !matches!(data_type, DataType::LowCardinality(_))
}
