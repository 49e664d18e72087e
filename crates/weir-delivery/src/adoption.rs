//! A table as adoption sees it: whether an heir has its journal, and what is left to hand over.

use std::future::pending;
use std::io;
use std::sync::Arc;

use weir_journal::{Disk, DiskJournal, Journal, Seq};
use weir_upstream::blocking;

use crate::copy::Tenure;
use crate::fault::Fault;
use crate::table::Table;

const READ_BYTES: usize = 4 << 20;

impl Table {
    pub fn journal_id(&self) -> u64 {
        self.context.journal.id()
    }

    /// Present if Redis may have a copy of the journal.
    pub fn tenure(&self) -> Option<Tenure> {
        self.context.copier.as_ref()?.tenure()
    }

    /// Why INSERTs under `ack = "redis"` get no acknowledgement now.
    pub fn copy_obstacle(&self) -> Option<String> {
        self.context.copier.as_ref()?.obstacle()
    }

    /// Returns once another instance has adopted the journal, with the end of the records that it
    /// has. This table then delivers nothing, and acknowledges nothing under `ack = "redis"`.
    pub async fn adopted(&self) -> Seq {
        match &self.context.copier {
            Some(copier) => copier.adopted().await,
            None => pending().await,
        }
    }

    /// Whether this table has worked on records that an heir with those before `end` lacks. That
    /// takes a Redis that has lost confirmed writes.
    pub fn is_ahead_of(&self, end: Seq) -> bool {
        self.context.journal.released() > end
    }

    /// Writes the records from `from` on to a new journal with this id, if there are any. They were
    /// not acknowledged, unless Redis has lost them or `ack` was another. Call once the worker has
    /// ended.
    pub async fn save_rest(
        &self,
        from: Seq,
        id: u64,
        disk: impl FnOnce() -> io::Result<Arc<dyn Disk>>,
    ) -> io::Result<bool> {
        let journal = &self.context.journal;
        let mut next = from.max(journal.released());
        if next >= self.end() {
            return Ok(false);
        }
        let rest = blocking(|| DiskJournal::resume(disk()?, id, 0).map_err(io::Error::other))?;
        while next < self.end() {
            let records = journal.read(next, READ_BYTES).await.map_err(io::Error::other)?;
            next += records.len() as Seq;
            let payloads = records.into_iter().map(|record| record.payload).collect();
            rest.append_all(payloads).await.map_err(io::Error::other)?;
        }
        rest.close().await;
        Ok(true)
    }

    /// Makes the dead letters of an adopted journal this table's own. Each is in one of the two
    /// copies at all times.
    pub async fn take_letters(&self, adopted: &Table) -> io::Result<()> {
        let (from, to) = (adopted.dead_letters(), self.dead_letters());
        let ids = blocking(|| from.ids())?;
        if ids.is_empty() {
            return Ok(());
        }
        let uncopied = |fault: Fault| io::Error::other(format!("{fault:?}"));
        let round = self.signals.round.lock().await;
        blocking(|| ids.iter().try_for_each(|id| to.import(id, &from.export(id)?)))?;
        self.context.checkpoint().await.map_err(uncopied)?;
        drop(round);
        if self.policy().in_redis && self.tenure().is_none() {
            return Err(io::Error::other("the heir's journal has no copy yet"));
        }
        blocking(|| ids.iter().try_for_each(|id| from.remove(id)))
    }

    /// Frees the copy in Redis. Call once the worker has ended, with nothing left to do.
    pub async fn remove_copy(&self) -> io::Result<()> {
        match &self.context.copier {
            Some(copier) => copier.remove().await.map_err(io::Error::other),
            None => Ok(()),
        }
    }
}
