//! Measures for how long some replicas have been the only active ones.
//!
//! Keeper says only who is active now. Between two surveys an absent replica can return, take an
//! INSERT and leave again, so an absence counts only while it is watched without a break.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::error::Error;
use crate::session::ReplicaStatus;
use crate::table::TableName;

const LOOK_INTERVAL: Duration = Duration::from_secs(2);
/// A replica that comes and goes shows as active for longer than this: with ClickHouse's defaults
/// it gives up on Keeper after 10 s, and Keeper on it after 30 s.
const BREAK_MAX: Duration = Duration::from_secs(8);

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Survivors {
    keeper_path: String,
    servers: Vec<String>,
}

impl Survivors {
    /// `None` unless each of the servers is active, and Keeper shows no other as active.
    pub fn new(mut servers: Vec<String>, statuses: &[ReplicaStatus]) -> Option<Self> {
        let keeper_path = statuses.first()?.keeper_path.clone();
        let agrees = |status: &ReplicaStatus| {
            !status.read_only && status.active == servers.len() && status.keeper_path == keeper_path
        };
        statuses.iter().all(agrees).then(|| {
            servers.sort();
            Self { keeper_path, servers }
        })
    }
}

struct Span {
    survivors: Survivors,
    /// When the first look was answered, and when the latest was asked.
    since: Instant,
    until: Instant,
}

#[derive(Default)]
pub(crate) struct Absence {
    span: Arc<Mutex<Option<Span>>>,
    watcher: Mutex<JoinSet<()>>,
}

impl Absence {
    /// Records the result of a poll that started at `asked` and has just ended, and keeps watching.
    pub(super) fn note(
        &self,
        seen: Option<Survivors>,
        asked: Instant,
        cluster: &Cluster,
        table: &TableName,
    ) {
        let mut watcher = self.watcher.lock();
        watcher.try_join_next();
        if extend(&self.span, seen, asked) && watcher.is_empty() {
            watcher.spawn(watch(self.span.clone(), cluster.clone(), table.clone()));
        }
    }

    /// For how long, up to the latest look, these have been the only active replicas.
    pub(super) fn length(&self, survivors: &Survivors) -> Duration {
        let span = self.span.lock();
        let span = span.as_ref().filter(|span| span.survivors == *survivors);
        span.map_or(Duration::ZERO, |span| span.until.saturating_duration_since(span.since))
    }
}

/// False if there is no absence to watch.
fn extend(span: &Mutex<Option<Span>>, seen: Option<Survivors>, asked: Instant) -> bool {
    let mut span = span.lock();
    span.take_if(|span| Some(&span.survivors) != seen.as_ref() || span.until.elapsed() > BREAK_MAX);
    let Some(survivors) = seen else { return false };
    let span = span.get_or_insert(Span { survivors, since: Instant::now(), until: asked });
    span.until = span.until.max(asked);
    true
}

/// Ends with the absence, or once it has lost sight of it.
async fn watch(span: Arc<Mutex<Option<Span>>>, cluster: Cluster, table: TableName) {
    loop {
        sleep(LOOK_INTERVAL).await;
        let in_sight = |span: &Span| {
            (span.until.elapsed() <= BREAK_MAX).then(|| span.survivors.servers.clone())
        };
        let Some(servers) = span.lock().as_ref().and_then(in_sight) else { return };
        let asked = Instant::now();
        if let Ok(statuses) = ask(&cluster, &table, &servers).await {
            let absent = statuses.iter().any(|status| status.total > servers.len());
            extend(&span, Survivors::new(servers, &statuses).filter(|_| absent), asked);
        }
    }
}

async fn ask(
    cluster: &Cluster,
    table: &TableName,
    servers: &[String],
) -> Result<Vec<ReplicaStatus>, Error> {
    let mut statuses = Vec::new();
    for server in servers {
        statuses.push(cluster.session(&|name| name == server).await?.replica_status(table).await?);
    }
    Ok(statuses)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survivors(servers: &[&str], active: usize) -> Option<Survivors> {
        let statuses = vec![ReplicaStatus { active, ..ReplicaStatus::default() }; servers.len()];
        Survivors::new(servers.iter().map(ToString::to_string).collect(), &statuses)
    }

    /// Whether a span that began before a pause is carried on by the look after it.
    fn outlasts(pause: Duration, seen: Option<Survivors>) -> bool {
        let (survivors, then) = (survivors(&["a", "b"], 2).unwrap(), Instant::now() - pause);
        let span = Mutex::new(Some(Span { survivors, since: then, until: then }));
        extend(&span, seen, Instant::now());
        span.lock().as_ref().is_some_and(|span| span.since == then)
    }

    #[test]
    fn an_absence_starts_over_after_a_break_a_return_or_a_swap() {
        assert!(outlasts(LOOK_INTERVAL, survivors(&["b", "a"], 2)));
        assert!(!outlasts(BREAK_MAX + LOOK_INTERVAL, survivors(&["a", "b"], 2)));
        assert!(!outlasts(LOOK_INTERVAL, survivors(&["a", "b"], 3)));
        assert!(!outlasts(LOOK_INTERVAL, survivors(&["a", "c"], 2)));
    }
}
