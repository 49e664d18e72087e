//! Delivery to a table with a business key. The filter says "new" or "suspect", and only the table
//! says "duplicate".

mod attempt;
mod attempt_queue;
mod compared;
mod corrections;
mod elsewhere;
mod judge;
mod key_check;
mod keys;
mod refused;
mod round;
mod settle;
mod shadow;
mod standby;
mod state;
mod through_view;
mod upsert;
mod warm;

pub(crate) use self::judge::Verdict;
pub use self::keys::fingerprints;
pub(crate) use self::state::Keyed;
pub(crate) use self::through_view::repeatable_columns;
pub(crate) use self::upsert::{Repeats, Step, applied_tokens};
