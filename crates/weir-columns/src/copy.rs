//! Moves rows between columns of one layout.

use std::hint::black_box;
use std::ops::Range;

use crate::column::{Column, span, start};
use crate::strings;

const CACHE_LINE_BYTES: usize = 64;

impl Column {
    /// Adds all rows of `other`.
    pub fn append(&mut self, other: &Self) {
        self.append_range(other, 0..other.len());
    }

    fn append_range(&mut self, other: &Self, rows: Range<usize>) {
        match (self, other) {
            (Self::Fixed { width, data }, Self::Fixed { width: theirs, data: from }) => {
                assert_eq!(width, theirs);
                data.extend_from_slice(&from[rows.start * theirs..rows.end * theirs]);
            }
            (Self::String { ends, data }, Self::String { ends: their_ends, data: from }) => {
                let bytes = append_ends(ends, data.len(), their_ends, rows);
                data.extend_from_slice(&from[bytes]);
            }
            (Self::Nullable { nulls, values }, Self::Nullable { nulls: theirs, values: from }) => {
                nulls.extend_from_slice(&theirs[rows.clone()]);
                values.append_range(from, rows);
            }
            (Self::Array { ends, items }, Self::Array { ends: their_ends, items: from }) => {
                let wanted = append_ends(ends, items.len(), their_ends, rows);
                items.append_range(from, wanted);
            }
            (Self::Tuple(items), Self::Tuple(theirs)) => {
                for (item, from) in items.iter_mut().zip(theirs) {
                    item.append_range(from, rows.clone());
                }
            }
            _ => panic!("columns of different layouts"),
        }
    }

    /// Adds `rows` of `other`, in that order.
    pub fn extend_from(&mut self, other: &Self, rows: &[usize]) {
        match as_range(rows) {
            Some(range) => self.append_range(other, range),
            None => self.gather(other, rows),
        }
    }

    fn gather(&mut self, other: &Self, rows: &[usize]) {
        match (self, other) {
            (Self::Fixed { width, data }, Self::Fixed { width: theirs, data: from }) => {
                assert_eq!(width, theirs);
                data.reserve(rows.len() * theirs);
                preload(from, rows);
                match theirs {
                    1 => gather::<1>(data, from, rows),
                    2 => gather::<2>(data, from, rows),
                    4 => gather::<4>(data, from, rows),
                    8 => gather::<8>(data, from, rows),
                    16 => gather::<16>(data, from, rows),
                    _ => rows.iter().for_each(|row| data.extend(&from[row * theirs..][..*theirs])),
                }
            }
            (Self::String { ends, data }, Self::String { ends: their_ends, data: from }) => {
                preload(their_ends, rows);
                preload(from, rows);
                strings::gather(their_ends, from, rows, ends, data);
            }
            (Self::Nullable { nulls, values }, Self::Nullable { nulls: theirs, values: from }) => {
                nulls.extend(rows.iter().map(|row| theirs[*row]));
                values.gather(from, rows);
            }
            (Self::Array { ends, items }, Self::Array { ends: their_ends, items: from }) => {
                let (base, mut wanted) = (items.len(), Vec::new());
                ends.extend(rows.iter().map(|row| {
                    wanted.extend(span(their_ends, *row));
                    base + wanted.len()
                }));
                items.extend_from(from, &wanted);
            }
            (Self::Tuple(items), Self::Tuple(theirs)) => {
                items.iter_mut().zip(theirs).for_each(|(item, from)| item.gather(from, rows));
            }
            _ => panic!("columns of different layouts"),
        }
    }

    /// Keeps the first `rows`, which must be whole. What follows them may be any part of a row.
    pub fn truncate(&mut self, rows: usize) {
        match self {
            Self::Fixed { width, data } => data.truncate(rows * *width),
            Self::String { ends, data } => {
                ends.truncate(rows);
                data.truncate(start(ends, rows));
            }
            Self::Nullable { nulls, values } => {
                nulls.truncate(rows);
                values.truncate(rows);
            }
            Self::Array { ends, items } => {
                ends.truncate(rows);
                items.truncate(start(ends, rows));
            }
            Self::Tuple(items) => items.iter_mut().for_each(|item| item.truncate(rows)),
        }
    }
}

/// Reads values in order, if `rows` would touch most of their cache lines anyway. Memory gives them
/// many times faster so than in the order of a sort.
fn preload<T: Copy>(values: &[T], rows: &[usize]) {
    if rows.len() >= size_of_val(values) / CACHE_LINE_BYTES {
        values
            .iter()
            .step_by(CACHE_LINE_BYTES / size_of::<T>())
            .for_each(|value| _ = black_box(*value));
    }
}

fn as_range(rows: &[usize]) -> Option<Range<usize>> {
    let range = *rows.first()?..*rows.last()? + 1;
    (range.len() == rows.len() && range.clone().eq(rows.iter().copied())).then_some(range)
}

/// Adds the ends of `rows`, moved to follow `base`, and returns what those rows span.
fn append_ends(
    ends: &mut Vec<usize>,
    base: usize,
    from: &[usize],
    rows: Range<usize>,
) -> Range<usize> {
    let spanned = start(from, rows.start)..start(from, rows.end);
    ends.extend(from[rows].iter().map(|end| end - spanned.start + base));
    spanned
}

/// A width known at compile time turns each copy into one move.
fn gather<const WIDTH: usize>(data: &mut Vec<u8>, from: &[u8], rows: &[usize]) {
    let (values, _) = from.as_chunks::<WIDTH>();
    data.extend(rows.iter().flat_map(|row| values[*row]));
}
