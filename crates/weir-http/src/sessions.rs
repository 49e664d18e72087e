//! Notices when an HTTP session may have changed.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::request::Head;

const SESSION_BUCKETS: usize = 4096;

/// Counts the statements that may have changed each HTTP session. Sessions share counters, which
/// costs a neighbour one needless question.
pub struct Sessions {
    counters: Box<[AtomicU64]>,
    hasher: RandomState,
}

impl Sessions {
    pub fn new() -> Self {
        let counters = (0..SESSION_BUCKETS).map(|_| AtomicU64::new(0)).collect();
        Self { counters, hasher: RandomState::new() }
    }

    pub fn note_change(&self, head: &Head) {
        if let Some(counter) = self.counter(head) {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn counter(&self, head: &Head) -> Option<&AtomicU64> {
        let hash = self.hasher.hash_one(head.parameter("session_id")?);
        Some(&self.counters[hash as usize % SESSION_BUCKETS])
    }
}
