//! The dictionary form in which `LowCardinality` values travel.

use std::ops::Range;

use crate::column::Column;
use crate::cursor::{Cursor, DecodeError};
use crate::fill::{fill_scalars, is_filled};
use crate::types::DataType;

pub(crate) const VERSION: u64 = 1;

const INDEX_WIDTH_MASK: u64 = 0xFF;
pub(crate) const HAS_KEYS: u64 = 1 << 9;
pub(crate) const UPDATES_DICTIONARY: u64 = 1 << 10;

/// A dictionary that is being read, or whose indexes are.
#[derive(Debug)]
pub(crate) struct Dictionary {
    index_bytes: usize,
    count: usize,
    keys: Column,
    is_at_indexes: bool,
}

impl Dictionary {
    pub fn open(input: &mut Cursor<'_>, inner: &DataType) -> Result<Self, DecodeError> {
        let (flags, count) = input.atomically(|input| Ok((input.u64()?, input.u64()?)))?;
        let width_log = flags & INDEX_WIDTH_MASK;
        if width_log > 3 || flags & !(INDEX_WIDTH_MASK | UPDATES_DICTIONARY) != HAS_KEYS {
            return Err(DecodeError::invalid("unknown LowCardinality flags"));
        }
        let count = usize::try_from(count).unwrap_or(usize::MAX);
        let keys = Column::new(inner.non_null());
        Ok(Self { index_bytes: 1 << width_log, count, keys, is_at_indexes: false })
    }

    pub fn byte_size(&self) -> usize {
        self.keys.byte_size()
    }

    pub fn fill(
        &mut self,
        input: &mut Cursor<'_>,
        inner: &DataType,
        rows: Range<usize>,
        column: &mut Column,
    ) -> Result<(), DecodeError> {
        if !self.is_at_indexes {
            fill_scalars(input, self.count, &mut self.keys)?;
            if input.u64()? != rows.len() as u64 {
                return Err(DecodeError::invalid("a LowCardinality column has the wrong length"));
            }
            self.is_at_indexes = true;
        }
        let indexes = input.take_up_to(rows.end - column.len(), self.index_bytes);
        for bytes in indexes.chunks(self.index_bytes) {
            let index = bytes.iter().rfold(0, |index, byte| index << 8 | usize::from(*byte));
            let value = (index < self.count).then(|| self.keys.scalar(index)).flatten();
            let value =
                value.ok_or_else(|| DecodeError::invalid("an index is past its dictionary"))?;
            if matches!(inner, DataType::Nullable(_)) && index == 0 {
                input.expand(inner.non_null().width().unwrap_or(0))?;
                column.push_default(inner);
            } else {
                input.expand(value.len())?;
                column.push_scalar(value);
            }
        }
        is_filled(column.len(), rows.end)
    }
}
