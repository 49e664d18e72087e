//! Whether a whole batch has arrived, which then has nothing to gain from its delay.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::policy::Policy;

/// Counts what was appended since the worker last read. Replies use it, so it has no lock.
#[derive(Default)]
pub(crate) struct Fullness {
    rows: Level,
    bytes: Level,
    /// The largest batch that the memory budget allows.
    budget_bytes: usize,
}

#[derive(Default)]
struct Level {
    now: AtomicUsize,
    full: AtomicUsize,
}

impl Level {
    fn add(&self, amount: usize) -> bool {
        let before = self.now.fetch_add(amount, Relaxed);
        (before + 1..=before + amount).contains(&self.full.load(Relaxed))
    }

    fn is_full(&self) -> bool {
        self.now.load(Relaxed) >= self.full.load(Relaxed)
    }
}

impl Fullness {
    pub fn new(policy: &Policy, budget_bytes: usize) -> Self {
        let fullness = Self { budget_bytes, ..Self::default() };
        fullness.follow(policy);
        fullness
    }

    pub fn follow(&self, policy: &Policy) {
        self.rows.full.store(policy.max_rows, Relaxed);
        // What arrives while the round starts should fit too, and not make a small part of its own.
        let bytes = policy.max_bytes.min(self.budget_bytes);
        self.bytes.full.store(bytes - bytes / 8, Relaxed);
    }

    /// Returns true only for the record that fills the batch. Otherwise, during an outage, each
    /// record would wake the worker and cut its pause short.
    pub fn add(&self, rows: usize, bytes: usize) -> bool {
        self.rows.add(rows) | self.bytes.add(bytes)
    }

    pub fn is_full(&self) -> bool {
        self.rows.is_full() || self.bytes.is_full()
    }

    pub fn reset(&self) {
        self.rows.now.store(0, Relaxed);
        self.bytes.now.store(0, Relaxed);
    }
}
