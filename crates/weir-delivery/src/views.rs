//! Tracks the partitions whose materialized views may have missed rows.
//!
//! An INSERT can write the table and fail before a view. So a *view intent* is logged before each
//! send, and cleared once the outcome is known to be clean. Otherwise, and also after a crash, the
//! partition is marked *dirty*, which it stays until an operator deletes the marker.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use weir_columns::Block;
use weir_journal::{Disk, Seq};
use weir_upstream::{Error, Pinned, PooledSession, TableName, View};

use crate::context::Context;
use crate::fault::Fault;
use crate::log::Log;
use crate::plan::sole_partition;
use crate::quorum::QuorumCheck;
use crate::sending::can_mend_views;
use crate::view_markers::{ANY_PARTITION, DirtyPartitions, ViewMarker};

const NAMES_MAX: usize = 1024;

pub(crate) struct ViewWatch {
    dirty: DirtyPartitions,
    intents: Log<ViewMarker>,
    /// The partitions that `intents` names.
    intended: BTreeSet<String>,
    /// The partitions that were dirty when this process started.
    inherited: Vec<String>,
    /// A spare connection to each replica that took a block with an unknown outcome without the
    /// server's quorum.
    writers: Vec<PooledSession>,
    /// The table's views, as this round found them.
    definitions: Arc<[View]>,
    /// Partition names by key expression and value, which saves a query per block.
    names: BTreeMap<(String, Vec<u8>), String>,
}

impl ViewWatch {
    pub fn open(disk: Arc<dyn Disk>) -> io::Result<Self> {
        let dirty = DirtyPartitions::open(disk)?;
        let (intents, inherited) = (Log::new(dirty.intent_store()), dirty.list()?);
        let (intended, writers, definitions, names) = Default::default();
        Ok(Self { dirty, intents, intended, inherited, writers, definitions, names })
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

    /// Whether a replica that took a block with an unknown outcome may have gone with its disk. The
    /// table can then lack rows whose part of a view had reached another replica.
    pub async fn has_lost_a_writer(&mut self) -> bool {
        for writer in &mut self.writers {
            if !writer.is_idle() || writer.ping().await.is_err() {
                return true;
            }
        }
        false
    }

    /// The record before which an earlier process may have sent rows that it did not release. With
    /// views it has then left an intent, so their partition is dirty by now.
    pub fn inherited(&self, context: &Context, partition: Option<&str>) -> Seq {
        let was_dirty = |partition| self.inherited.iter().any(|dirty| dirty == partition);
        match partition {
            Some(partition) if !was_dirty(partition) && !was_dirty(ANY_PARTITION) => 0,
            _ => context.accounting().first_own,
        }
    }

    pub fn dirty(&self) -> DirtyPartitions {
        self.dirty.clone()
    }

    /// The partition of a block, as a view marker names it. `None` if the table has no views.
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

    /// Call before rows of the partition are sent.
    pub async fn log_intent(&mut self, partition: &str) -> Result<(), Fault> {
        if !self.intended.contains(partition) {
            self.intents.append(&ViewMarker(partition.to_owned())).await?;
            self.intended.insert(partition.to_owned());
        }
        Ok(())
    }

    pub fn mark_dirty(&self, table: &TableName, partition: &str) -> Result<(), Fault> {
        let file = self.dirty.add(partition)?;
        tracing::error!(
            table = table.to_string(),
            partition,
            file,
            "views may have missed rows: recompute them for this partition, then delete the file"
        );
        Ok(())
    }

    /// Call when rows whose outcome is unknown leave the batch.
    pub fn mark_intents_dirty(&self, table: &TableName) -> Result<(), Fault> {
        self.intended.iter().try_for_each(|partition| self.mark_dirty(table, partition))
    }

    /// Call when no send is left whose outcome is unknown, or whose rows a restart would read
    /// again.
    pub async fn clear_intents(&mut self) -> Result<(), Fault> {
        self.writers.clear();
        if std::mem::take(&mut self.intended).is_empty() {
            return Ok(());
        }
        self.intents.clear().await
    }
}
