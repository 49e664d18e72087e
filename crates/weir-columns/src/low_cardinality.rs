//! The dictionary form in which `LowCardinality` values travel.

use std::collections::HashMap;

use crate::native::{read_values, write_values};
use crate::{Column, Cursor, DataType, DecodeError, Put};

pub(crate) const VERSION: u64 = 1;

const INDEX_WIDTH_MASK: u64 = 0xFF;
const HAS_KEYS: u64 = 1 << 9;
const UPDATES_DICTIONARY: u64 = 1 << 10;

/// Entry 0 of a nullable column's dictionary stands for NULL.
pub(crate) fn write(inner: &DataType, column: &Column, out: &mut Vec<u8>) {
    if column.is_empty() {
        return;
    }
    let mut keys = Column::new(inner.non_null());
    if matches!(inner, DataType::Nullable(_)) {
        keys.push_default(inner.non_null());
    }
    let mut known = HashMap::new();
    let mut index_of = |value| {
        *known.entry(value).or_insert_with(|| {
            keys.push_scalar(value);
            keys.len() - 1
        })
    };
    let indexes: Vec<usize> =
        (0..column.len()).map(|row| column.scalar(row).map_or(0, &mut index_of)).collect();
    let width_log = (0..3).find(|log| (keys.len() as u64) < 1 << (8 << log)).unwrap_or(3);

    out.put_u64(width_log | HAS_KEYS | UPDATES_DICTIONARY);
    out.put_u64(keys.len() as u64);
    write_values(inner.non_null(), &keys, out);
    out.put_u64(indexes.len() as u64);
    for index in indexes {
        out.extend_from_slice(&(index as u64).to_le_bytes()[..1 << width_log]);
    }
}

pub(crate) fn read(
    input: &mut Cursor<'_>,
    inner: &DataType,
    rows: usize,
    column: &mut Column,
) -> Result<(), DecodeError> {
    if rows == 0 {
        return Ok(());
    }
    let flags = input.u64()?;
    let width_log = flags & INDEX_WIDTH_MASK;
    if width_log > 3 || flags & !(INDEX_WIDTH_MASK | UPDATES_DICTIONARY) != HAS_KEYS {
        return Err(DecodeError::invalid("unknown LowCardinality flags"));
    }
    let count = usize::try_from(input.u64()?).unwrap_or(usize::MAX);
    let mut keys = Column::new(inner.non_null());
    read_values(input, inner.non_null(), count, &mut keys)?;
    if input.u64()? != rows as u64 {
        return Err(DecodeError::invalid("a LowCardinality column has the wrong length"));
    }
    for bytes in input.take_items(rows, 1 << width_log)?.chunks(1 << width_log) {
        let index = bytes.iter().rfold(0, |index, byte| index << 8 | usize::from(*byte));
        let value = (index < count).then(|| keys.scalar(index)).flatten();
        let value = value.ok_or_else(|| DecodeError::invalid("an index is past its dictionary"))?;
        input.expand(value.len())?;
        match inner {
            DataType::Nullable(_) if index == 0 => column.push_default(inner),
            _ => column.push_scalar(value),
        }
    }
    Ok(())
}
