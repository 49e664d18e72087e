//! What the admin routes answer, as JSON. Times are milliseconds since 1970, and counts start
//! with the process. A reader takes a missing field for its default, so versions can differ.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// `GET /status`. It holds no row's values and no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub version: String,
    pub now_ms: u64,
    pub started_ms: u64,
    pub ready: bool,
    /// `weir serve --discard`: rows that count as stored were thrown away.
    pub discard: bool,
    /// Whether tables that are new to weir start paused.
    pub paused: bool,
    /// What concerns no single table, worst first.
    pub troubles: Vec<Trouble>,
    pub tables: Vec<Table>,
    pub replicas: Vec<Replica>,
    /// `None` if the filter lives in the process.
    pub redis: Option<Redis>,
    /// INSERTs that passed through to a table that weir does not hold, by reason.
    pub unbatched: BTreeMap<String, u64>,
    /// The dead letters of tables that were dropped, by table.
    pub dead_letters: BTreeMap<String, u64>,
    /// This instance, and then the others of its Redis namespace.
    pub instances: Vec<Instance>,
}

/// Another instance is shown as of its last heartbeat.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Instance {
    /// It belongs to the data directory.
    pub id: String,
    /// The host's name, and the admin port.
    pub name: String,
    pub version: String,
    pub started_ms: u64,
    pub ready: bool,
    /// Whether its lease has run out, or it has stopped.
    pub silent: bool,
    /// Since its last heartbeat.
    pub silent_seconds: f64,
    /// Those of its tables that have had rows, or have a trouble.
    pub tables: Vec<HeldTable>,
}

impl Instance {
    /// Whether it holds anything that Redis does not.
    pub fn has_sole_copy(&self) -> bool {
        self.tables.iter().any(|table| table.holds_anything() && !table.in_redis)
    }
}

/// One journal of an instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeldTable {
    pub name: String,
    /// As in [`Table::shard`].
    pub shard: Option<String>,
    /// Whether the journal was another instance's.
    pub adopted: bool,
    /// Whether Redis has a copy of it.
    pub in_redis: bool,
    /// Whether it may have taken rows since these figures were reported.
    pub receiving: bool,
    pub paused: bool,
    pub books: Books,
    pub backlog: Backlog,
    pub dead_letters: u64,
    pub view_gaps: Vec<String>,
    pub kafka: Vec<KafkaOffset>,
    pub troubles: Vec<Trouble>,
}

impl HeldTable {
    pub fn may_hold_rows(&self) -> bool {
        self.books.pending > 0 || self.receiving
    }

    pub fn holds_anything(&self) -> bool {
        self.may_hold_rows() || self.dead_letters > 0 || !self.view_gaps.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    /// `database.table`.
    pub name: String,
    /// `cluster/number`. Such an entry has the rows for that shard, beside the table's own entry.
    pub shard: Option<String>,
    pub mode: Mode,
    pub key: Vec<String>,
    pub paused: bool,
    /// The replica that takes its INSERTs.
    pub pin: Option<String>,
    /// Worst first.
    pub troubles: Vec<Trouble>,
    pub books: Books,
    /// Present in shadow mode.
    pub shadow: Option<Shadow>,
    pub backlog: Backlog,
    /// Client INSERTs that were journaled.
    pub inserts: u64,
    /// INSERTs of weir's own that ClickHouse accepted, a part each.
    pub parts: u64,
    pub suspects: u64,
    pub lookups: u64,
    /// Partitions whose views may be wrong. `*` stands for any.
    pub view_gaps: Vec<String>,
    pub views: Views,
    /// Letters on disk, also from earlier runs.
    pub dead_letters: u64,
    /// For each input field that matched no column, the INSERTs that had it.
    pub unknown_fields: BTreeMap<String, u64>,
    /// INSERTs that passed through, by reason.
    pub unbatched: BTreeMap<String, u64>,
    /// INSERTs that ClickHouse had to parse for weir, by reason.
    pub server_parsed: BTreeMap<String, u64>,
    pub kafka: Vec<KafkaOffset>,
    /// The last five minutes, oldest first.
    pub history: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Unkeyed,
    Enforce,
    Shadow,
}

/// Rows. In every snapshot, `received` is the sum of the six that follow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Books {
    pub received: u64,
    pub stored: u64,
    pub duplicate: u64,
    pub stale: u64,
    pub dead_lettered: u64,
    /// Moved to the journal of the shard that has their key, where they are received again.
    pub rerouted: u64,
    pub pending: u64,
    /// Those of `received` that an earlier process acknowledged.
    pub recovered: u64,
}

