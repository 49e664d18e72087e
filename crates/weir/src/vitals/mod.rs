//! The early signs of trouble on each replica, and whether Redis is usable. Both are polled, so
//! that a scrape waits for no server.

mod poll;
mod redis;
mod track;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout};

use self::poll::poll;
pub use self::redis::{claim_namespace, watch_redis};
use self::track::Track;
use crate::cache::lock;
use crate::proxy::{Proxy, now_ms};
use crate::status::model::{Redis, Replica};

const INTERVAL: Duration = Duration::from_secs(5);
/// A search that finds nothing new costs two dozen connections.
const SEARCH_INTERVAL: Duration = Duration::from_secs(60);
/// A replica that stays silent for this long has probably been replaced under another name.
const SILENCE_MS_MAX: u64 = 24 * 3600 * 1000;
const REPLICAS_MAX: usize = 64;

#[derive(Default)]
pub struct Vitals {
    tracks: Mutex<BTreeMap<String, Track>>,
    search_error: Mutex<Option<String>>,
    redis: Mutex<Redis>,
}

impl Vitals {
    /// Those that have been polled, by name.
    pub fn replicas(&self) -> Vec<Replica> {
        let tracks = lock(&self.tracks);
        let shown = tracks.values().map(|track| track.shown.clone());
        shown.filter(|replica| replica.up || replica.error.is_some()).collect()
    }

    /// Until the first answer it is not up, and has no error.
    pub fn redis(&self, namespace: &str) -> Redis {
        Redis { namespace: namespace.into(), ..lock(&self.redis).clone() }
    }

    /// Why the last search for replicas ended before it had found as many as it expected.
    pub fn search_error(&self) -> Option<String> {
        lock(&self.search_error).clone()
    }

    /// Those that answered their last poll.
    pub fn names_up(&self) -> Vec<String> {
        let tracks = lock(&self.tracks);
        tracks.iter().filter(|(_, track)| track.shown.up).map(|(name, _)| name.clone()).collect()
    }

    /// The most replicas that any table is known to have.
    fn counted(&self) -> usize {
        lock(&self.tracks).values().filter_map(Track::total).max().unwrap_or(0)
    }

    fn names(&self) -> BTreeSet<String> {
        lock(&self.tracks).keys().cloned().collect()
    }

    /// Forgets the silent ones once all that the tables count answer, or after long enough.
    fn forget_replaced(&self, now_ms: u64) {
        let mut tracks = lock(&self.tracks);
        let up = tracks.values().filter(|track| track.shown.up).count();
        let complete = tracks.values().filter_map(Track::total).max().is_some_and(|all| up >= all);
        tracks.retain(|_, Track { shown, .. }| {
            shown.up || (!complete && now_ms.saturating_sub(shown.seen_ms) < SILENCE_MS_MAX)
        });
    }
}

pub async fn watch_replicas(proxy: Arc<Proxy>) {
    let (mut searched, mut sought) = (Instant::now(), 0);
    loop {
        let (up, counted) = (proxy.vitals.names_up().len(), proxy.vitals.counted());
        let expected = counted.max(proxy.config.clickhouse.own.len());
        let is_due = expected > sought || searched.elapsed() >= SEARCH_INTERVAL;
        if (up < expected && is_due) || proxy.vitals.names().is_empty() {
            search(&proxy, expected - up).await;
            (searched, sought) = (Instant::now(), expected);
        }
        join_all(proxy.vitals.names().into_iter().map(|name| visit(&proxy, name))).await;
        proxy.vitals.forget_replaced(now_ms());
        // Replicas that a table has just been found to have are sought at once, and a new table may
        // have more.
        if proxy.vitals.counted() <= counted {
            let _ = timeout(INTERVAL, proxy.tables.opened.notified()).await;
        }
    }
}

/// Behind one address, replicas are found by connecting until an unknown one answers.
async fn search(proxy: &Proxy, missing: usize) {
    for _ in 0..missing {
        let known = proxy.vitals.names();
        let is_new = |name: &str| !known.contains(name) && known.len() < REPLICAS_MAX;
        let found = proxy.cluster.session(&is_new).await.map(|of| of.server().to_owned());
        *lock(&proxy.vitals.search_error) = found.as_ref().err().map(ToString::to_string);
        let Ok(name) = found else { return };
        lock(&proxy.vitals.tracks).insert(name.clone(), Track::new(name, now_ms()));
    }
}

async fn visit(proxy: &Proxy, name: String) {
    let tables: Vec<_> = proxy.tables.all().iter().map(|of| of.table.name().clone()).collect();
    let polled = async {
        let mut session = proxy.cluster.session(&|server| server == name).await?;
        poll(&mut *session, &tables).await
    };
    let polled = polled.await;
    if let Some(track) = lock(&proxy.vitals.tracks).get_mut(&name) {
        track.absorb(polled.map_err(|error| error.to_string()), now_ms());
    }
}
