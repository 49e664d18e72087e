//! Writes a column's values in the Native encoding.

use std::collections::HashMap;

use crate::column::Column;
use crate::cursor::Put;
use crate::low_cardinality::{HAS_KEYS, UPDATES_DICTIONARY};
use crate::strings;
use crate::types::DataType;

pub(crate) fn write_values(data_type: &DataType, column: &Column, out: &mut Vec<u8>) {
    if let DataType::LowCardinality(inner) = data_type {
        return write_dictionary(inner, column, out);
    }
    let children = data_type.children();
    match column {
        Column::Fixed { data, .. } => out.extend_from_slice(data),
        Column::String { ends, data } => strings::write(ends, data, out),
        Column::Nullable { nulls, values } => {
            out.extend_from_slice(nulls);
            write_values(&children[0], values, out);
        }
        Column::Array { ends, items } => {
            ends.iter().for_each(|end| out.put_u64(*end as u64));
            write_values(&children[0], items, out);
        }
        Column::Tuple(items) => {
            children.iter().zip(items).for_each(|(child, item)| write_values(child, item, out));
        }
    }
}

/// Entry 0 of a nullable column's dictionary stands for NULL.
pub(crate) fn write_dictionary(inner: &DataType, column: &Column, out: &mut Vec<u8>) {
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
