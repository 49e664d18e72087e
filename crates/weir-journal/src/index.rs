//! What is known in memory about the durable records: an entry per segment, none per record.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Seq;
use crate::segment::{Extent, FIRST_FRAME, Position};

/// How many places where a read stopped are remembered, so that the next one starts at once.
const BOOKMARKS_MAX: usize = 16;

/// Never locked during I/O, so that readers do not wait for the writer's sync.
pub type SharedIndex = Arc<Mutex<Index>>;

pub struct Index {
    pub extents: VecDeque<Extent>,
    /// The first unreleased record, which lies in the first extent or at its end.
    pub released: Position,
    bookmarks: VecDeque<Position>,
}

impl Index {
    pub fn new(extents: VecDeque<Extent>, released: Position) -> Self {
        Self { extents, released, bookmarks: VecDeque::new() }
    }

    pub fn end(&self) -> Seq {
        self.extents.back().map_or(self.released.seq, |extent| extent.end.seq)
    }

    pub fn pending_bytes(&self) -> u64 {
        let stored: u64 = self.extents.iter().map(|extent| extent.end.offset - FIRST_FRAME).sum();
        stored - (self.released.offset - FIRST_FRAME)
    }

    /// The segment that holds `seq`, and the nearest known position in it that is not past `seq`.
    pub fn approach(&self, seq: Seq) -> Option<(Extent, Position)> {
        let extent = *self.extents.get(self.extents.partition_point(|e| e.end.seq <= seq))?;
        // A position numbered like the base may be the end of the segment before.
        let known = self.bookmarks.iter().chain([&self.released]);
        let inside = known.filter(|at| extent.base < at.seq && at.seq <= seq);
        let nearest = inside.max_by_key(|at| at.seq).copied();
        Some((extent, nearest.unwrap_or(Position::start(extent.base))))
    }

    pub fn bookmark(&mut self, at: Position) {
        self.bookmarks.retain(|known| *known != at);
        self.bookmarks.truncate(BOOKMARKS_MAX - 1);
        self.bookmarks.push_front(at);
    }
}
