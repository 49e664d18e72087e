//! Tracks the rows about which a table's materialized views may be wrong.
//!
//! An INSERT can write the table and fail before a view. So its rows are logged as an *intent*
//! before each send. Unless the outcome turns out clean, and also after a crash, the intent becomes
//! a *gap*, which stays until the worker has compared and mended its groups.

mod corrections;
mod gaps;
mod intents;
mod markers;
mod record;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use weir_columns::Block;
use weir_formats::sql::printed::References;
use weir_journal::{Disk, Seq};
use weir_upstream::{Error, Pinned, PooledSession, TableInfo, TableName, View};
use weir_views::{DoubtKind, Lock, Readers, is_locked};

pub(crate) use self::corrections::{Corrections, Identity};
use self::gaps::Gaps;
pub use self::gaps::{clear_markers, dirty_partitions};
use self::intents::IntentFiles;
pub use self::markers::{ANY_PARTITION, SIDE_VIEWS};
pub(crate) use self::markers::{Marker, Markers};
pub(crate) use self::record::ViewRecord;
use crate::atomic_files::AtomicFiles;
use crate::context::{Context, blocking};
use crate::derived::Derived;
use crate::fault::{Cause, Fault};
use crate::log::Log;
use crate::parts::visible;
use crate::plan::sole_partition;
use crate::quorum::QuorumCheck;
use crate::sending::can_mend_views;

const NAMES_MAX: usize = 1024;

pub(crate) struct ViewWatch {
    pub gaps: Gaps,
    pub corrections: Corrections,
    /// Held while this instance rewrites the reports.
    pub lock: Option<Lock>,
    /// Set when an INSERT was given up because somebody else holds the lock.
    pub is_locked_out: bool,
    intents: Log<ViewRecord>,
    /// The intents whose INSERT has not plainly succeeded.
    unclean: BTreeSet<Seq>,
    /// The partitions whose failed INSERTs may have left the views wrong.
    dirty: BTreeSet<String>,
    /// The partitions that had gaps when this process started.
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
        let files = AtomicFiles(disk);
        let gaps = Gaps::open(files.clone())?;
        let marked = gaps.markers.list()?.into_iter().map(|marker| marker.partition);
        let inherited =
            marked.chain(gaps.list.iter().flat_map(|gap| gap.partitions.clone())).collect();
        let intents = Log::new(IntentFiles { files, range: 0..0 });
        let (corrections, lock, is_locked_out, unclean, dirty, writers, definitions, names) =
            Default::default();
        Ok(Self {
            gaps,
            corrections,
            lock,
            is_locked_out,
            intents,
            unclean,
            dirty,
            inherited,
            writers,
            definitions,
            names,
        })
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

    pub fn readers(&self) -> Readers {
        Readers::of(&self.definitions)
    }

    /// What the views' queries refer to.
    pub fn references(&self) -> References {
        References::of(&Vec::from_iter(self.definitions.iter().map(|view| &*view.select)).join(" "))
    }

