//! A limit on the shards that one process runs at once.
//!
//! A shard is four servers with timeouts of a few seconds. More of them than the machine has cores
//! would fail each other's tests.

use std::num::NonZero;
use std::sync::{Condvar, Mutex};
use std::thread;

static RUNNING: Mutex<usize> = Mutex::new(0);
static ONE_HAS_ENDED: Condvar = Condvar::new();

/// Room for one shard, until it is dropped.
pub(super) struct Room;

impl Room {
    pub(super) fn wait() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let running = RUNNING.lock().unwrap();
        *ONE_HAS_ENDED.wait_while(running, |running| *running >= cores).unwrap() += 1;
        Self
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap() -= 1;
        ONE_HAS_ENDED.notify_one();
    }
}
