//! The `weir` binary under faults of the servers around it, and of its own disk.

mod commands;
mod common;
mod disk;
mod instances;
mod outages;
mod redis;
mod refusals;
mod replicated;
mod reported;
mod schema;
mod sender;
