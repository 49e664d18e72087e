//! One open table: its delivery, its gate, and who has rows in its journal.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;
use weir_delivery::Table;
use weir_journal::Seq;

use crate::clock::now_ms;

pub struct TableHandle {
    pub table: Table,
    /// An INSERT holds it for reading, from the lookup of its schema until its fsync. DDL holds it
    /// for writing.
    pub gate: Arc<RwLock<()>>,
    pub opened_ms: u64,
    /// Whether its journal was another's. It then takes no rows.
    pub is_adopted: bool,
    /// Cancelled once its worker has ended.
    pub ended: CancellationToken,
    /// Each user's last record, while it may be undelivered.
    writers: Mutex<HashMap<String, Seq>>,
    /// The last record from before this start, which counts as everybody's.
    recovered: Option<Seq>,
}

impl TableHandle {
    pub(crate) fn new(table: Table, is_adopted: bool) -> Self {
        let (gate, writers, ended) = Default::default();
        let (recovered, opened_ms) = (table.end().checked_sub(1), now_ms());
        Self { recovered, table, gate, opened_ms, is_adopted, ended, writers }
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
            writers.retain(|_, last| self.table.is_pending(*last));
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
        last.is_some_and(|last| self.table.is_pending(last))
    }
}
