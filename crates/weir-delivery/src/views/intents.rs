//! Keeps each record of the log of view intents in a file of its own.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use weir_journal::{Record, Seq};
use weir_upstream::blocking;

use super::gaps::{INTENT, unwritable};
use crate::atomic_files::AtomicFiles;
use crate::fault::Fault;
use crate::log::LogStore;

pub(super) struct IntentFiles {
    pub files: AtomicFiles,
    pub range: Range<Seq>,
}

fn name(seq: Seq) -> String {
    format!("{seq:016x}{INTENT}")
}

#[async_trait]
impl LogStore for IntentFiles {
    fn range(&self) -> Range<Seq> {
        self.range.clone()
    }

    async fn append(&mut self, payload: Bytes) -> Result<Seq, Fault> {
        blocking(|| self.files.put(&name(self.range.end), &payload)).map_err(unwritable)?;
        self.range.end += 1;
        Ok(self.range.end - 1)
    }

    async fn read(&self, from: Seq) -> Result<Vec<Record>, Fault> {
        let payload = blocking(|| self.files.get(&name(from))).map_err(unwritable)?.into();
        Ok(vec![Record { seq: from, payload }])
    }

    /// A file that cannot be removed has its rows checked at the next start.
    async fn release(&mut self, before: Seq) -> Result<(), Fault> {
        let (disk, mut released) = (&self.files.0, self.range.start..before);
        self.range.start = before.max(self.range.start);
        blocking(|| {
            released.try_for_each(|seq| disk.remove(&name(seq)))?;
            disk.sync()
        })
        .map_err(unwritable)
    }
}
