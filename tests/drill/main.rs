//! The `weir` binary under faults of the servers around it, and of its own disk.

mod common;
mod disk;
mod instances;
mod outages;
mod refusals;
mod replicated;
mod reported;
mod schema;
mod sender;
