//! Fills a column with as many Native values as have arrived.

use std::ops::Range;

use crate::column::{Column, start};
use crate::cursor::{Cursor, DecodeError, Put, SLACK_BYTES};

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

pub(crate) fn fill_strings(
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
    data.reserve(end - data.len() + SLACK_BYTES);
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
pub(crate) fn fill_ends(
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

/// ClickHouse's own limit on a string, and ours on a row count.
pub(crate) const SIZE_MAX: usize = 1 << 30;
