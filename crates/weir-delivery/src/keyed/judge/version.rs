//! The order of a table's `version` column.

use weir_columns::{Column, DataType, SortKeys};

pub struct Versions<'a> {
    data_type: &'a DataType,
    column: &'a Column,
    keys: SortKeys,
}

impl<'a> Versions<'a> {
    pub fn new(data_type: &'a DataType, column: &'a Column) -> Self {
        Self { data_type, column, keys: SortKeys::new(&[(data_type, column)], column.len()) }
    }

    /// NULL is the lowest and NaN the next, as they are for the lookup's `ORDER BY ... DESC`.
    /// Were they the highest, a row with one would pass each time that it is sent.
    pub fn of(&self, row: usize) -> (u8, &[u8]) {
        let is_null = matches!(self.column, Column::Nullable { nulls, .. } if nulls[row] != 0);
        let is_nan = match (self.data_type.non_null(), self.column.scalar(row)) {
            (DataType::BFloat16, Some(&[a, b])) => f32::from_le_bytes([0, 0, a, b]).is_nan(),
            (DataType::Float32, Some(&[a, b, c, d])) => f32::from_le_bytes([a, b, c, d]).is_nan(),
            (DataType::Float64, Some(bytes)) => {
                bytes.try_into().is_ok_and(|bytes| f64::from_le_bytes(bytes).is_nan())
            }
            _ => false,
        };
        match (is_null, is_nan) {
            (true, _) => (0, &[]),
            (_, true) => (1, &[]),
            _ => (2, self.keys.of(row)),
        }
    }
}
