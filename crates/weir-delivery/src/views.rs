//! The durable report of partitions whose materialized views may have missed rows.
//!
//! An INSERT can write the table and fail before a view, and no resend mends that without risking
//! a double count. So a *doubt* is written before each send. It is dropped once the outcome is
//! known to be clean, and becomes a *gap* otherwise, also when a crash leaves it behind. A gap stays
//! until an operator deletes its file.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use weir_columns::Block;
use weir_journal::{Disk, Seq};
use weir_upstream::{Error, Lease, Pinned, TableName, View};
use xxhash_rust::xxh3::xxh3_64;

use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::plan::sole_partition;
use crate::quorum::QuorumCheck;
use crate::sending::can_mend_views;
use crate::shelf::Shelf;

const VERSION: &str = "1";
const DOUBT: &str = ".doubt";
const GAP: &str = ".gap";
/// Stands for a block whose partitions weir cannot work out.
const ANY_PARTITION: &str = "*";
const NAMES_MAX: usize = 1024;

/// The gaps that no operator has cleared yet.
pub(crate) struct Gaps(Shelf);

impl Gaps {
    pub fn partitions(&self) -> io::Result<Vec<String>> {
        let mut partitions = Vec::new();
        for stem in self.0.list(GAP)? {
            let content = match self.0.get(&format!("{stem}{GAP}")) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                content => String::from_utf8_lossy(&content?).into_owned(),
            };
            let partition = content.split_once('\n').and_then(|(_, rest)| rest.strip_suffix('\n'));
            partitions.push(partition.unwrap_or(ANY_PARTITION).to_owned());
        }
        partitions.sort();
        Ok(partitions)
    }
}

/// The partitions that a table's directory of reports on views names. It needs no lock.
pub fn view_gaps(disk: Arc<dyn Disk>) -> io::Result<Vec<String>> {
    Gaps(Shelf(disk)).partitions()
}

pub(crate) struct ViewWatch {
    shelf: Shelf,
    doubts: BTreeSet<String>,
    /// The files, without their suffix, of the doubts and gaps that earlier processes left.
    inherited: Vec<String>,
    /// A spare connection to each replica that took a doubtful block without the server's quorum.
    writers: Vec<Lease>,
    /// The table's views, as this round found them.
    definitions: Arc<[View]>,
    /// Partition names by key expression and value, which saves a query per block.
    names: BTreeMap<(String, Vec<u8>), String>,
}

impl ViewWatch {
    pub fn open(disk: Arc<dyn Disk>) -> io::Result<Self> {
        let shelf = Shelf(disk);
        for stem in shelf.list(DOUBT)? {
            shelf.rename(&format!("{stem}{DOUBT}"), &format!("{stem}{GAP}"))?;
        }
        let inherited = shelf.list(GAP)?;
        let (doubts, writers, definitions, names) = Default::default();
        Ok(Self { shelf, doubts, inherited, writers, definitions, names })
    }

    pub async fn read_definitions(
        &mut self,
        name: &TableName,
        pinned: &mut Pinned,
    ) -> Result<(), Fault> {
        self.definitions = match pinned.table.has_views {
            true => pinned.session.views(name).await?.into(),
            false => Arc::default(),
        };
        Ok(())
    }

    pub fn definitions(&self) -> Arc<[View]> {
        self.definitions.clone()
    }

    /// Prepares to wait for the next block's second copy, if the server is not to do that.
    pub async fn begin_quorum_check(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
    ) -> Result<Option<QuorumCheck>, Error> {
        if can_mend_views(context.name(), &pinned.table, &self.definitions) {
            return Ok(None);
        }
        let check = QuorumCheck::begin(context.name(), pinned, &self.definitions).await?;
        let server = pinned.session.server();
        if check.is_some() && self.writers.iter().all(|writer| writer.server() != server) {
            self.writers.push(context.replicas.cluster().session(&|name| name == server).await?);
        }
        Ok(check)
    }

    /// Whether a replica that took a doubtful block may have gone with its disk. The table can then
    /// lack rows whose part of a view had reached another replica.
    pub async fn has_lost_a_writer(&mut self) -> bool {
        for writer in &mut self.writers {
            if !writer.is_idle() || writer.ping().await.is_err() {
                return true;
            }
        }
        false
    }

