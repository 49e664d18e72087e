//! What the instances of one Redis namespace share: heartbeats, pauses, requests to each other, and
//! the copies of their journals. `proto/redis.md` specifies the keys.
//!
//! Instances never connect to each other.

mod copies;
mod durability;
mod fleet;
mod heartbeat;
mod keys;
mod pauses;
mod permit;
mod receiving;
mod requests;
mod room;
mod view;

pub use copies::{Adopted, Orphan, RedisCopies};
pub use durability::Durability;
pub use fleet::{Fleet, FleetOptions, RENEWAL_TIME};
pub use heartbeat::{HEARTBEAT_INTERVAL, Heard};
pub use pauses::{Pause, Pauses};
pub use permit::key_description;
pub use receiving::Receiving;
pub use requests::{Answer, Request};
pub use view::{Name, Peer, Report, View};
pub use weir_redis::Error;
