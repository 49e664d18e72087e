//! Finds the replicas, and polls each.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use weir_upstream::{Cluster, TableName};

use super::poll::poll;
use super::state::{Health, INTERVAL};
use super::tracker::ReplicaTracker;
use crate::clock::now_ms;
use crate::routing::KnownShard;
use crate::table_handle::TableHandle;
use crate::tables::Tables;

/// A search that finds nothing new costs two dozen connections.
const SEARCH_INTERVAL: Duration = Duration::from_secs(60);

const REPLICAS_MAX: usize = 64;

pub async fn watch_replicas(health: Arc<Health>, cluster: Cluster, tables: Arc<Tables>) {
    watch(&health, &cluster, || tables.all(), &tables.opened).await;
}

/// Ends when the shard leaves its cluster.
pub(crate) async fn watch_shard(shard: Arc<KnownShard>, tables: Arc<Tables>) {
    let is_own =
        |handle: &Arc<TableHandle>| handle.shard.as_ref().is_some_and(|it| it.id == shard.id);
    let (journals, never) =
        (|| tables.on_shards().into_iter().filter(is_own).collect(), Notify::new());
    let leaving = async {
        while !shard.has_left() {
            sleep(INTERVAL).await;
        }
    };
    tokio::select! {
        () = watch(&shard.health, &shard.cluster, journals, &never) => {}
        () = leaving => {}
    }
}

async fn watch(
    health: &Health,
    cluster: &Cluster,
    journals: impl Fn() -> Vec<Arc<TableHandle>>,
    opened: &Notify,
) {
    let (mut searched, mut sought) = (Instant::now(), 0);
    loop {
        let (up, counted) = (health.names_up().len(), health.counted());
        let expected = counted.max(cluster.addresses(None).count());
        let is_due = expected > sought || searched.elapsed() >= SEARCH_INTERVAL;
        if (up < expected && is_due) || health.names().is_empty() {
            search(health, cluster, expected - up).await;
            (searched, sought) = (Instant::now(), expected);
        }
        let tables = Vec::from_iter(journals().iter().map(|handle| handle.table.name().clone()));
        join_all(health.names().into_iter().map(|name| visit(health, cluster, &tables, name)))
            .await;
        health.forget_replaced(now_ms());
        // Replicas that a table has just been found to have are sought at once, and a new table may
        // have more.
        if health.counted() <= counted {
            let _ = timeout(INTERVAL, opened.notified()).await;
        }
    }
}

/// Behind one address, replicas are found by connecting until an unknown one answers.
pub async fn search(health: &Health, cluster: &Cluster, missing: usize) {
    for _ in 0..missing {
        let known = health.names();
        let is_new = |name: &str| !known.contains(name) && known.len() < REPLICAS_MAX;
        let found = cluster.session(&is_new).await.map(|session| session.server().to_owned());
        *health.search_error.lock() = found.as_ref().err().map(ToString::to_string);
        let Ok(name) = found else { return };
        health.has_connected.store(true, Ordering::Relaxed);
        health.trackers.lock().insert(name.clone(), ReplicaTracker::new(name, now_ms()));
    }
}

async fn visit(health: &Health, cluster: &Cluster, tables: &[TableName], name: String) {
    let polled = async {
        let mut session = cluster.session(&|server| server == name).await?;
        poll(&mut *session, tables).await
    };
    let polled = polled.await;
    if let Some(tracker) = health.trackers.lock().get_mut(&name) {
        tracker.absorb(polled.map_err(|error| error.to_string()), now_ms());
    }
}
