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

use futures_util::future::OptionFuture;
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use weir_catalog::{DiskReserve, Refusal};
use weir_wire::Code;

pub use self::spool::Spool;

/// Work up to this size never queues behind larger work.
pub const SMALL_BYTES_MAX: usize = 1 << 20;
/// Ends before the 30 s after which the Kafka sink gives up, with time left for the work itself.
const START_WAIT: Duration = Duration::from_secs(10);
/// Short, since two requests that both need more may be waiting for each other.
const GROWTH_WAIT: Duration = Duration::from_secs(2);

pub struct Budget {
    /// For work: decoding, and rows on their way to the journal.
    work: Arc<Pool>,
    /// For bytes that have only been received.
    received: Arc<Pool>,
    /// Large work starts in the order of its arrival.
    queue: Mutex<()>,
    /// So does small work, once any has had to wait. Only the first is woken when memory is freed.
    small_queue: Mutex<()>,
    directory: PathBuf,
    disk_reserve: DiskReserve,
}

struct Pool {
    total: usize,
    used: AtomicUsize,
    freed: Notify,
}

/// Reserved bytes of a pool, which are given back on drop.
pub struct Reservation {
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
            small_queue: Mutex::new(()),
            disk_reserve: DiskReserve::new(directory.clone()),
            directory,
        })
    }

    /// An empty reservation, for work.
    pub fn empty_for_work(&self) -> Reservation {
        Reservation { pool: self.work.clone(), bytes: 0 }
    }

    /// An empty reservation, for received bytes.
    pub fn empty_for_received(&self) -> Reservation {
        Reservation { pool: self.received.clone(), bytes: 0 }
    }

    /// Waits for room to work in.
    pub async fn take(&self, bytes: usize) -> Result<Reservation, Refusal> {
        let mut reservation = self.empty_for_work();
        self.grow(&mut reservation, bytes).await.map(|()| reservation)
    }

    /// Makes a reservation for work at least this large. Work that could never fit gets all that
    /// large work may have, and so runs alone. Cancel-safe.
    pub async fn grow(&self, reservation: &mut Reservation, bytes: usize) -> Result<(), Refusal> {
        let (total, starts) = (self.work.total, reservation.bytes <= SMALL_BYTES_MAX);
        let is_small = bytes <= SMALL_BYTES_MAX;
        let ceiling = if is_small { total } else { total - total / 8 };
        let bytes = bytes.min(ceiling);
        // Small work that holds a part does not queue, since those before it may need that part.
        let queue = match is_small {
            true => (reservation.bytes == 0).then_some(&self.small_queue),
            false => starts.then_some(&self.queue),
        };
        let is_first = || queue.is_none_or(|queue| queue.try_lock().is_ok());
        if bytes <= reservation.bytes
            || (is_small && is_first() && reservation.try_reach(bytes, ceiling))
        {
            return Ok(());
        }
        let waiting = async {
            let _place = OptionFuture::from(queue.map(Mutex::lock)).await;
            reservation.reach(bytes, ceiling).await;
        };
        timeout(if starts { START_WAIT } else { GROWTH_WAIT }, waiting).await.map_err(|_| {
            let why = "other requests hold all of [limits] memory; try again";
            Refusal::new(Code::MEMORY_LIMIT_EXCEEDED, why)
        })
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes the reservation at least this large, if that needs no waiting.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        bytes <= self.bytes || self.try_reach(bytes, self.pool.total)
    }

    /// Makes the reservation at most this large.
    pub fn shrink(&mut self, bytes: usize) {
        if bytes < self.bytes {
            let used = self.pool.used.fetch_sub(self.bytes - bytes, Ordering::SeqCst);
            assert!(used >= self.bytes, "a pool counts each of its reservations");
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

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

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
    async fn small_work_that_waits_is_not_overtaken() {
        let budget = Budget::new(64 * MIB, PathBuf::new());
        let mut all = budget.empty_for_work();
        assert!(all.try_grow(budget.work.total));
        let mut first = pin!(budget.take(MIB));
        assert!(first.as_mut().now_or_never().is_none());
        all.shrink(all.bytes() - MIB);
        let mut second = pin!(budget.take(MIB));
        assert!(second.as_mut().now_or_never().is_none());
        drop(first.await.unwrap());
        assert_eq!(second.await.unwrap().bytes(), MIB);
    }

    #[tokio::test(start_paused = true)]
    async fn of_two_that_wait_for_each_other_one_goes_on() {
        let budget = Budget::new(64 * MIB, PathBuf::new());
        let grow = async |pause| {
            let mut reservation = budget.take(20 * MIB).await.unwrap();
            tokio::time::sleep(Duration::from_millis(pause)).await;
            budget.grow(&mut reservation, 40 * MIB).await.is_ok()
        };
        assert_eq!(tokio::join!(grow(1), grow(2)), (false, true));
    }
}
