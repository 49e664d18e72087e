//! Reads a column's Native values as far as they have arrived.
//!
//! The column's own length tells where to go on, so no byte is decoded twice, however small the
//! pieces in which a large block comes. Opaque values count as strings here.

use std::ops::Range;

use crate::column::Column;
use crate::cursor::{Cursor, DecodeError};
use crate::fill::{fill_ends, fill_scalars, is_filled};
use crate::low_cardinality;
use crate::low_cardinality::Dictionary;
use crate::types::DataType;

#[derive(Debug)]
pub struct ColumnReader {
    rows: Range<usize>,
    versions_left: usize,
    /// That of the `LowCardinality` values which are being read.
    dictionary: Option<Box<Dictionary>>,
    finished_dictionary_bytes: usize,
}

impl ColumnReader {
    /// `rows` start at the column's present length.
    #[inline]
    pub fn new(data_type: &DataType, rows: Range<usize>) -> Self {
        let versions_left = if rows.is_empty() { 0 } else { dictionaries(data_type) };
        Self { rows, versions_left, dictionary: None, finished_dictionary_bytes: 0 }
    }

    /// After [`DecodeError::Incomplete`], call it again with the same column and the bytes from the
    /// cursor on. After any other error the column is unusable.
    pub fn read(
        &mut self,
        input: &mut Cursor<'_>,
        data_type: &DataType,
        column: &mut Column,
    ) -> Result<(), DecodeError> {
        while self.versions_left > 0 {
            read_version(input)?;
            self.versions_left -= 1;
        }
        self.fill(input, data_type, self.rows.clone(), column)
    }

    /// The memory that the dictionaries so far have taken, beside the column's own.
    pub fn dictionary_bytes(&self) -> usize {
        self.finished_dictionary_bytes
            + self.dictionary.as_ref().map_or(0, |dictionary| dictionary.byte_size())
    }

    fn fill(
        &mut self,
        input: &mut Cursor<'_>,
        data_type: &DataType,
        rows: Range<usize>,
        column: &mut Column,
    ) -> Result<(), DecodeError> {
        let children = data_type.children();
        match (data_type, column) {
            (DataType::LowCardinality(_), column) if column.len() == rows.end => Ok(()),
            (DataType::LowCardinality(inner), column) => {
                let dictionary = match &mut self.dictionary {
                    Some(dictionary) => dictionary,
                    none => none.insert(Box::new(Dictionary::open(input, inner)?)),
                };
                dictionary.fill(input, inner, rows, column)?;
                self.finished_dictionary_bytes = self.dictionary_bytes();
                self.dictionary = None;
                Ok(())
            }
            (_, Column::Nullable { nulls, values }) => {
                let flags = input.take_up_to(rows.end - nulls.len(), 1);
                nulls.extend(flags.iter().map(|null| u8::from(*null != 0)));
                is_filled(nulls.len(), rows.end)?;
                self.fill(input, &children[0], rows, values)
            }
            (_, Column::Array { ends, items }) => {
                let wanted = fill_ends(input, rows, ends)?;
                self.fill(input, &children[0], wanted, items)
            }
            (_, Column::Tuple(items)) => (children.iter().zip(items))
                .try_for_each(|(child, item)| self.fill(input, child, rows.clone(), item)),
            (_, scalars) => fill_scalars(input, rows.end, scalars),
        }
    }
}

fn read_version(input: &mut Cursor<'_>) -> Result<(), DecodeError> {
    match input.u64()? {
        low_cardinality::VERSION => Ok(()),
        _ => Err(DecodeError::invalid("unknown LowCardinality version")),
    }
}

/// Reads the prefix of a column that has no opaque type inside.
pub(crate) fn read_versions(
    input: &mut Cursor<'_>,
    data_type: &DataType,
) -> Result<(), DecodeError> {
    (0..dictionaries(data_type)).try_for_each(|_| read_version(input))
}

/// Reads the values of such a column, whose prefix came earlier.
pub(crate) fn read_bare(
    input: &mut Cursor<'_>,
    data_type: &DataType,
    rows: usize,
) -> Result<Column, DecodeError> {
    let mut column = Column::new(data_type);
    let mut reader = ColumnReader { versions_left: 0, ..ColumnReader::new(data_type, 0..rows) };
    reader.read(input, data_type, &mut column).map(|()| column)
}

/// Each dictionary's version comes before all of a column's values, however deep it sits.
pub(crate) fn dictionaries(data_type: &DataType) -> usize {
    match data_type {
        DataType::LowCardinality(_) => 1,
        other => other.children().iter().map(dictionaries).sum(),
    }
}
