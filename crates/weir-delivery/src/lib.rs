//! Moves acknowledged rows from a table's journal into ClickHouse, once.
//!
//! Front ends append an [`Entry`] through a [`Table`]. Its [`Worker`] reads entries back in batches,
//! splits and sorts them, and sends them in one of two ways: `keyed`, which asks the filter and the
//! table about every key, or `unkeyed`, which repeats a fixed block under a fixed token.
//!
//! Disks, servers, the filter's store and the clock all come in through [`Surroundings`], so a
//! simulator can run this crate unchanged.

mod aside;
mod batch;
mod books;
mod budget;
mod conditions;
mod conform;
mod context;
mod control;
mod culprits;
mod derived;
mod entry;
mod fault;
mod fill;
mod fullness;
mod held;
mod keyed;
mod letters;
mod log;
mod metrics;
mod open;
mod pace;
mod parts;
mod plan;
mod policy;
mod quorum;
mod refusals;
mod sending;
mod shelf;
mod standing;
mod table;
#[cfg(test)]
mod testing;
mod unkeyed;
mod view_markers;
mod views;
mod worker;

pub use books::{DropReason, Dropped, KafkaOffset, Reach, ShadowTally, Tally};
pub use budget::Budget;
pub use conditions::Conditions;
pub use context::{Clock, Surroundings};
pub use control::Report;
pub use entry::{Entry, Rows};
pub use fault::{Cause, Fatal, Trouble};
#[doc(hidden)]
pub use keyed::fingerprints;
pub use letters::{DeadLetter, DeadLetters};
pub use metrics::Metrics;
pub use open::{DEAD_LETTERS_DIRECTORY, LOG_DIRECTORIES, OpenError, VIEWS_DIRECTORY, open};
pub use policy::{DeliveryMode, KeyPolicy, Policy, TimeUnit};
pub use table::{AcceptError, Table};
pub use view_markers::view_gaps;
pub use worker::Worker;
