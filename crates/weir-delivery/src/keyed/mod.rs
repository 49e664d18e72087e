//! Delivery to a table with a business key. The filter says "new" or "suspect", and only the table
//! says "duplicate".

mod agenda;
mod attempt;
mod compared;
mod inquiry;
mod judge;
mod keys;
mod refused;
mod round;
mod settle;
mod shadow;
mod standby;
mod state;
mod warm;

pub(crate) use self::judge::Verdict;
pub use self::keys::fingerprints;
pub(crate) use self::state::Keyed;
