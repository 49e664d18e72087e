//! Key fingerprints by slice, in memory and in Redis. `proto/redis.md` specifies what is stored.
//!
//! A warm slice holds at least every key that the table holds, so a fingerprint that it lacks is
//! new. Everything else is a suspect. A wrong "new" stores a row twice and a wrong "suspect" costs
//! a lookup, so every doubt ends in "suspect".

mod backend;
mod debt;
mod filter;
mod memory;
mod mirror;
mod mirrors;
mod prints;
mod redis;
mod store;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use filter::{Answer, Claim, Filter, Ticket};
pub use mirror::FINGERPRINT_BYTES;
pub use redis::{Login, Probe, RedisOptions, Sentinel, Topology};
pub use store::Store;

/// The most fingerprints in a slice. One that would pass it is emptied, and calls everything a
/// suspect for the rest of its life.
pub const SLICE_FINGERPRINTS_MAX: usize = 4 << 20;

/// Why the store gave no answer. The call may have taken effect, and is always safe to repeat.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the Redis settings are not usable: {0}")]
    Options(String),
    #[error("the filter's store at {address} failed: {reason}")]
    Store { address: String, reason: String },
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
