//! Waiting on a condition in place of sleeping for a guessed time.

use std::thread;
use std::time::{Duration, Instant};

/// Generous, because it only bounds a failure and the machine may be very busy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Polls until `condition` holds.
///
/// # Panics
/// After 90 seconds, with "timed out waiting for `what`".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        thread::sleep(POLL_INTERVAL);
    }
}
