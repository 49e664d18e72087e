//! Delivery to a table without a key. A block is fixed before it is first sent. After a failure
//! weir finds out whether it was stored, and never sends it where it could be stored twice.

mod evidence;
mod lookup;
mod outbox;
mod repeats;
mod resolve;
mod round;
mod sealed;
mod send;
mod shares;
mod state;
mod token_cache;

pub(crate) use self::outbox::Outbox;
pub(crate) use self::state::Unkeyed;
pub(crate) use self::token_cache::{Id, TokenCache, TokenEntry};
