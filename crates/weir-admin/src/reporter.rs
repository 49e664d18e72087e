//! Where the status comes from.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use weir_catalog::{Health, Tables, now_ms};
use weir_config::Config;
use weir_ingest::IngestCounts;

use crate::history::Histories;

pub struct Reporter {
    pub(crate) config: Arc<Config>,
    pub(crate) tables: Arc<Tables>,
    pub(crate) health: Arc<Health>,
    pub(crate) counts: Arc<IngestCounts>,
    pub(crate) histories: Histories,
    pub(crate) reloaded: Mutex<Reloaded>,
    pub(crate) started_ms: u64,
    stopping: CancellationToken,
}

/// How the last reload went.
#[derive(Default)]
pub(crate) struct Reloaded {
    pub error: Option<String>,
    /// The keys whose new values are not in effect.
    pub needs_restart: Vec<String>,
}

impl Reporter {
    pub fn new(
        config: Arc<Config>,
        tables: Arc<Tables>,
        health: Arc<Health>,
        counts: Arc<IngestCounts>,
        stopping: CancellationToken,
    ) -> Self {
        let (histories, reloaded) = Default::default();
        Self { config, tables, health, counts, histories, reloaded, started_ms: now_ms(), stopping }
    }

    /// Takes the keys that need a restart, or the error of a reload that failed.
    pub fn note_reload(&self, outcome: Result<Vec<String>, String>) {
        let mut reloaded = self.reloaded.lock();
        match outcome {
            Ok(needs_restart) => *reloaded = Reloaded { error: None, needs_restart },
            Err(error) => reloaded.error = Some(error),
        }
    }

    /// Samples every table for the status page's charts, until the process ends.
    pub async fn keep_history(self: Arc<Self>) {
        self.histories.keep(&self.tables).await;
    }

    /// An outage of ClickHouse or Redis does not count: the journal is there for that.
    pub(crate) fn is_ready(&self) -> bool {
        !self.stopping.is_cancelled() && !self.tables.has_failed()
    }
}
