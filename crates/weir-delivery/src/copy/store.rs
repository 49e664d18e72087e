//! What the store of the copies must do. Each call is atomic.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use async_trait::async_trait;
use bytes::Bytes;
use weir_journal::Seq;
use weir_upstream::TableName;

/// The logs of a table's directory. A `[T; 3]` has one item for each, in this order.
pub const LOGS: [&str; 3] = ["journal", "outbox", "repeats"];

/// A directory's right to write the copy of a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tenure {
    pub journal_id: u64,
    /// How often the journal has been adopted. A later epoch voids all earlier ones.
    pub epoch: u64,
}

/// What a copy holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// Rises with each write.
    pub version: u64,
    /// Whether it has had a checkpoint. Until then nobody may adopt it.
    pub is_whole: bool,
    pub logs: [Range<Seq>; 3],
    /// Each as `directory/name`.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct LogChange {
    /// The records before this go. It may lie past the log's end, which then moves there.
    pub released: Seq,
    /// The number of the first of `records`. Those that the copy has are skipped.
    pub first: Seq,
    pub records: Vec<Bytes>,
}

#[derive(Clone, Debug, Default)]
pub struct Change {
    /// The last write that was confirmed. A copy that lacks it is [`CopyError::Lost`].
    pub base: u64,
    /// A write that arrives after one with a higher version has no effect.
    pub version: u64,
    pub is_checkpoint: bool,
    /// What the whole copy takes afterwards.
    pub bytes: u64,
    pub logs: [LogChange; 3],
    /// `None` removes the file.
    pub files: Vec<(String, Option<Bytes>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CopyError {
    /// The call may have taken effect.
    #[error("{0}")]
    Unavailable(String),
    #[error("Redis has lost its copy of the journal")]
    Lost,
    /// The heir has the records before `end`.
    #[error("another instance has adopted the journal")]
    Adopted { end: Seq },
}

/// What this instance may still add to the store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Room {
    pub bytes: u64,
    /// The largest record that may come alone, to an empty journal.
    pub record_bytes: u64,
    /// What sets these limits.
    pub reason: String,
}

#[async_trait]
pub trait CopyStore: Send + Sync {
    /// Makes this process the copy's only writer. The copy starts empty at `restart` if that is
    /// given, and `None` is the answer if it is not and there is no whole copy.
    async fn take(
        &self,
        tenure: Tenure,
        table: &TableName,
        restart: Option<Restart>,
    ) -> Result<Option<Contents>, CopyError>;

    /// Succeeds once the change is as durable as the store can make it.
    async fn write(&self, tenure: Tenure, change: &Change) -> Result<(), CopyError>;

    /// Frees the copy. Earlier epochs stay void.
    async fn remove(&self, tenure: Tenure) -> Result<(), CopyError>;

    /// Some consecutive records of one of [`LOGS`], and at least the one at `from`.
    async fn read_log(
        &self,
        tenure: Tenure,
        log: usize,
        from: Seq,
    ) -> Result<Vec<Bytes>, CopyError>;

    async fn read_file(&self, tenure: Tenure, name: &str) -> Result<Bytes, CopyError>;

    /// Whether the copy of any instance's journal may still have this record to deliver.
    async fn holds(&self, journal_id: u64, seq: Seq) -> Result<bool, CopyError>;

    /// As of the store's last answer.
    fn room(&self) -> Room;
}

#[derive(Clone, Copy, Debug)]
pub struct Restart {
    /// Higher than that of any write so far.
    pub version: u64,
    /// The journal's end, which earlier epochs are told of.
    pub end: Seq,
}

/// The store, as all tables of an instance share it.
#[derive(Clone)]
pub struct Copies {
    pub(crate) store: Arc<dyn CopyStore>,
    /// Admitted, and not confirmed yet.
    pub(crate) reserved_bytes: Arc<AtomicU64>,
}

impl Copies {
    pub fn new(store: Arc<dyn CopyStore>) -> Self {
        Self { store, reserved_bytes: Arc::default() }
    }
}
