//! Where a log keeps its bytes.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use weir_journal::{Journal, Record, Seq};

use crate::fault::Fault;

const READ_BYTES: usize = 1 << 20;

/// The methods mean what those of [`Journal`] do.
#[async_trait]
pub(crate) trait LogStore: Send + Sync {
    fn range(&self) -> Range<Seq>;
    async fn append(&mut self, payload: Bytes) -> Result<Seq, Fault>;
    /// At least one record, if `from` is in [`Self::range`].
    async fn read(&self, from: Seq) -> Result<Vec<Record>, Fault>;
    async fn release(&mut self, before: Seq) -> Result<(), Fault>;
    async fn close(&self) {}
}

#[async_trait]
impl<J: Journal> LogStore for J {
    fn range(&self) -> Range<Seq> {
        self.released()..*self.end().borrow()
    }

    async fn append(&mut self, payload: Bytes) -> Result<Seq, Fault> {
        Ok(Journal::append(self, payload).await?.seq())
    }

    async fn read(&self, from: Seq) -> Result<Vec<Record>, Fault> {
        Ok(Journal::read(self, from, READ_BYTES).await?)
    }

    async fn release(&mut self, before: Seq) -> Result<(), Fault> {
        Ok(Journal::release(self, before).await?)
    }

    async fn close(&self) {
        Journal::close(self).await;
    }
}