/// Forwarded rows, by what `dedup = "enforce"` would have made of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shadow {
    pub duplicate: u64,
    pub stale: u64,
    /// They would have gone to the dead letters.
    pub conflict: u64,
    /// They could not be looked up in time.
    pub unchecked: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Backlog {
    pub bytes: u64,
    pub quota_bytes: u64,
    /// The age of the oldest undelivered row.
    pub oldest_seconds: Option<f64>,
    /// Set while the journal of an earlier process is still being counted into the row counts.
    pub counting: bool,
}

/// What the reports of a table are waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Views {
    /// A correction or a gap whose groups are not known yet counts as one.
    pub groups_waiting: u64,
    pub oldest_seconds: Option<f64>,
}

/// Where a consumer must start again if this instance's journal is lost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KafkaOffset {
    pub topic: String,
    pub partition: u32,
    /// The lowest undelivered offset or, if all is delivered, the next one to come.
    pub offset: u64,
    pub pending: bool,
}

/// What happened in the `seconds` before `at_ms`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub at_ms: u64,
    pub seconds: f64,
    pub rows_in: u64,
    pub inserts_in: u64,
    pub rows_out: u64,
    pub parts_out: u64,
    /// At `at_ms`.
    pub pending: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trouble {
    pub severity: Severity,
    /// A stable name, such as `held` or `view_gaps`.
    pub kind: String,
    pub message: String,
    pub next_step: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Somebody asked for it, as with a pause.
    Notice,
    /// It may pass on its own.
    #[default]
    Warning,
    /// It lasts until an operator acts.
    Error,
}

/// A figure is `None` if the server lacks it, or denies it to weir's account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replica {
    pub name: String,
    /// As in [`Table::shard`].
    pub shard: Option<String>,
    pub up: bool,
    pub error: Option<String>,
    /// When it last answered.
    pub seen_ms: u64,
    pub version: Option<String>,
    pub keeper_requests: Option<u64>,
    pub read_only_episodes: u64,
    /// The system tables that it refused to show.
    pub denied: Vec<String>,
    pub tables: Vec<ReplicaTable>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplicaTable {
    pub name: String,
    /// The active parts of the fullest partition.
    pub parts: Option<u64>,
    /// This and all below are `None` for a table that is not replicated.
    pub read_only: Option<bool>,
    pub queue: Option<u64>,
    pub delay_seconds: Option<u64>,
    /// The share of the replication log's 2^31 numbers that is used, from 0 to 1.
    pub log_used: Option<f64>,
    /// At the pace that weir has seen. `None` until the log has moved.
    pub log_days_left: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Redis {
    pub namespace: String,
    pub up: bool,
    pub error: Option<String>,
}

/// `GET /drops` gives a list of these, newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dropped {
    pub table: String,
    pub at_ms: u64,
    /// Such as `id=7, rev=1`. Empty if the rows went without a look at their key.
    pub key: String,
    pub rows: u64,
    /// The client's `insert_deduplication_token`, or empty.
    pub token: String,
    /// `duplicate`, `stale`, `repeat`, `conflict` or `refused`.
    pub reason: String,
    /// The dead letter that holds the rows.
    pub letter: Option<String>,
    /// The rows were forwarded all the same.
    pub shadow: bool,
}

/// The answer to a replay or a drop of one dead letter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LetterReceipt {
    pub table: String,
    pub id: String,
    pub rows: u64,
}

/// `GET /dead-letters`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Letters {
    pub letters: Vec<Letter>,
    /// A line for each instance whose letters are not among them.
    pub missing: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Letter {
    /// The id of the instance that has it.
    pub instance: String,
    pub database: String,
    pub table: String,
    pub id: String,
}

/// `GET /dead-letters/file`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LetterFile {
    pub base64: String,
}
