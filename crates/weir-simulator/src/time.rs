//! The simulated clock.

use std::time::Duration;

use tokio::time::sleep;

/// Milliseconds since the run began.
pub type Time = u64;

/// The wall clock at the start of a run.
pub(crate) const EPOCH_MS: u64 = 1_800_000_000_000;

pub(crate) async fn pause(milliseconds: Time) {
    if milliseconds > 0 {
        sleep(Duration::from_millis(milliseconds)).await;
    }
}
