//! The early signs of trouble on each replica, and whether Redis is usable. Both are polled, so
//! that a scrape waits for no server.

mod poll;
mod redis;
mod replicas;
mod state;
mod track;

pub use self::redis::{claim_namespace, watch_redis};
pub use self::replicas::watch_replicas;
pub use self::state::Vitals;
