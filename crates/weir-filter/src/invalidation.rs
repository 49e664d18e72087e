//! Invalidations that a filter has yet to apply to its store, and for how long warming is to be
//! refused.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use weir_redis::Error;

use crate::backend::bounded;

struct Pending {
    requests: u64,
    held_until: Option<Instant>,
}

pub struct PendingInvalidation {
    pending: Mutex<Pending>,
    /// Locked while one is applied, so that concurrent calls apply it once.
    applied: tokio::sync::Mutex<u64>,
}

impl PendingInvalidation {
    /// Starts with one invalidation pending, since rows may have been written while nobody claimed
    /// them.
    pub fn new() -> Self {
        Self { pending: Mutex::new(Pending { requests: 1, held_until: None }), applied: 0.into() }
    }

    pub fn request(&self, hold: Duration) {
        let mut pending = self.pending();
        pending.requests += 1;
        pending.held_until = pending.held_until.max(Some(Instant::now() + bounded(hold)));
    }

    pub fn hold_left(&self) -> Duration {
        let held_until = self.pending().held_until;
        held_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    /// Calls `invalidate` if an invalidation is pending. One that is requested during that call
    /// stays pending.
    pub async fn apply<F>(&self, invalidate: impl FnOnce() -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<(), Error>>,
    {
        let mut applied = self.applied.lock().await;
        let pending = self.pending().requests;
        if *applied < pending {
            invalidate().await?;
            *applied = pending;
        }
        Ok(())
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock()
    }
}
