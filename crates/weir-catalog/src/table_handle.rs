//! One open table: its delivery, its gate, and who has rows in its journal.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;
use weir_delivery::Table;
use weir_fleet::Receiving;
use weir_journal::Seq;
use weir_upstream::Server;

use crate::clock::now_ms;
use crate::routing::KnownShard;

pub struct TableHandle {
    pub table: Table,
    /// An INSERT holds it for reading, from the lookup of its schema until its fsync. DDL holds it
    /// for writing.
    pub gate: Arc<RwLock<()>>,
    pub opened_ms: u64,
    /// `None` if it is for the configured replicas.
    pub shard: Option<Arc<KnownShard>>,
    /// Whether its journal was another's. It then takes no rows.
    pub is_adopted: bool,
    /// Cancelled once its worker has ended.
    pub ended: CancellationToken,
    pub receiving: Receiving,
    /// Each user's last record, while it may be undelivered.
    writers: Mutex<HashMap<String, Seq>>,
    /// The last record from before this start, which counts as everybody's.
    recovered: Option<Seq>,
    /// On a shard, the records before this are known to be on every replica.
    replicated: AtomicU64,
    /// How many rows were dead letters when those were last moved out.
    pub(crate) letters_gathered: tokio::sync::Mutex<Option<u64>>,
}

impl TableHandle {
    pub(crate) fn new(table: Table, shard: Option<Arc<KnownShard>>, is_adopted: bool) -> Self {
        let (gate, writers, ended, receiving, replicated, letters_gathered) = Default::default();
        let (recovered, opened_ms) = (table.end().checked_sub(1), now_ms());
        Self {
            recovered,
            table,
            gate,
            opened_ms,
            shard,
            is_adopted,
            ended,
            receiving,
            writers,
            replicated,
            letters_gathered,
        }
    }

    /// Whether it is the table's own journal, and neither a shard's nor an adopted one.
    pub fn is_own(&self) -> bool {
        self.shard.is_none() && !self.is_adopted
    }

    /// The pinned replica, if it is among the configured ones.
    pub fn pin(&self) -> Option<Server> {
        self.table.pin().filter(|_| self.shard.is_none())
    }

    /// A read of a `Distributed` table goes to any replica of each shard. Call after a flush, with
    /// the journal's end before it.
    pub async fn await_replicas(&self, end: Seq) {
        let is_due = self.shard.is_some() && self.replicated.load(Ordering::Relaxed) < end;
        if is_due && self.table.await_replicas().await.is_ok() && !self.table.is_pending(end - 1) {
            self.replicated.fetch_max(end, Ordering::Relaxed);
        }
    }

    /// Whether a read could miss this record.
    fn may_be_unseen(&self, seq: Seq) -> bool {
        self.table.is_pending(seq)
            || (self.shard.is_some() && seq >= self.replicated.load(Ordering::Relaxed))
    }

    pub(crate) async fn stop(&self) {
        self.table.stop();
        self.ended.cancelled().await;
    }

    pub fn note_write(&self, user: &str, seq: Seq) {
        let mut writers = self.writers.lock();
        if let Some(last) = writers.get_mut(user) {
            *last = seq.max(*last);
        } else {
            writers.retain(|_, last| self.may_be_unseen(*last));
            writers.insert(user.to_owned(), seq);
        }
    }

    pub fn has_rows(&self) -> bool {
        self.table.end().checked_sub(1).is_some_and(|last| self.table.is_pending(last))
    }

    /// Whether nothing would be lost with its logs. A pause outlasts a dropped table.
    pub fn is_idle(&self) -> bool {
        !self.has_rows() && !self.table.holds_rows() && !self.table.is_paused()
    }

    /// Whether its copy in Redis keeps dead letters or view gaps. It blocks.
    pub(crate) fn has_copied_files(&self) -> bool {
        let has_letters = || !self.table.dead_letters().ids().is_ok_and(|ids| ids.is_empty());
        self.table.tenure().is_some() && (has_letters() || self.table.view_status().groups > 0)
    }

    pub fn has_rows_of(&self, user: &str) -> bool {
        let last = self.writers.lock().get(user).copied().or(self.recovered);
        last.is_some_and(|last| self.may_be_unseen(last))
    }
}

/// The table's name, and the shard if it is for one.
impl fmt::Display for TableHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.table.name())?;
        self.shard.iter().try_for_each(|shard| write!(f, " on shard {}", shard.label()))
    }
}
