//! The journal in a directory. This async shell admits requests against the quota and hands them to
//! the queue.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{oneshot, watch};

use crate::disk::{Disk, Folder};
use crate::error::{AppendError, Error, OpenError, ReadError};
use crate::journal::{Durable, Journal};
use crate::queue::{Queue, Request};
use crate::reader::Reader;
use crate::{Options, Record, Seq, recovery};

type Answer<T> = oneshot::Receiver<Result<T, AppendError>>;

/// A handle to an open journal. Clones share it; the directory is free once all are dropped.
#[derive(Clone)]
pub struct DiskJournal {
    id: u64,
    reader: Reader,
    queue: Arc<Queue>,
}

impl DiskJournal {
    /// Recovers the journal on `disk`, or creates one. Blocks while it verifies the whole backlog.
    pub fn open(disk: Arc<dyn Disk>, options: Options) -> Result<DiskJournal, OpenError> {
        let writer = recovery::recover(Folder::acquire(&*disk)?, options.segment_bytes)?;
        let (id, reader) = (writer.control.state().identity.id, writer.reader.clone());
        Ok(DiskJournal { id, reader, queue: Arc::new(Queue::new(writer, options)) })
    }

    /// Creates an empty journal that continues another: it has that one's id, and its first record
    /// will be `first`. The disk must hold no journal.
    pub fn resume(disk: Arc<dyn Disk>, id: u64, first: Seq) -> Result<DiskJournal, OpenError> {
        recovery::install(&Folder::acquire(&*disk)?, id, first)?;
        Self::open(disk, Options { quota_bytes: u64::MAX, ..Options::default() })
    }

    /// Stores the payloads in this order, with few syncs. After an error some may be stored.
    pub async fn append_all(&self, payloads: Vec<Bytes>) -> Result<(), AppendError> {
        let answers: Vec<_> = payloads.into_iter().map(|payload| self.submit(payload)).collect();
        for answer in answers {
            self.outcome(answer?).await?;
        }
        Ok(())
    }

    fn submit(&self, payload: Bytes) -> Result<Answer<Seq>, AppendError> {
        self.queue.reserve(payload.len() as u64)?;
        let (reply, answer) = oneshot::channel();
        self.queue.submit(Request::Append(payload, reply));
        Ok(answer)
    }

    async fn outcome<T>(&self, answer: Answer<T>) -> Result<T, AppendError> {
        answer.await.unwrap_or_else(|_| Err(AppendError::Failed(self.queue.abandoned())))
    }

    fn path(&self) -> String {
        self.reader.folder.disk().path("")
    }
}

#[async_trait]
impl Journal for DiskJournal {
    fn id(&self) -> u64 {
        self.id
    }

    async fn append(&self, payload: Bytes) -> Result<Durable, AppendError> {
        self.outcome(self.submit(payload)?).await.map(Durable)
    }

    async fn read(&self, from: Seq, bytes_max: usize) -> Result<Vec<Record>, ReadError> {
        self.queue.check()?;
        let reader = self.reader.clone();
        let read = move || reader.read(from, bytes_max as u64);
        if !self.reader.folder.disk().blocks() {
            return read();
        }
        let finished = tokio::task::spawn_blocking(read).await;
        finished.map_err(|cause| Error::io(&self.path(), "read", io::Error::other(cause)))?
    }

    async fn release(&self, before: Seq) -> Result<(), AppendError> {
        let before = before.min(self.reader.index.lock().end());
        let (reply, answer) = oneshot::channel();
        self.queue.submit(Request::Release(before, reply));
        self.outcome(answer).await
    }

    fn released(&self) -> Seq {
        self.reader.index.lock().released.seq
    }

    fn end(&self) -> watch::Receiver<Seq> {
        self.queue.end()
    }

    fn pending_bytes(&self) -> u64 {
        self.queue.pending_bytes()
    }

    async fn room(&self, bytes: u64) {
        self.queue.room(bytes).await;
    }

    async fn close(&self) {
        let (reply, answer) = oneshot::channel();
        self.queue.submit(Request::SyncMark(reply));
        if let Err(error) = self.outcome(answer).await {
            tracing::warn!(%error, "the journal was not closed cleanly");
        }
    }
}
