//! Where the status comes from.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use weir_catalog::{Health, Membership, Tables, now_ms};
use weir_config::Config;
use weir_ingest::IngestCounts;

use crate::history::Histories;

pub struct Reporter {
    pub(crate) config: Arc<Config>,
    pub(crate) tables: Arc<Tables>,
    pub(crate) health: Arc<Health>,
    pub(crate) counts: Arc<IngestCounts>,
    pub(crate) membership: Option<Arc<Membership>>,
    pub admin_port: OnceLock<u16>,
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
        membership: Option<Arc<Membership>>,
        stopping: CancellationToken,
    ) -> Self {
        let (histories, reloaded, admin_port) = Default::default();
        Self {
            config,
            tables,
            health,
            counts,
            membership,
            admin_port,
            histories,
            reloaded,
            started_ms: now_ms(),
            stopping,
        }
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

    pub(crate) fn is_ready(&self) -> bool {
        self.unready().is_none()
    }

    /// A later outage of ClickHouse does not count: the journal is there for that. Before the first
    /// contact, weir can authorize no INSERT.
    pub(crate) fn unready(&self) -> Option<&'static str> {
        if self.stopping.is_cancelled() || self.tables.has_failed() {
            return Some("weir is stopping.");
        }
        (!self.health.has_connected()).then_some("weir has not reached ClickHouse yet.")
    }
}
