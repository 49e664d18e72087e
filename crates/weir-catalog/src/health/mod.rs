//! The health of each replica, and whether Redis is usable. Both are polled, so that a scrape waits
//! for no server.

mod poll;
mod redis;
mod replicas;
mod state;
mod tracker;

pub use self::redis::{claim_namespace, watch_redis};
pub use self::replicas::watch_replicas;
pub(crate) use self::replicas::watch_shard;
pub use self::state::Health;
