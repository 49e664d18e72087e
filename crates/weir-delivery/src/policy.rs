//! How one table is delivered.

use std::time::Duration;

use weir_columns::{Column, DataType};
use weir_upstream::TableName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub max_delay: Duration,
    pub max_rows: usize,
    pub max_bytes: usize,
    /// The most that the journal may hold.
    pub quota_bytes: u64,
    /// How long one INSERT may live on the server. All instances must agree on it.
    pub insert_life: Duration,
    pub mode: DeliveryMode,
    /// `ack = "redis"`.
    pub in_redis: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeliveryMode {
    /// Blocks are fixed before they are sent, and only repeats of whole INSERTs are dropped.
    Unkeyed,
    /// Deliver as if there were no key, and count what enforcing it would have dropped.
    Shadow(KeyPolicy),
    /// No key is stored twice.
    Enforce(KeyPolicy),
}

impl Policy {
    /// The key, whether it is enforced or only watched.
    pub fn key(&self) -> Option<&KeyPolicy> {
        match &self.mode {
            DeliveryMode::Unkeyed => None,
            DeliveryMode::Shadow(key) | DeliveryMode::Enforce(key) => Some(key),
        }
    }

    pub fn upsert(&self) -> Option<&Upsert> {
        self.key()?.upsert.as_ref()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPolicy {
    pub columns: Vec<String>,
    /// For a `Null` table, the table that its view brings the keys to.
    pub lookup: Option<TableName>,
    /// The key column that slices the filter. Without it, slices are hash shards.
    pub time: Option<String>,
    /// The unit of an integer `time`. Without it, each value's size tells.
    pub time_unit: Option<TimeUnit>,
    pub horizon: Duration,
    /// Look every row up, and use no filter.
    pub verify_all: bool,
    pub version: Option<String>,
    /// Columns that may differ between a row and its duplicate.
    pub ignore: Vec<String>,
    /// Let the views count each correction as one more row.
    pub append_views: bool,
    /// Present if a later row changes the stored one.
    pub upsert: Option<Upsert>,
    /// The memory for this instance's copy of the slices in use.
    pub mirror_bytes: usize,
}

impl KeyPolicy {
    /// What decides which of the stored rows the views should count.
    pub fn for_views(&self) -> weir_views::Key {
        let Self { columns, version, ignore, append_views, .. } = self.clone();
        weir_views::Key {
            columns,
            version,
            ignore,
            appends: append_views,
            upserts: self.upsert.is_some(),
        }
    }
}

/// `on_conflict`, and what goes with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upsert {
    /// Whether a column that a row leaves out keeps its stored value.
    pub merges: bool,
    /// The column in which a row says that it deletes its key.
    pub deleted: Option<String>,
    /// How long a deleted key is remembered.
    pub tombstone_ttl: Duration,
}

impl Upsert {
    /// Whether a cell of the `deleted` column says so. `None` for a text that is neither yes nor no.
    pub fn deletes(data_type: &DataType, column: &Column, row: usize) -> Option<bool> {
        let Some(value) = column.scalar(row) else { return Some(false) };
        if *data_type.non_null() != DataType::String {
            return Some(value.iter().any(|byte| *byte != 0));
        }
        let is_one_of =
            |words: &[&str]| words.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
        let yes = is_one_of(&["1", "true"]);
        (yes || is_one_of(&["", "0", "false"])).then_some(yes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}
