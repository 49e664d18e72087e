//! Moves acknowledged rows from a table's journal into ClickHouse, once.
//!
//! Front ends append an [`Entry`] through a [`Table`]. Its [`Worker`] reads entries back in
//! batches, splits and sorts them, and sends them in one of two ways: `keyed`, which asks the
//! filter and the table about every key, or `unkeyed`, which repeats a fixed block under a fixed
//! token.
//!
//! Disks, servers, the filter's store and the clock all come in through [`Dependencies`], so a
//! simulator can run this crate unchanged.

mod accounting;
mod adoption;
mod atomic_files;
mod bad_rows;
mod batch;
mod budget;
mod conditions;
mod conform;
mod context;
mod control;
mod copy;
mod dead_letters;
mod derived;
mod entry;
mod fault;
mod fill;
mod fullness;
mod held;
mod keyed;
mod log;
mod metrics;
mod open;
mod pace;
mod parts;
mod peers;
mod persisted_state;
mod plan;
mod policy;
mod quorum;
mod rare_files;
mod refusals;
mod rejection;
mod sending;
mod shard_file;
mod shards;
mod table;
#[cfg(test)]
mod testing;
mod unkeyed;
mod view_status;
mod views;
mod worker;

pub use accounting::{BacklogStart, DropReason, Dropped, KafkaOffset, RowCounts, ShadowCounts};
pub use budget::Budget;
pub use conditions::Conditions;
pub use context::{Clock, Dependencies};
pub use control::Report;
pub use copy::{
    Change, Contents, Copies, CopyError, CopyStore, LOGS, LogChange, Restart, Room, Tenure, restore,
};
pub use dead_letters::{DeadLetter, DeadLetters};
pub use entry::{Entry, Rows};
pub use fault::{Cause, DeliveryError, Fatal};
#[doc(hidden)]
pub use keyed::fingerprints;
pub use metrics::Metrics;
pub use open::{
    DEAD_LETTERS_DIRECTORY, LOG_DIRECTORIES, OpenError, STATE_DIRECTORY, VIEWS_DIRECTORY, open,
};
pub use peers::Peers;
pub use policy::{DeliveryMode, KeyPolicy, Policy, TimeUnit, Upsert};
pub use shard_file::ShardAddress;
pub use shards::{Layout, OtherShard, Shards};
pub use table::{AcceptError, Table};
pub use view_status::ViewStatus;
pub use views::{ANY_PARTITION, SIDE_VIEWS, clear_markers, dirty_partitions};
pub use worker::Worker;
