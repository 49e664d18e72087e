//! The log of the blocks that are on their way to a table without a key. Its first record seals a
//! batch, and each later one is a step taken on the first block that is left.

use super::sealed::{OutboxRecord, SealedBatch, SealedBlock, Step};
use crate::fault::Fault;
use crate::log::Log;

pub(crate) struct Outbox {
    log: Log<OutboxRecord>,
    pub sealed: Option<SealedBatch>,
    /// A step that has happened and could not be written yet.
    unwritten: Option<OutboxRecord>,
}

impl Outbox {
    pub fn new(log: Log<OutboxRecord>) -> Self {
        Self { log, sealed: None, unwritten: None }
    }

    pub fn is_empty(&self) -> bool {
        self.log.range().is_empty()
    }

    pub async fn recover(&mut self) -> Result<(), Fault> {
        let apply = |_, record| {
            self.sealed = Some(SealedBatch::apply(self.sealed.take(), record)?);
            Ok(())
        };
        self.log.replay(apply).await?;
        self.sealed.iter_mut().for_each(SealedBatch::finish_replay);
        Ok(())
    }

    pub async fn seal(&mut self, sealed: SealedBatch) -> Result<(), Fault> {
        assert!(self.sealed.is_none(), "a second batch would replace blocks that are not sent yet");
        let record = OutboxRecord::Seal(sealed);
        self.log.append(&record).await?;
        self.sealed = Some(SealedBatch::apply(None, record).map_err(Fault::fatal)?);
        Ok(())
    }

    /// Takes a step. The next call of [`Self::next`] makes it durable.
    pub fn step(&mut self, step: Step) {
        assert!(self.unwritten.is_none(), "each step is durable before the next is taken");
        self.sealed = self.sealed.take().map(|sealed| sealed.after(&step));
        self.unwritten = Some(OutboxRecord::Step(step));
    }

    /// The sealed block to send now. `None` once all are done, and the outbox is durably empty.
    pub async fn next(&mut self) -> Result<Option<&mut SealedBlock>, Fault> {
        if self.sealed.as_ref().is_some_and(|sealed| sealed.sealed_blocks.is_empty()) {
            self.log.clear().await?;
            self.sealed = None;
        } else if let Some(step) = &self.unwritten {
            self.log.append(step).await?;
        }
        self.unwritten = None;
        Ok(self.sealed.as_mut().and_then(|sealed| sealed.sealed_blocks.front_mut()))
    }

    pub async fn close(&self) {
        self.log.close().await;
    }
}
