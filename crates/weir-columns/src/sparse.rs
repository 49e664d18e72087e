//! Sparse columns, which leave out their default values.

use crate::column::Column;
use crate::column_reader::read_bare;
use crate::cursor::{Cursor, DecodeError};
use crate::types::DataType;

/// Marks the count of the defaults that end a column.
const LAST: u64 = 1 << 62;

/// For a column, and after a tuple for each of its items in turn, whether it is sparse.
pub(crate) fn read_kinds(
    input: &mut Cursor<'_>,
    data_type: &DataType,
    kinds: &mut Vec<bool>,
) -> Result<(), DecodeError> {
    let is_scalar = data_type.children().is_empty() && !data_type.is_opaque();
    match input.u8()? {
        0 => kinds.push(false),
        1 if is_scalar => kinds.push(true),
        _ => return Err(DecodeError::invalid("custom serialization")),
    }
    match data_type {
        DataType::Tuple { items, .. } => {
            items.iter().try_for_each(|item| read_kinds(input, item, kinds))
        }
        _ => Ok(()),
    }
}

/// Reads the values that follow a column's prefix.
pub(crate) fn read(
    input: &mut Cursor<'_>,
    data_type: &DataType,
    kinds: &mut std::slice::Iter<'_, bool>,
    rows: usize,
) -> Result<Column, DecodeError> {
    match (data_type, kinds.next()) {
        (DataType::Tuple { items, .. }, _) => {
            let items = items.iter().map(|item| read(input, item, kinds, rows));
            items.collect::<Result<_, _>>().map(Column::Tuple)
        }
        (_, Some(true)) => read_sparse(input, data_type, rows),
        _ => read_bare(input, data_type, rows),
    }
}

/// How many defaults come before each value and after the last, and then the values.
fn read_sparse(
    input: &mut Cursor<'_>,
    data_type: &DataType,
    rows: usize,
) -> Result<Column, DecodeError> {
    input.expand(rows.saturating_mul(data_type.width().unwrap_or(size_of::<usize>())))?;
    let (mut runs, mut total) = (Vec::new(), 0_u64);
    while runs.last().is_none_or(|run| run & LAST == 0) {
        let run = input.varint()?;
        total = total.saturating_add(run & !LAST).saturating_add((run & LAST == 0).into());
        runs.push(run);
    }
    if total != rows as u64 {
        return Err(DecodeError::invalid("a sparse column has the wrong length"));
    }
    let values = read_bare(input, data_type, runs.len() - 1)?;
    let (mut column, zero) = (Column::new(data_type), vec![0; data_type.width().unwrap_or(0)]);
    for (at, run) in runs.into_iter().enumerate() {
        (0..run & !LAST).for_each(|_| column.push_scalar(&zero));
        if run & LAST == 0 {
            column.extend_from(&values, &[at]);
        }
    }
    Ok(column)
}
