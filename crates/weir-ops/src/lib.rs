//! The commands that an operator runs: `check`, `audit`, `repair`, `status`, `dead-letters` and the others.
//!
//! They ask ClickHouse, the data directory, or a running weir's admin listener. None of them
//! serves.

pub mod audit;
pub mod check;
pub mod control;
pub mod dead_letters;
mod dirty_partitions;
pub mod journal;
mod key_text;
mod outcome;
pub mod output;
mod progress;
mod remote;
pub mod repair;
mod runtime;
mod selection;
mod shard;
mod sites;
pub mod status;
mod web;

pub use outcome::{Outcome, Usage};
