//! What a journal offers, wherever it keeps its records.

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::watch;

use crate::error::{AppendError, ReadError};
use crate::{Record, Seq};

/// Proof that a record has been synced. Only a journal builds one.
#[derive(Debug)]
pub struct Durable(pub(crate) Seq);

impl Durable {
    pub fn seq(&self) -> Seq {
        self.0
    }
}

/// An append-only sequence of records, which are released from its start.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Random at creation. Together with a [`Seq`], it names one record for ever.
    fn id(&self) -> u64;

    /// Stores a record, sharing a sync with all that arrived during the previous one. Records are
    /// numbered in the order of their first poll. Dropping the future after that withdraws nothing.
    async fn append(&self, payload: Bytes) -> Result<Durable, AppendError>;

    /// Consecutive durable records from `from`, or from the first unreleased one if that is later.
    /// They take at most `bytes_max` with their frame headers, except that the first always comes.
    async fn read(&self, from: Seq, bytes_max: usize) -> Result<Vec<Record>, ReadError>;

    /// Durably gives up the records before `before`, as far as they are durable now.
    async fn release(&self, before: Seq) -> Result<(), AppendError>;

    /// The first unreleased record.
    fn released(&self) -> Seq;

    /// One past the last durable record.
    fn end(&self) -> watch::Receiver<Seq>;

    /// What the durable unreleased records take of the quota.
    fn pending_bytes(&self) -> u64;

    /// Waits until a payload of this size fits the quota, or the journal has failed. It reserves
    /// nothing, and does not know whether the disk is full. An empty journal admits any one record.
    async fn room(&self, bytes: u64);

    /// Waits for earlier requests and syncs the commit mark, so that later damage to the last
    /// records cannot be taken for a torn tail.
    async fn close(&self);
}
