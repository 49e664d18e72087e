//! Reads a column's Native values as far as they have arrived.
//!
//! The column's own length tells where to go on, so no byte is decoded twice, however small the
//! pieces in which a large block comes.

use std::ops::Range;

use crate::column::start;
use crate::low_cardinality::{self, Dictionary};
use crate::native::{SIZE_MAX, dictionaries};
use crate::{Column, Cursor, DataType, DecodeError, Put};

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
            if input.u64()? != low_cardinality::VERSION {
                return Err(DecodeError::invalid("unknown LowCardinality version"));
            }
            self.versions_left -= 1;
        }
        self.fill(input, data_type, self.rows.clone(), column)
    }

    /// The memory that the dictionaries so far have taken, beside the column's own.
    pub fn dictionary_bytes(&self) -> usize {
        self.finished_dictionary_bytes + self.dictionary.as_ref().map_or(0, |of| of.byte_size())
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
                .try_for_each(|(of, item)| self.fill(input, of, rows.clone(), item)),
            (_, scalars) => fill_scalars(input, rows.end, scalars),
        }
    }
}

pub(crate) fn is_filled(length: usize, wanted: usize) -> Result<(), DecodeError> {
    if length < wanted { Err(DecodeError::Incomplete) } else { Ok(()) }
}

/// Reads until a column of fixed values or strings has `rows`.
pub(crate) fn fill_scalars(
    input: &mut Cursor<'_>,
    rows: usize,
    column: &mut Column,
) -> Result<(), DecodeError> {
    match column {
        Column::Fixed { width, data } => {
            let missing = rows - if data.is_empty() { 0 } else { data.len() / *width };
            let values = input.take_up_to(missing, *width);
            data.extend_from_slice(values);
            is_filled(values.len(), missing.saturating_mul(*width))
        }
        Column::String { ends, data } => fill_strings(input, rows, ends, data),
        _ => unreachable!("not a column of scalars"),
    }
}

fn fill_strings(
    input: &mut Cursor<'_>,
    rows: usize,
    ends: &mut Vec<usize>,
    data: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    // The strings are measured first, so that each vector grows once.
    let (mut ahead, first) = (input.clone(), ends.len());
    let (mut end, mut measured) = (data.len(), Ok(()));
    ends.reserve((rows - first).min(input.rest().len()));
    for _ in first..rows {
        match string(&mut ahead) {
            Ok(value) => end += value.len(),
            Err(error) => {
                measured = Err(error);
                break;
            }
        }
        ends.push(end);
    }
    data.reserve(end - data.len() + Column::SLACK_BYTES);
    for _ in first..ends.len() {
        let bytes = input.size()?;
        data.put_prefix(input.rest(), bytes);
        input.take(bytes)?;
    }
    measured
}

#[inline]
fn string<'a>(input: &mut Cursor<'a>) -> Result<&'a [u8], DecodeError> {
    match input.size()? {
        bytes if bytes > SIZE_MAX => Err(DecodeError::invalid("a string is longer than 1 GiB")),
        bytes if bytes > input.expansion_left().max(input.rest().len()) => {
            Err(DecodeError::TooLarge)
        }
        bytes => input.take(bytes),
    }
}

/// Reads the offsets of arrays, and returns the items that they span.
fn fill_ends(
    input: &mut Cursor<'_>,
    rows: Range<usize>,
    ends: &mut Vec<usize>,
) -> Result<Range<usize>, DecodeError> {
    let base = start(ends, rows.start);
    let mut count = start(ends, ends.len()) - base;
    for end in input.take_up_to(rows.end - ends.len(), 8).as_chunks::<8>().0 {
        count = usize::try_from(u64::from_le_bytes(*end))
            .ok()
            .filter(|end| (count..=SIZE_MAX).contains(end))
            .ok_or_else(|| DecodeError::invalid("array offsets go backwards or too far"))?;
        ends.push(base + count);
    }
    is_filled(ends.len(), rows.end).map(|()| base..base + count)
}
