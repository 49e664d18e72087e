//! The memory that requests may hold: a quarter of `[limits] memory`.
//!
//! Two rules keep it from jamming. What arrives at the client's pace goes to a [`Spool`], which
//! moves to disk when memory is short. Work reserves its whole cost before it starts, so nobody
//! waits long while holding a part.

mod spool;

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use weir_catalog::{Headroom, Refusal};
use weir_wire::Code;

pub use self::spool::Spool;

/// Work up to this size never queues behind larger work.
pub const SMALL_BYTES_MAX: usize = 1 << 20;
/// Ends before the 30 s after which the Kafka sink gives up, with time left for the work itself.
const START_WAIT: Duration = Duration::from_secs(10);
/// Those who grow may be waiting for each other.
const GROWTH_WAIT: Duration = Duration::from_secs(2);

pub struct Budget {
    /// For work: decoding, and rows on their way to the journal.
    work: Arc<Pool>,
    /// For bytes that have only been received.
    received: Arc<Pool>,
    /// Large work starts in the order of its arrival.
    queue: Mutex<()>,
    directory: PathBuf,
    headroom: Headroom,
}

struct Pool {
    total: usize,
    used: AtomicUsize,
    freed: Notify,
}

/// Bytes of a pool, given back on drop.
pub struct Share {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Budget {
    /// Spools that do not fit in memory go to `directory`.
    pub fn new(bytes: usize, directory: PathBuf) -> Arc<Self> {
        let pool = |total| Arc::new(Pool { total, used: 0.into(), freed: Notify::new() });
        Arc::new(Self {
            work: pool(bytes - bytes / 8),
            received: pool(bytes / 8),
            queue: Mutex::new(()),
            headroom: Headroom::new(directory.clone()),
            directory,
        })
    }

    /// An empty share, for work.
    pub fn nothing(&self) -> Share {
        Share { pool: self.work.clone(), bytes: 0 }
    }

    /// An empty share, for received bytes.
    pub fn nothing_received(&self) -> Share {
        Share { pool: self.received.clone(), bytes: 0 }
    }

    /// Waits for room to work in.
    pub async fn take(&self, bytes: usize) -> Result<Share, Refusal> {
        let mut share = self.nothing();
        self.grow(&mut share, bytes).await.map(|()| share)
    }

    /// Makes a share of work at least this large. Work that could never fit gets all that large
    /// work may have, and so runs alone. Cancel-safe.
    pub async fn grow(&self, share: &mut Share, bytes: usize) -> Result<(), Refusal> {
        let (total, starts) = (self.work.total, share.bytes <= SMALL_BYTES_MAX);
        let is_small = bytes <= SMALL_BYTES_MAX;
        let ceiling = if is_small { total } else { total - total / 8 };
        let bytes = bytes.min(ceiling);
        if bytes <= share.bytes || (is_small && share.try_reach(bytes, ceiling)) {
            return Ok(());
        }
        let waiting = async {
            let _turn = if starts && !is_small { Some(self.queue.lock().await) } else { None };
            share.reach(bytes, ceiling).await;
        };
        timeout(if starts { START_WAIT } else { GROWTH_WAIT }, waiting).await.map_err(|_| {
            let why = "other requests hold all of [limits] memory; try again";
            Refusal::new(Code::MEMORY_LIMIT_EXCEEDED, why)
        })
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes the share at least this large, if that needs no waiting.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        bytes <= self.bytes || self.try_reach(bytes, self.pool.total)
    }

    /// Makes the share at most this large.
    pub fn shrink(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.pool.used.fetch_sub(self.bytes - bytes, Ordering::SeqCst);
            self.bytes = bytes;
            self.pool.freed.notify_waiters();
        }
    }

    fn try_reach(&mut self, bytes: usize, ceiling: usize) -> bool {
        let add = |used| Some(used + bytes - self.bytes).filter(|used| *used <= ceiling);
        let fits = self.pool.used.fetch_update(Ordering::SeqCst, Ordering::SeqCst, add).is_ok();
        if fits {
            self.bytes = bytes;
        }
        fits
    }

    async fn reach(&mut self, bytes: usize, ceiling: usize) {
        let pool = self.pool.clone();
        loop {
            let freed = pin!(pool.freed.notified());
            if self.try_reach(bytes, ceiling) {
                return;
            }
            freed.await;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[tokio::test(start_paused = true)]
    async fn small_work_passes_large_work_that_waits() {
        let budget = Budget::new(64 * MIB, PathBuf::new());
        let all = budget.take(usize::MAX).await.unwrap();
        let (large, small) = tokio::join!(budget.take(2 * MIB), budget.take(MIB));
        assert_eq!(large.err().unwrap().code(), Code::MEMORY_LIMIT_EXCEEDED);
        assert_eq!(small.unwrap().bytes(), MIB);
        let (large, ()) = tokio::join!(budget.take(2 * MIB), async { drop(all) });
        drop(large.unwrap());
        assert_eq!(budget.work.used.load(Ordering::SeqCst), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn of_two_that_wait_for_each_other_one_goes_on() {
        let budget = Budget::new(64 * MIB, PathBuf::new());
        let grow = async |pause| {
            let mut share = budget.take(20 * MIB).await.unwrap();
            tokio::time::sleep(Duration::from_millis(pause)).await;
            budget.grow(&mut share, 40 * MIB).await.is_ok()
        };
        assert_eq!(tokio::join!(grow(1), grow(2)), (false, true));
    }
}
