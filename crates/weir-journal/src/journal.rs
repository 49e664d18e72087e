//! The async shell: admits requests against the quota and hands them to the queue.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{oneshot, watch};

use crate::disk::Folder;
use crate::index::lock;
use crate::queue::{Queue, Request};
use crate::reader::Reader;
use crate::{AppendError, Disk, Error, OpenError, Options, ReadError, Record, Seq, recovery};

/// Proof that a record has been synced. Only the journal builds one.
#[derive(Debug)]
pub struct Durable(Seq);

impl Durable {
    pub fn seq(&self) -> Seq {
        self.0
    }
}

/// A handle to an open journal. Clones share it; the directory is free once all are dropped.
#[derive(Clone)]
pub struct Journal {
    id: u64,
    reader: Reader,
    queue: Arc<Queue>,
}

impl Journal {
    /// Recovers the journal on `disk`, or creates one. Blocks while it verifies the whole backlog.
    pub fn open(disk: Arc<dyn Disk>, options: Options) -> Result<Journal, OpenError> {
        let writer = recovery::recover(Folder::acquire(&*disk)?, options.segment_bytes)?;
        let (id, reader) = (writer.control.state().identity.id, writer.reader.clone());
        Ok(Journal { id, reader, queue: Arc::new(Queue::new(writer, options)) })
    }

    /// Random at creation. Together with a [`Seq`], it names one record for ever.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Stores a record, sharing a sync with all that arrived during the previous one. Records are
    /// numbered in the order of their first poll. Dropping the future after that withdraws nothing.
    pub async fn append(&self, payload: Bytes) -> Result<Durable, AppendError> {
        self.queue.reserve(payload.len() as u64)?;
        let (reply, answer) = oneshot::channel();
        self.queue.submit(Request::Append(payload, reply));
        self.outcome(answer).await.map(Durable)
    }

    /// Consecutive durable records from `from`, or from the first unreleased one if that is later.
    /// They take at most `bytes_max` with their frame headers, except that the first always comes.
    pub async fn read(&self, from: Seq, bytes_max: usize) -> Result<Vec<Record>, ReadError> {
        self.queue.check()?;
        let reader = self.reader.clone();
        let read = move || reader.read(from, bytes_max as u64);
        if !self.reader.folder.disk().blocks() {
            return read();
        }
        let finished = tokio::task::spawn_blocking(read).await;
        finished.map_err(|cause| Error::io(&self.path(), "read", io::Error::other(cause)))?
    }

    /// Durably gives up the records before `before`, as far as they are durable now.
    pub async fn release(&self, before: Seq) -> Result<(), AppendError> {
        let before = before.min(lock(&self.reader.index).end());
        let (reply, answer) = oneshot::channel();
        self.queue.submit(Request::Release(before, reply));
        self.outcome(answer).await
    }

    /// The first unreleased record.
    pub fn released(&self) -> Seq {
        lock(&self.reader.index).released.seq
    }

    /// One past the last durable record.
    pub fn end(&self) -> watch::Receiver<Seq> {
        self.queue.end()
    }

    /// What the durable unreleased records take of the quota.
    pub fn pending_bytes(&self) -> u64 {
        self.queue.pending_bytes()
    }

    /// Waits until a payload of this size fits the quota, or the journal has failed. It reserves
    /// nothing, and does not know whether the disk is full. An empty journal admits any one record.
    pub async fn room(&self, bytes: u64) {
        self.queue.room(bytes).await;
    }

    /// Waits for earlier requests and syncs the commit mark, so that later damage to the last
    /// records cannot be taken for a torn tail.
    pub async fn close(&self) {
        let (reply, answer) = oneshot::channel();
        self.queue.submit(Request::SyncMark(reply));
        if let Err(error) = self.outcome(answer).await {
            tracing::warn!(%error, "the journal was not closed cleanly");
        }
    }

    async fn outcome<T>(
        &self,
        answer: oneshot::Receiver<Result<T, AppendError>>,
    ) -> Result<T, AppendError> {
        answer.await.unwrap_or_else(|_| Err(AppendError::Failed(self.queue.abandoned())))
    }

    fn path(&self) -> String {
        self.reader.folder.disk().path("")
    }
}
