//! When tables or grants may last have changed. Every cached answer is checked against this.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Clone)]
pub struct Changes(Arc<Mutex<Instant>>);

impl Default for Changes {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }
}

impl Changes {
    /// Outdates every cached answer. Call it after a statement that may change tables or grants.
    pub fn note(&self) {
        *self.0.lock() = Instant::now();
    }

    pub fn last(&self) -> Instant {
        *self.0.lock()
    }

    pub fn none_since(&self, asked: Instant) -> bool {
        *self.0.lock() <= asked
    }
}
