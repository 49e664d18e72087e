//! The Native encoding of columns and blocks, shared by the wire, the input format and the journal.

use std::sync::Arc;

use crate::block::{Block, Field};
use crate::column::Column;
pub use crate::column_reader::ColumnReader;
use crate::column_reader::{dictionaries, read_versions};
use crate::column_writer::write_values;
use crate::cursor::{Cursor, DecodeError, Put};
use crate::fill::SIZE_MAX;
use crate::types::DataType;
use crate::{dynamic, low_cardinality, sparse, strings};

pub const COLUMNS_MAX: usize = 100_000;

/// What stands between a column's type and its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Nothing: files, HTTP bodies and old protocol revisions.
    Plain,
    /// A byte that announces a custom serialization, which weir never sends.
    WithSerializationFlag,
    /// Nothing, and opaque values stand as strings. Only weir's own files are so.
    Stored,
}

impl Framing {
    /// Reads what follows a column's type.
    #[inline]
    pub fn read(
        self,
        input: &mut Cursor<'_>,
        data_type: &DataType,
    ) -> Result<Serialization, DecodeError> {
        let mut kinds = Vec::new();
        if self == Self::WithSerializationFlag && input.u8()? != 0 {
            sparse::read_kinds(input, data_type, &mut kinds)?;
        }
        match (kinds.contains(&true), self != Self::Stored && data_type.has_opaque()) {
            (false, false) => Ok(Serialization::Plain),
            (false, true) => Ok(Serialization::Opaque),
            (true, false) => Ok(Serialization::Sparse(kinds)),
            (true, true) => Err(DecodeError::invalid("custom serialization")),
        }
    }
}

/// How a column's values are written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Serialization {
    /// The only one that a [`ColumnReader`] can read as it arrives.
    Plain,
    Opaque,
    Sparse(Vec<bool>),
}

impl Serialization {
    /// Reads a column that has all arrived. Objects that come as text make a `String` column, and
    /// its field is returned too.
    #[inline]
    pub fn read(
        &self,
        input: &mut Cursor<'_>,
        field: &Field,
        rows: usize,
    ) -> Result<(Column, Option<Field>), DecodeError> {
        let data_type = &field.data_type;
        let read = match self {
            Self::Opaque if rows > 0 => dynamic::read_native(input, data_type, rows),
            Self::Sparse(kinds) if rows > 0 => read_versions(input, data_type).and_then(|()| {
                Ok((sparse::read(input, data_type, &mut kinds.iter(), rows)?, false))
            }),
            _ => {
                let mut column = Column::new(data_type);
                let read =
                    ColumnReader::new(data_type, 0..rows).read(input, data_type, &mut column);
                read.map(|()| (column, false))
            }
        };
        let (column, is_text) = read.map_err(|error| error.in_column(&field.name))?;
        Ok((column, is_text.then(|| field.with_json_as_text()).transpose()?))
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
    let is_opaque =
        framing != Framing::Stored && field.data_type.has_opaque() && !column.is_empty();
    match is_opaque {
        true => out.put_string(field.versioned_type()),
        false => out.put_string(&field.type_name),
    }
    if framing == Framing::WithSerializationFlag {
        out.push(0);
    }
    match is_opaque {
        true => dynamic::write_native(&field.data_type, column, out),
        false => write_column(&field.data_type, column, out),
    }
}

pub fn read_block(input: &mut Cursor<'_>, framing: Framing) -> Result<Block, DecodeError> {
    let (columns, rows) = read_dimensions(input)?;
    let named_column = |_| {
        let (field, serialization) = read_field(input, framing)?;
        let (column, as_text) = serialization.read(input, &field, rows)?;
        Ok((as_text.unwrap_or(field), column))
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
    let mut ahead = input.clone();
    let dimensions = read_dimensions(&mut ahead)?;
    match read_columns_like(&mut ahead, framing, expected, dimensions)? {
        Some(block) => {
            *input = ahead;
            Ok(block)
        }
        None => read_block(input, framing),
    }
}

/// Reads what follows a block's dimensions. `None` unless it has exactly the `expected` fields.
pub fn read_columns_like(
    input: &mut Cursor<'_>,
    framing: Framing,
    expected: &Arc<[Field]>,
    (count, rows): (usize, usize),
) -> Result<Option<Block>, DecodeError> {
    if count != expected.len() {
        return Ok(None);
    }
    let mut block = match rows {
        0 => Block::new(expected.clone()),
        _ => Block::recycled(expected.clone()),
    };
    for (field, column) in expected.iter().zip(&mut block.columns) {
        if input.string()? != field.name.as_bytes() || input.string()? != field.type_name.as_bytes()
        {
            return Ok(None);
        }
        match framing.read(input, &field.data_type)? {
            Serialization::Plain => read_column(input, &field.data_type, rows, column)
                .map_err(|error| error.in_column(&field.name))?,
            other => match other.read(input, field, rows)? {
                (values, None) => *column = values,
                (_, Some(_)) => return Ok(None),
            },
        }
    }
    Ok(Some(block))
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
pub fn read_field(
    input: &mut Cursor<'_>,
    framing: Framing,
) -> Result<(Field, Serialization), DecodeError> {
    let field = Field::new(input.text()?, input.text()?)?;
    input.expand(field.data_type.inner_bytes())?;
    let serialization = framing.read(input, &field.data_type);
    let serialization = serialization.map_err(|error| error.in_column(&field.name))?;
    Ok((field, serialization))
}

/// Writes a column's values as [`Framing::Stored`] has them. A column with no rows takes no bytes.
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

/// Appends `rows` such values, which have all arrived, to `column`, which is unusable after an error.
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
