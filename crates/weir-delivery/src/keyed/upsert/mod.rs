//! Delivery under `on_conflict`, which leaves one row for each key.
//!
//! A row whose key the filter calls new goes in an ordinary attempt. All others wait for a *step*,
//! which runs under the lock: it reads their keys' stored rows, works out each key's one new row,
//! writes those to the change log as its *intent*, deletes the old rows, and inserts the new.
//! Whoever takes the next step first finishes an intent that was left.

mod apply;
mod change_log;
mod changes;
mod fold;
mod images;
mod intent;
mod new_keys;
mod repeats;
mod resolve;
mod step;
mod stored;

pub(super) use self::change_log::ChangeLog;
pub(crate) use self::repeats::{Repeats, applied_tokens};
pub(crate) use self::step::Step;
