//! Reaches the Redis server that holds a key: a single one, Sentinel's master, or a Cluster's node.

mod cluster;
mod error;
mod explain;
mod key;
mod link;
mod node;
mod options;
mod pool;
mod probe;
mod sentinel;

pub use error::Error;
pub use key::escape;
pub use link::Link;
pub use options::{Login, RedisOptions, Sentinel};
pub use pool::TIMEOUT;
pub use probe::{Probe, Topology};
