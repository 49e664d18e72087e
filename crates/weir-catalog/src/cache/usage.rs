//! Who a cached answer belongs to, its size, and how much it is used.

use std::sync::Arc;

use tokio::time::Instant;

/// What the smallest answer counts for, which bounds their number.
pub const ENTRY_BYTES_MIN: usize = 8 << 10;

/// Whose an answer is, how large, and how much in use.
pub struct Usage {
    pub user: Arc<str>,
    pub bytes: usize,
    pub uses: u32,
    pub used: Instant,
}

impl Usage {
    pub fn new(user: &str, bytes: usize, before: Option<&Self>) -> Self {
        let bytes = (bytes + user.len()).max(ENTRY_BYTES_MIN);
        let uses = before.map_or(0, |before| before.uses);
        Self { user: user.into(), bytes, uses, used: Instant::now() }
    }

    pub fn note_use(&mut self, now: Instant) {
        (self.uses, self.used) = (self.uses.saturating_add(1), now);
    }
}
