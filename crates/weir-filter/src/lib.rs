//! Key fingerprints by slice, in memory and in Redis. `proto/redis.md` specifies what is stored.
//!
//! A warm slice holds at least every key that the table holds, so a fingerprint that it lacks is
//! new. Everything else is a suspect. A wrong "new" stores a row twice and a wrong "suspect" costs
//! a lookup, so every doubt ends in "suspect".

mod backend;
mod filter;
mod fingerprint_set;
mod invalidation;
mod memory;
mod mirror;
mod mirrors;
mod redis;
mod store;

pub use backend::SLICE_FINGERPRINTS_MAX;
pub use filter::{Answer, Claim, Filter, Ticket};
pub use mirror::FINGERPRINT_BYTES;
pub use store::Store;
pub use weir_redis::Error;
