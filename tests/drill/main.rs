//! The `weir` binary under faults of the servers around it, and of its own disk.

mod bad_rows;
mod commands;
mod common;
mod disk;
mod instances;
mod lost_replies;
mod migrations;
mod outages;
mod redis;
mod refusals;
mod repeats;
mod replicated;
mod reported;
mod schema;
mod sender;
mod sharded;
