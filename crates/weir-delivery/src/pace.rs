//! How long delivery waits: before a batch, and after a failure.

use std::time::Duration;

/// ClickHouse starts to delay INSERTs at 1000 parts in a partition, and older versions at 150.
const PARTS_AT_EASE: u64 = 100;
const QUEUE_AT_EASE: u64 = 40;
/// Each step of this many parts or queue entries adds one `max_delay`.
const STEP: f64 = 20.0;
const STRETCH_MAX: Duration = Duration::from_secs(30);

const RETRY_FIRST: Duration = Duration::from_millis(50);
const RETRY_MAX: Duration = Duration::from_secs(5);

/// Batches grow and thin out while the server is behind with merges or replication.
pub(crate) fn batch_delay(max_delay: Duration, parts: u64, queue: u64) -> Duration {
    let excess = parts.saturating_sub(PARTS_AT_EASE).max(queue.saturating_sub(QUEUE_AT_EASE));
    max_delay + max_delay.mul_f64((excess as f64 / STEP).min(1000.0)).min(STRETCH_MAX)
}

/// Doubles with each failure in a row. The jitter keeps instances from retrying in step.
pub(crate) fn retry_pause(failures: u32) -> Duration {
    let longest = RETRY_FIRST.saturating_mul(1 << failures.min(16)).min(RETRY_MAX);
    longest.mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_grows_with_parts_or_queue_up_to_a_bound() {
        let seconds = |parts, queue| batch_delay(Duration::from_secs(1), parts, queue).as_secs();
        assert_eq!([seconds(100, 40), seconds(140, 0), seconds(0, 140)], [1, 3, 6]);
        assert_eq!(seconds(u64::MAX, 0), 31);
    }
}
