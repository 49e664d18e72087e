//! What the last polls of the replicas and of Redis have shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use weir_status::{Redis, Replica};

use super::tracker::ReplicaTracker;
use crate::tables::Tables;

pub const INTERVAL: Duration = Duration::from_secs(5);

/// A replica that stays silent for this long has probably been replaced under another name.
const SILENCE_MS_MAX: u64 = 24 * 3600 * 1000;

#[derive(Default)]
pub struct Health {
    pub(super) trackers: Mutex<BTreeMap<String, ReplicaTracker>>,
    pub(super) search_error: Mutex<Option<String>>,
    pub(super) redis: Mutex<Redis>,
    pub(super) has_connected: AtomicBool,
}

impl Health {
    /// Those that have been polled, by name.
    pub fn replicas(&self) -> Vec<Replica> {
        let trackers = self.trackers.lock();
        let shown = trackers.values().map(|tracker| tracker.shown.clone());
        shown.filter(|replica| replica.up || replica.error.is_some()).collect()
    }

    /// As [`Self::replicas`], with those of the shards that have journals.
    pub fn replicas_with_shards(&self, tables: &Tables) -> Vec<Replica> {
        let mut all = self.replicas();
        for shard in tables.routing.shards.all().iter().filter(|shard| !shard.has_left()) {
            for replica in shard.health.replicas() {
                let at =
                    all.iter().position(|known| known.name == replica.name).unwrap_or(all.len());
                all.extend((at == all.len()).then_some(replica));
                all[at].shard.get_or_insert(shard.label());
            }
        }
        all
    }

    /// Whether weir's own account has connected to a replica since the start.
    pub fn has_connected(&self) -> bool {
        self.has_connected.load(Ordering::Relaxed)
    }

    /// Until the first answer it is not up, and has no error.
    pub fn redis(&self, namespace: &str) -> Redis {
        Redis { namespace: namespace.into(), ..self.redis.lock().clone() }
    }

    /// Why the last search for replicas ended before it had found as many as it expected.
    pub fn search_error(&self) -> Option<String> {
        self.search_error.lock().clone()
    }

    /// Those that answered their last poll.
    pub fn names_up(&self) -> Vec<String> {
        let trackers = self.trackers.lock();
        trackers
            .iter()
            .filter(|(_, tracker)| tracker.shown.up)
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// The most replicas that any table is known to have.
    pub(super) fn counted(&self) -> usize {
        self.trackers.lock().values().filter_map(ReplicaTracker::total).max().unwrap_or(0)
    }

    pub(super) fn names(&self) -> BTreeSet<String> {
        self.trackers.lock().keys().cloned().collect()
    }

    /// Forgets the silent ones once all that the tables count answer, or after long enough.
    pub(super) fn forget_replaced(&self, now_ms: u64) {
        let mut trackers = self.trackers.lock();
        let up = trackers.values().filter(|tracker| tracker.shown.up).count();
        let complete =
            trackers.values().filter_map(ReplicaTracker::total).max().is_some_and(|all| up >= all);
        trackers.retain(|_, ReplicaTracker { shown, .. }| {
            shown.up || (!complete && now_ms.saturating_sub(shown.seen_ms) < SILENCE_MS_MAX)
        });
    }
}
