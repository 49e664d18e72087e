//! The memory that the workers of all tables share.
//!
//! A round works with several copies of its batch, and gives them back at its end. Rows that must
//! wait stay in memory, and count too. A round gets under half of what those leave, so stuck
//! tables make batches smaller and never stop the others, and two slow rounds leave room for the
//! small batches of live tables.

use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The batch, its sorted blocks, the next batch, and one for keys, an outbox record or a block
/// without its duplicates.
const COPIES: usize = 4;
/// A batch is never cut below this, and one of this size need not queue.
pub(crate) const BATCH_BYTES_MIN: usize = 256 << 10;

#[derive(Clone)]
pub struct Budget(Arc<Shared>);

struct Shared {
    total: usize,
    used: Mutex<Use>,
    /// Held by the first of the workers that wait.
    queue: tokio::sync::Mutex<()>,
    freed: Notify,
}

#[derive(Clone, Copy, Default)]
struct Use {
    working: usize,
    kept: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let (used, queue, freed) = Default::default();
        Self(Arc::new(Shared { total: bytes, used, queue, freed }))
    }

    /// What the workers have taken.
    pub fn used(&self) -> usize {
        let used = self.0.used.lock();
        used.working + used.kept
    }

    pub(crate) fn batch_bytes_max(&self) -> usize {
        (round_bytes_max(self.0.total) / COPIES).max(BATCH_BYTES_MIN)
    }

    pub(crate) fn share(&self) -> Share {
        Share { shared: self.0.clone(), own: Use::default() }
    }
}

fn round_bytes_max(free: usize) -> usize {
    free / 16 * 7
}

/// One worker's part.
pub(crate) struct Share {
    shared: Arc<Shared>,
    own: Use,
}

impl Share {
    /// Waits for room for a batch of `bytes`, or for as large a one as a round may have.
    pub async fn begin(&mut self, bytes: usize) {
        if bytes <= BATCH_BYTES_MIN && self.take(bytes) {
            return;
        }
        let shared = self.shared.clone();
        let _first = shared.queue.lock().await;
        loop {
            let mut freed = pin!(shared.freed.notified());
            freed.as_mut().enable();
            if self.take(bytes) {
                return;
            }
            freed.await;
        }
    }

    /// Doubles the room, if that keeps nobody waiting. False if it stays the same.
    pub fn grow(&mut self) -> bool {
        let before = self.batch_bytes();
        !self.is_contended() && self.take(before * 2) && self.batch_bytes() > before
    }

    pub fn is_contended(&self) -> bool {
        self.shared.queue.try_lock().is_err()
    }

    /// How large this round's batch may be.
    pub fn batch_bytes(&self) -> usize {
        self.own.working / COPIES
    }

    /// Ends a round, after which `kept` bytes stay in memory.
    pub fn end(&mut self, kept: usize) {
        let mut used = self.shared.used.lock();
        used.working -= self.own.working;
        used.kept = used.kept - self.own.kept + kept;
        self.own = Use { working: 0, kept };
        drop(used);
        self.shared.freed.notify_waiters();
    }

    fn take(&mut self, bytes: usize) -> bool {
        let mut used = self.shared.used.lock();
        let others =
            Use { working: used.working - self.own.working, kept: used.kept - self.own.kept };
        let free = self.shared.total.saturating_sub(others.kept);
        let wanted =
            bytes.saturating_mul(COPIES).min(round_bytes_max(free)).max(BATCH_BYTES_MIN * COPIES);
        let wanted = wanted.max(self.own.working);
        if others.working > 0 && others.working + wanted > free {
            return false;
        }
        self.own = Use { working: wanted, kept: 0 };
        *used = Use { working: others.working + wanted, kept: others.kept };
        true
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.end(0);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const MIB: usize = 1 << 20;

    async fn begins(share: &mut Share, bytes: usize) -> bool {
        tokio::time::timeout(Duration::from_millis(20), share.begin(bytes)).await.is_ok()
    }

    #[tokio::test]
    async fn a_third_backlog_waits_until_a_round_ends() {
        let budget = Budget::new(64 * MIB);
        let [mut a, mut b, mut c] = [(); 3].map(|()| budget.share());
        assert!(begins(&mut a, usize::MAX).await && begins(&mut b, usize::MAX).await);
        assert_eq!((a.batch_bytes(), budget.used()), (7 * MIB, 56 * MIB));
        assert!(!a.grow() && !begins(&mut c, 3 * MIB).await);
        assert!(begins(&mut budget.share(), 1000).await);
        drop(a);
        assert!(begins(&mut c, 3 * MIB).await && c.grow());
        assert_eq!(c.batch_bytes(), 6 * MIB);
    }

    #[tokio::test]
    async fn stuck_tables_shrink_the_batches_and_stop_nobody() {
        let budget = Budget::new(100 * MIB);
        let mut stuck = Vec::from_iter((0..50).map(|_| budget.share()));
        for share in &mut stuck {
            assert!(begins(share, usize::MAX).await);
            share.end(share.batch_bytes());
        }
        assert!(budget.used() <= 103 * MIB);
        assert!(begins(&mut budget.share(), usize::MAX).await);
    }
}
