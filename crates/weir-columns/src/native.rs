//! The Native encoding of columns and blocks, shared by the wire, the input format and the journal.

use crate::{Block, Column, Cursor, DataType, DecodeError, Field, Put, low_cardinality};

pub const COLUMNS_MAX: usize = 100_000;
/// ClickHouse's own limit on a string, and ours on a row count.
const SIZE_MAX: usize = 1 << 30;

/// What stands between a column's type and its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Nothing: files, HTTP bodies and old protocol revisions.
    Plain,
    /// A byte that announces a custom serialization, which weir neither sends nor takes.
    WithSerializationFlag,
}

pub fn write_block(block: &Block, framing: Framing, out: &mut Vec<u8>) {
    out.put_size(block.columns.len());
    out.put_size(block.rows());
    for (field, column) in block.fields.iter().zip(&block.columns) {
        out.put_string(&field.name);
        out.put_string(&field.type_name);
        if framing == Framing::WithSerializationFlag {
            out.push(0);
        }
        write_column(&field.data_type, column, out);
    }
}

pub fn read_block(input: &mut Cursor<'_>, framing: Framing) -> Result<Block, DecodeError> {
    let (columns, rows) = read_dimensions(input)?;
    (0..columns).map(|_| read_named_column(input, rows, framing)).collect()
}

/// The counts of columns and rows that open a block.
pub fn read_dimensions(input: &mut Cursor<'_>) -> Result<(usize, usize), DecodeError> {
    let (columns, rows) = (input.size()?, input.size()?);
    if columns > COLUMNS_MAX || rows > SIZE_MAX || (columns == 0 && rows > 0) {
        return Err(DecodeError::invalid(format!("a block of {columns} columns and {rows} rows")));
    }
    Ok((columns, rows))
}

pub fn read_named_column(
    input: &mut Cursor<'_>,
    rows: usize,
    framing: Framing,
) -> Result<(Field, Column), DecodeError> {
    let field = Field::new(input.text()?, input.text()?)?;
    let mut column = Column::new(&field.data_type);
    let read = if framing == Framing::WithSerializationFlag && input.u8()? != 0 {
        Err(DecodeError::invalid("custom serialization"))
    } else {
        read_column(input, &field.data_type, rows, &mut column)
    };
    match read {
        Ok(()) => Ok((field, column)),
        Err(DecodeError::Invalid(what)) => {
            Err(DecodeError::Invalid(format!("column {:?}: {what}", field.name)))
        }
        Err(other) => Err(other),
    }
}

/// Writes a column's values. A column with no rows takes no bytes.
pub fn write_column(data_type: &DataType, column: &Column, out: &mut Vec<u8>) {
    if !column.is_empty() {
        (0..dictionaries(data_type)).for_each(|_| out.put_u64(low_cardinality::VERSION));
        write_values(data_type, column, out);
    }
}

/// Appends `rows` values to `column`, which is unusable after an error.
pub fn read_column(
    input: &mut Cursor<'_>,
    data_type: &DataType,
    rows: usize,
    column: &mut Column,
) -> Result<(), DecodeError> {
    if rows == 0 {
        return Ok(());
    }
    for _ in 0..dictionaries(data_type) {
        if input.u64()? != low_cardinality::VERSION {
            return Err(DecodeError::invalid("unknown LowCardinality version"));
        }
    }
    read_values(input, data_type, rows, column)
}

/// Each dictionary's version comes before all of a column's values, however deep it sits.
fn dictionaries(data_type: &DataType) -> usize {
    match data_type {
        DataType::LowCardinality(_) => 1,
        other => other.children().iter().map(dictionaries).sum(),
    }
}

pub(crate) fn write_values(data_type: &DataType, column: &Column, out: &mut Vec<u8>) {
    if let DataType::LowCardinality(inner) = data_type {
        return low_cardinality::write(inner, column, out);
    }
    let children = data_type.children();
    match column {
        Column::Fixed { data, .. } => out.extend_from_slice(data),
        Column::String { ends, .. } => (0..ends.len()).for_each(|row| column.write_cell(row, out)),
        Column::Nullable { nulls, values } => {
            out.extend_from_slice(nulls);
            write_values(&children[0], values, out);
        }
        Column::Array { ends, items } => {
            ends.iter().for_each(|end| out.put_u64(*end as u64));
            write_values(&children[0], items, out);
        }
        Column::Tuple(items) => {
            children.iter().zip(items).for_each(|(of, item)| write_values(of, item, out));
        }
    }
}

pub(crate) fn read_values(
    input: &mut Cursor<'_>,
    data_type: &DataType,
    rows: usize,
    column: &mut Column,
) -> Result<(), DecodeError> {
    if let DataType::LowCardinality(inner) = data_type {
        return low_cardinality::read(input, inner, rows, column);
    }
    let children = data_type.children();
    match column {
        Column::Fixed { width, data } => data.extend_from_slice(input.take_items(rows, *width)?),
        Column::String { ends, data } => {
            for _ in 0..rows {
                match input.size()? {
                    bytes @ ..=SIZE_MAX => data.extend_from_slice(input.take(bytes)?),
                    _ => return Err(DecodeError::invalid("a string is longer than 1 GiB")),
                }
                ends.push(data.len());
            }
        }
        Column::Nullable { nulls, values } => {
            nulls.extend(input.take(rows)?.iter().map(|null| u8::from(*null != 0)));
            read_values(input, &children[0], rows, values)?;
        }
        Column::Array { ends, items } => {
            let count = read_ends(input, rows, items.len(), ends)?;
            read_values(input, &children[0], count, items)?;
        }
        Column::Tuple(items) => {
            for (of, item) in children.iter().zip(items) {
                read_values(input, of, rows, item)?;
            }
        }
    }
    Ok(())
}

/// Appends array offsets, moved up by `base`, and returns the number of items.
fn read_ends(
    input: &mut Cursor<'_>,
    rows: usize,
    base: usize,
    ends: &mut Vec<usize>,
) -> Result<usize, DecodeError> {
    let mut count = 0;
    for end in input.take_items(rows, 8)?.as_chunks::<8>().0 {
        count = usize::try_from(u64::from_le_bytes(*end))
            .ok()
            .filter(|end| (count..=SIZE_MAX).contains(end))
            .ok_or_else(|| DecodeError::invalid("array offsets go backwards or too far"))?;
        ends.push(base + count);
    }
    Ok(count)
}
