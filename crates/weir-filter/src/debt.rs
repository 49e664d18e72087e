//! The coolings that a filter owes its store, and the hold that it has asked for.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::backend::bounded;
use crate::error::Error;

struct Owed {
    coolings: u64,
    held_until: Option<Instant>,
}

pub struct Debt {
    owed: Mutex<Owed>,
    /// Locked during a payment, so that concurrent calls pay once.
    paid: tokio::sync::Mutex<u64>,
}

impl Debt {
    /// Starts with one cooling owed, since rows may have been written while nobody claimed them.
    pub fn new() -> Self {
        Self { owed: Mutex::new(Owed { coolings: 1, held_until: None }), paid: 0.into() }
    }

    pub fn incur(&self, hold: Duration) {
        let mut owed = self.owed();
        owed.coolings += 1;
        owed.held_until = owed.held_until.max(Some(Instant::now() + bounded(hold)));
    }

    pub fn hold_left(&self) -> Duration {
        let held_until = self.owed().held_until;
        held_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    /// Calls `cool` if anything is owed. What is incurred during that call stays owed.
    pub async fn pay<F>(&self, cool: impl FnOnce() -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<(), Error>>,
    {
        let mut paid = self.paid.lock().await;
        let owed = self.owed().coolings;
        if *paid < owed {
            cool().await?;
            *paid = owed;
        }
        Ok(())
    }

    fn owed(&self) -> MutexGuard<'_, Owed> {
        self.owed.lock()
    }
}