    /// Call between opening an INSERT and sending its rows. If somebody else has the lock, it
    /// ends the INSERT and fails.
    pub async fn check_lock(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
    ) -> Result<(), Fault> {
        if context.discard {
            return Ok(());
        }
        let server = pinned.session.server();
        let mut session = context.replicas.cluster().session(&|name| name == server).await?;
        let running = visible(session.running_inserts().await)?.unwrap_or_default();
        let message = match &self.lock {
            Some(lock) if !lock.shows_in(&running) => "the lock on the table has expired",
            None if is_locked(&running, pinned.stored_name(context.name())) => {
                "another weir has the lock on the table"
            }
            _ => return Ok(()),
        };
        context.finish(pinned, None, None).await?;
        self.is_locked_out = self.lock.is_none();
        Err(Fault::passing(message).of(Cause::Replicas))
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
    /// views it has then left an intent, so their partition has a gap by now.
    pub fn inherited(&self, context: &Context, partition: Option<&str>) -> Seq {
        let was_dirty = |partition| self.inherited.iter().any(|dirty| dirty == partition);
        match partition {
            Some(partition) if !was_dirty(partition) && !was_dirty(ANY_PARTITION) => 0,
            _ => context.accounting().first_own,
        }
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

    /// A record of rows on their way into the table. It has the columns that the views need, or all
    /// if a view refuses the rows and will be changed.
    pub fn record(
        &self,
        context: &Context,
        table: &TableInfo,
        kind: DoubtKind,
        partition: &str,
        rows: &Block,
    ) -> ViewRecord {
        let (read, policy) = (self.references(), context.policy());
        let lacking = table.columns.iter().filter(|column| rows.position(&column.name).is_none());
        let defaults = Vec::from_iter(lacking.filter_map(|column| column.default.expression()));
        let also = References::of(&format!("{}, {}", table.sorting_key, defaults.join(", ")));
        let is_kept = |at: &usize| {
            let name = &rows.fields[*at].name;
            *at == 0
                || kind == DoubtKind::Refused
                || read.may_read(name)
                || also.may_read(name)
                || policy.key().is_some_and(|key| key.columns.contains(name))
        };
        let (kept, dropped): (Vec<_>, Vec<_>) = (0..rows.fields.len()).partition(is_kept);
        let mut omitted = Derived::new(table, rows).unrepeatable_columns();
        omitted.extend(dropped.into_iter().map(|at| rows.fields[at].name.clone()));
        let column = |at: usize| (rows.fields[at].clone(), rows.columns[at].clone());
        let (written_ms, rows) =
            ((context.clock)(), blocking(|| kept.into_iter().map(column).collect()));
        ViewRecord { kind, written_ms, partitions: vec![partition.to_owned()], omitted, rows }
    }

    /// Call before the rows are sent.
    pub async fn log_intent(&mut self, record: &ViewRecord) -> Result<Seq, Fault> {
        self.keep_failed().await?;
        self.gaps.note_resent(record)?;
        let intent = self.intents.append(record).await?;
        self.unclean.insert(intent);
        Ok(intent)
    }

    /// Says that an INSERT has succeeded, and that the views have taken all its rows.
    pub fn note_clean(&mut self, intent: Seq) {
        self.unclean.remove(&intent);
    }

    /// Says that the partition's failed INSERTs may have left the views wrong.
    pub fn mark_dirty(&mut self, partition: &str) {
        self.dirty.insert(partition.to_owned());
    }

    /// Call when rows whose outcome is unknown leave the batch.
    pub fn mark_all_dirty(&mut self) {
        self.gaps.list.iter_mut().for_each(|gap| gap.is_tentative = false);
    }

    /// Makes a gap of each intent whose INSERT has not plainly succeeded.
    pub async fn keep_failed(&mut self) -> Result<(), Fault> {
        let mut failed = Vec::new();
        if !self.unclean.is_empty() {
            let keep = |intent, record| {
                failed.extend(self.unclean.contains(&intent).then_some((intent, record)));
                Ok(())
            };
            self.intents.replay(keep).await?;
        }
        for (intent, record) in failed {
            self.gaps.add(record)?.is_tentative = true;
            self.unclean.remove(&intent);
        }
        Ok(())
    }

    /// Call once no restart would read the settled rows again. Unless some rows are still
    /// `in_doubt`, the failed INSERTs that were not marked are forgotten.
    pub async fn end_round(&mut self, in_doubt: bool) -> Result<(), Fault> {
        self.keep_failed().await?;
        if !self.intents.range().is_empty() {
            self.intents.clear().await?;
        }
        for gap in &mut self.gaps.list {
            let is_dirty = |partition: &String| self.dirty.contains(partition);
            gap.is_tentative &= !gap.partitions.iter().any(is_dirty);
        }
        if in_doubt {
            return Ok(());
        }
        self.writers.clear();
        self.dirty.clear();
        // The check of a resend needs the rows that went before it.
        let was_resent = self.gaps.list.iter().any(|gap| gap.kind == DoubtKind::Resent);
        while let Some(gap) = self.gaps.list.iter().find(|gap| gap.is_tentative && !was_resent) {
            self.gaps.remove(gap.number)?;
        }
        self.gaps.trim()
    }
}
