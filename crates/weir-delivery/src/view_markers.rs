//! The files that say whose views may have missed rows, one for each partition. `proto/records.md`
//! specifies them.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use weir_columns::DecodeError;
use weir_journal::{Disk, Record, Seq};
use weir_upstream::blocking;
use xxhash_rust::xxh3::xxh3_64;

use crate::atomic_files::AtomicFiles;
use crate::fault::Fault;
use crate::log::{LogRecord, LogStore};

const VERSION: &str = "1";
const INTENT: &str = ".doubt";
const DIRTY: &str = ".gap";
/// Stands for a block whose partitions weir cannot work out.
pub(crate) const ANY_PARTITION: &str = "*";

/// Names a partition as `system.parts` spells it.
pub(crate) struct ViewMarker(pub String);

impl ViewMarker {
    fn file(&self, suffix: &str) -> String {
        format!("{:016x}{suffix}", xxh3_64(self.0.as_bytes()))
    }
}

impl LogRecord for ViewMarker {
    const LOG_NAME: &str = "a report on views";

    fn encode(&self) -> Bytes {
        format!("{VERSION}\n{}\n", self.0).into()
    }

    /// A damaged marker stands for any partition, so this never fails.
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let text = String::from_utf8_lossy(bytes);
        let partition = text.split_once('\n').and_then(|(_, rest)| rest.strip_suffix('\n'));
        Ok(Self(partition.unwrap_or(ANY_PARTITION).to_owned()))
    }
}

/// The partitions whose views an operator has yet to recompute.
#[derive(Clone)]
pub(crate) struct DirtyPartitions(AtomicFiles);

impl DirtyPartitions {
    /// An intent that an earlier process left may belong to an INSERT that ended between the table
    /// and a view, so its partition becomes dirty.
    pub fn open(disk: Arc<dyn Disk>) -> io::Result<Self> {
        let files = AtomicFiles(disk);
        for stem in files.list(INTENT)? {
            files.rename(&format!("{stem}{INTENT}"), &format!("{stem}{DIRTY}"))?;
        }
        Ok(Self(files))
    }

    pub fn list(&self) -> io::Result<Vec<String>> {
        let mut partitions = Vec::new();
        for stem in self.0.list(DIRTY)? {
            let content = match self.0.get(&format!("{stem}{DIRTY}")) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                content => content?,
            };
            partitions.push(ViewMarker::decode(&content).map_err(io::Error::other)?.0);
        }
        partitions.sort();
        Ok(partitions)
    }

    /// Returns the path of the marker once it is durable.
    pub fn add(&self, partition: &str) -> Result<String, Fault> {
        let marker = ViewMarker(partition.to_owned());
        let file = marker.file(DIRTY);
        blocking(|| self.0.put(&file, &marker.encode())).map_err(unwritable)?;
        Ok(self.0.0.path(&file))
    }

    /// An empty store for intents, in the same directory.
    pub fn intent_store(&self) -> IntentFiles {
        IntentFiles { files: self.0.clone(), first: 0, names: VecDeque::new() }
    }
}

/// The dirty partitions that a table's `views` directory names. It needs no lock.
pub fn dirty_partitions(disk: Arc<dyn Disk>) -> io::Result<Vec<String>> {
    DirtyPartitions(AtomicFiles(disk)).list()
}

/// Keeps each record of a log of [`ViewMarker`]s in a file of its own.
pub(crate) struct IntentFiles {
    files: AtomicFiles,
    /// The number of the first of `names`.
    first: Seq,
    names: VecDeque<String>,
}

#[async_trait]
impl LogStore for IntentFiles {
    fn range(&self) -> Range<Seq> {
        self.first..self.first + self.names.len() as Seq
    }

    async fn append(&mut self, payload: Bytes) -> Result<Seq, Fault> {
        let name = ViewMarker::decode(&payload).map_err(Fault::fatal)?.file(INTENT);
        blocking(|| self.files.put(&name, &payload)).map_err(unwritable)?;
        self.names.push_back(name);
        Ok(self.range().end - 1)
    }

    async fn read(&self, from: Seq) -> Result<Vec<Record>, Fault> {
        let name = &self.names[(from - self.first) as usize];
        let payload = blocking(|| self.files.get(name)).map_err(unwritable)?.into();
        Ok(vec![Record { seq: from, payload }])
    }

    /// A file that cannot be removed makes its partition dirty at the next start.
    async fn release(&mut self, before: Seq) -> Result<(), Fault> {
        let count = before.saturating_sub(self.first);
        self.first += count;
        let (disk, mut names) = (&self.files.0, self.names.drain(..count as usize));
        blocking(|| {
            names.try_for_each(|name| disk.remove(&name))?;
            disk.sync()
        })
        .map_err(unwritable)
    }
}

fn unwritable(error: io::Error) -> Fault {
    Fault::disk(format!("the report on views cannot be written: {error}"))
}

#[cfg(test)]
mod tests {
    use weir_journal::MemoryDisk;

    use super::*;
    use crate::log::Log;
    use crate::testing::fixture;

    const FILES: [&str; 2] = ["3ef43b62c9b53e51.doubt", "a15a978eb4561bfd.gap"];

    #[tokio::test]
    async fn the_fixtures_are_an_intent_and_a_dirty_partition_and_a_restart_makes_both_dirty() {
        let disk = Arc::new(MemoryDisk::new(0));
        let dirty = DirtyPartitions::open(disk.clone()).unwrap();
        dirty.add("202701").unwrap();
        Log::new(dirty.intent_store()).append(&ViewMarker("202702".into())).await.unwrap();
        disk.crash();
        assert_eq!(FILES.map(|name| dirty.0.get(name).unwrap()), FILES.map(fixture));
        assert_eq!(dirty.list().unwrap(), ["202701"]);
        assert_eq!(DirtyPartitions::open(disk).unwrap().list().unwrap(), ["202701", "202702"]);
    }

    #[tokio::test]
    async fn a_released_intent_is_neither_replayed_nor_dirty_after_a_restart() {
        let disk = Arc::new(MemoryDisk::new(0));
        let mut intents = Log::new(DirtyPartitions::open(disk.clone()).unwrap().intent_store());
        for partition in ["a", "b", "c"] {
            intents.append(&ViewMarker(partition.into())).await.unwrap();
        }
        intents.release(1).await.unwrap();
        let mut replayed = Vec::new();
        let note = |seq, ViewMarker(partition)| {
            replayed.push(format!("{seq}{partition}"));
            Ok(())
        };
        intents.replay(note).await.unwrap();
        assert_eq!(replayed, ["1b", "2c"]);
        disk.crash();
        assert_eq!(DirtyPartitions::open(disk).unwrap().list().unwrap(), ["b", "c"]);
    }
}
