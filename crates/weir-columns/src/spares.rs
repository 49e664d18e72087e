//! Buffers that a thread keeps from one small block for the next.
//!
//! A block of a few rows takes a buffer or two for each column. Allocating and freeing them costs
//! about as much as filling them.

use std::cell::RefCell;
use std::mem::take;
use std::sync::Arc;

use crate::block::{Block, Field};
use crate::column::Column;

/// What a thread keeps of each kind of buffer.
const KEPT_BYTES_MAX: usize = 128 << 10;

/// All are empty.
#[derive(Default)]
struct Stack<T> {
    buffers: Vec<Vec<T>>,
    bytes: usize,
}

impl<T> Stack<T> {
    fn bytes_of(buffer: &Vec<T>) -> usize {
        size_of::<Vec<T>>() + buffer.capacity() * size_of::<T>()
    }

    fn lend(&mut self, place: &mut Vec<T>) {
        if let Some(buffer) = self.buffers.pop() {
            self.bytes -= Self::bytes_of(&buffer);
            *place = buffer;
        }
    }

    fn keep(&mut self, place: &mut Vec<T>) {
        if self.bytes + Self::bytes_of(place) <= KEPT_BYTES_MAX {
            place.clear();
            self.bytes += Self::bytes_of(place);
            self.buffers.push(take(place));
        }
    }
}

#[derive(Default)]
struct Spares {
    data: Stack<u8>,
    ends: Stack<usize>,
}

thread_local!(static SPARES: RefCell<Spares> = RefCell::default());

impl Block {
    /// As [`Self::new`], with buffers that [`Self::recycle`] has kept.
    pub fn recycled(fields: Arc<[Field]>) -> Self {
        let mut block = Self::new(fields);
        SPARES.with_borrow_mut(|spares| {
            for column in &mut block.columns {
                if let Column::Fixed { data, .. } | Column::String { data, .. } = column {
                    spares.data.lend(data);
                }
                if let Column::String { ends, .. } = column {
                    spares.ends.lend(ends);
                }
            }
        });
        block
    }

    /// Drops the block. A next one with the same fields gets each buffer for the same column.
    pub fn recycle(mut self) {
        SPARES.with_borrow_mut(|spares| {
            for column in self.columns.iter_mut().rev() {
                if let Column::Fixed { data, .. } | Column::String { data, .. } = column {
                    spares.data.keep(data);
                }
                if let Column::String { ends, .. } = column {
                    spares.ends.keep(ends);
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(rows: usize) -> Block {
        let fields = [("a", "String"), ("b", "UInt8")]
            .map(|(name, type_name)| Field::new(name, type_name).unwrap());
        let mut block = Block::recycled(fields.into());
        assert_eq!(block, Block::new(block.fields.clone()));
        (0..rows)
            .for_each(|_| block.columns.iter_mut().for_each(|column| column.push_scalar(b"x")));
        block
    }

    #[test]
    fn buffers_come_back_empty_and_only_so_many_are_kept() {
        let kept = || SPARES.with_borrow(|spares| [spares.data.bytes, spares.ends.bytes]);
        filled(10).recycle();
        assert!(kept().iter().all(|bytes| *bytes > 10));
        let blocks = Vec::from_iter((0..1000).map(|_| filled(200)));
        assert_eq!(kept(), [0, 0]);
        blocks.into_iter().for_each(Block::recycle);
        assert!(kept().iter().all(|bytes| (KEPT_BYTES_MAX / 2..=KEPT_BYTES_MAX).contains(bytes)));
    }
}