    /// The record before which an earlier process may have sent rows that it did not release. With
    /// views it has then left a doubt on their partition, which is a gap by now.
    pub fn inherited(&self, context: &Context, partition: Option<&str>) -> Seq {
        let has_doubt = |partition| self.inherited.contains(&file(partition, ""));
        match partition {
            Some(partition) if !has_doubt(partition) && !has_doubt(ANY_PARTITION) => 0,
            _ => context.books().first_own,
        }
    }

    pub fn gaps(&self) -> Gaps {
        Gaps(self.shelf.clone())
    }

    /// The partition of a block, as a gap names it. `None` if the table has no views.
    pub async fn partition(
        &mut self,
        pinned: &mut Pinned,
        block: &Block,
    ) -> Result<Option<String>, Fault> {
        let text = &pinned.table.partition_key;
        if !pinned.table.has_views {
            return Ok(None);
        }
        let Some(value) = sole_partition(&pinned.table, block).filter(|_| !text.is_empty()) else {
            return Ok(Some(ANY_PARTITION.into()));
        };
        let key = (text.clone(), value);
        if let Some(name) = self.names.get(&key) {
            return Ok(Some(name.clone()));
        }
        let name = pinned.session.partition(text, block.take(&[0])).await?;
        if self.names.len() == NAMES_MAX {
            self.names.clear();
        }
        Ok(Some(self.names.entry(key).or_insert(name).clone()))
    }

    pub fn doubt(&mut self, partition: &str) -> Result<(), Fault> {
        if !self.doubts.contains(partition) {
            self.put(partition, DOUBT)?;
            self.doubts.insert(partition.to_owned());
        }
        Ok(())
    }

    pub fn gap(&mut self, table: &impl ToString, partition: &str) -> Result<(), Fault> {
        self.put(partition, GAP)?;
        tracing::error!(
            table = table.to_string(),
            partition,
            file = self.shelf.0.path(&file(partition, GAP)),
            "views may have missed rows: recompute them for this partition, then delete the file"
        );
        Ok(())
    }

    /// Call when rows whose outcome is unknown leave the batch.
    pub fn doubts_to_gaps(&mut self, table: &TableName) -> Result<(), Fault> {
        self.doubts.clone().iter().try_for_each(|partition| self.gap(table, partition))
    }

    /// Call when no send is left whose outcome is unknown, or whose rows a restart would read again.
    pub fn dismiss_doubts(&mut self) -> Result<(), Fault> {
        self.writers.clear();
        if self.doubts.is_empty() {
            return Ok(());
        }
        let (disk, mut doubts) = (&self.shelf.0, std::mem::take(&mut self.doubts).into_iter());
        blocking(|| {
            doubts.try_for_each(|partition| disk.remove(&file(&partition, DOUBT)))?;
            disk.sync()
        })
        .map_err(unwritable)
    }

    fn put(&self, partition: &str, suffix: &str) -> Result<(), Fault> {
        let content = format!("{VERSION}\n{partition}\n");
        blocking(|| self.shelf.put(&file(partition, suffix), content.as_bytes()))
            .map_err(unwritable)
    }
}

fn file(partition: &str, suffix: &str) -> String {
    format!("{:016x}{suffix}", xxh3_64(partition.as_bytes()))
}

fn unwritable(error: io::Error) -> Fault {
    Fault::disk(format!("the report on views cannot be written: {error}"))
}

#[cfg(test)]
mod tests {
    use weir_journal::MemoryDisk;

    use super::*;
    use crate::testing::fixture;

    const FILES: [&str; 2] = ["3ef43b62c9b53e51.doubt", "a15a978eb4561bfd.gap"];

    #[test]
    fn the_fixtures_are_a_doubt_and_a_gap_and_a_restart_makes_two_gaps() {
        let disk = Arc::new(MemoryDisk::new(0));
        let mut watch = ViewWatch::open(disk.clone()).unwrap();
        watch.gap(&"db.t", "202701").unwrap();
        watch.doubt("202702").unwrap();
        disk.crash();
        assert_eq!(FILES.map(|name| watch.shelf.get(name).unwrap()), FILES.map(fixture));
        assert_eq!(watch.gaps().partitions().unwrap(), ["202701"]);
        assert_eq!(
            ViewWatch::open(disk).unwrap().gaps().partitions().unwrap(),
            ["202701", "202702"]
        );
    }
}
