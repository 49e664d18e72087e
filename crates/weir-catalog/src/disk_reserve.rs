//! Keeps the journals from filling their disk.
//!
//! Delivery has to write before it can free anything: an outbox, a dead letter, a note on views.
//! On a disk that the journals had filled, it would wait for room that only it can make.

use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// Twice a batch of the default size.
const RESERVE_BYTES: u64 = 192 << 20;
/// A small disk keeps this fraction free instead.
const RESERVE_DIVISOR: u64 = 10;
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

pub struct DiskReserve {
    directory: PathBuf,
    /// When the disk was last looked at, and whether it had room.
    last: Mutex<Option<(Instant, bool)>>,
}

impl DiskReserve {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, last: Mutex::new(None) }
    }

    /// Returns once the disk has more than its reserve free.
    pub async fn wait(&self) {
        while !self.has_room() {
            sleep(LOOK_INTERVAL).await;
        }
    }

    /// A disk that will not say is left to refuse the write itself.
    pub fn has_room(&self) -> bool {
        let mut last = self.last.lock();
        last.take_if(|(looked, _)| looked.elapsed() >= LOOK_INTERVAL);
        let look = || match rustix::fs::statvfs(&self.directory) {
            Ok(disk) => has_reserve(
                disk.f_bavail.saturating_mul(disk.f_frsize),
                disk.f_blocks.saturating_mul(disk.f_frsize),
            ),
            Err(_) => true,
        };
        last.get_or_insert_with(|| (Instant::now(), look())).1
    }
}

pub fn has_reserve(free_bytes: u64, total_bytes: u64) -> bool {
    free_bytes >= RESERVE_BYTES.min(total_bytes / RESERVE_DIVISOR)
}

#[cfg(test)]
mod tests {
    use super::has_reserve;

    #[test]
    fn the_reserve_shrinks_with_a_small_disk() {
        const MIB: u64 = 1 << 20;
        assert!(has_reserve(192 * MIB, 1 << 40) && !has_reserve(191 * MIB, 1 << 40));
        assert!(has_reserve(10 * MIB, 100 * MIB) && !has_reserve(9 * MIB, 100 * MIB));
    }
}
