//! Finds out what a table looks like now, for the INSERTs that were decoded with a cached schema.
//!
//! Only a query that started after an INSERT arrived shows that its schema is current. One query
//! runs at a time for each table and replica, and all INSERTs that wait share its answer.

mod group;
mod probe;
mod query;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::time::Instant;
use weir_upstream::{Cluster, TableName};

use self::probe::Probe;
use self::query::Answer;
use crate::health::Health;

/// A watch lasts as long as an authorization for its table.
pub struct Watches {
    by_table: Mutex<HashMap<TableName, Weak<Watch>>>,
    cluster: Cluster,
    health: Arc<Health>,
}

impl Watches {
    pub fn new(cluster: Cluster, health: Arc<Health>) -> Self {
        Self { by_table: Mutex::default(), cluster, health }
    }

    pub fn for_table(&self, table: &TableName) -> Arc<Watch> {
        let mut watches = self.by_table.lock();
        watches.get(table).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (probes, is_replicated) = Default::default();
            let (cluster, health) = (self.cluster.clone(), self.health.clone());
            let watch =
                Arc::new(Watch { table: table.clone(), cluster, health, probes, is_replicated });
            watches.retain(|_, watch| watch.strong_count() > 0);
            watches.insert(table.clone(), Arc::downgrade(&watch));
            watch
        })
    }
}

pub struct Watch {
    table: TableName,
    cluster: Cluster,
    health: Arc<Health>,
    probes: Mutex<Vec<Arc<Probe>>>,
    is_replicated: AtomicBool,
}

/// The table, as the replica that has come furthest with its ALTERs shows it.
pub struct Observation {
    pub answer: Arc<Answer>,
    /// False if no replica has answered in time, so that this is only the last that is known.
    pub is_fresh: bool,
    /// Whether another replica shows other columns.
    pub is_disputed: bool,
}

impl Watch {
    /// Returns whether it is news that the table is replicated.
    pub fn note_replicated(&self, is_replicated: bool) -> bool {
        !self.is_replicated.swap(is_replicated, Ordering::Relaxed) && is_replicated
    }

    /// Has the replicas asked for an INSERT that arrived then, and does not wait.
    pub fn start(&self, since: Instant) {
        for probe in self.probes() {
            probe.join();
            probe.ask(&self.cluster, since);
        }
    }

    /// Waits for the replicas that answer. `None` if none ever has.
    pub async fn look(&self, since: Instant) -> Option<Observation> {
        let (probes, mut answers) = (self.probes(), Vec::new());
        probes.iter().for_each(|probe| probe.ask(&self.cluster, since));
        for probe in probes {
            answers.extend(probe.answer(since).await);
        }
        let is_fresh = answers.iter().any(|answer| answer.asked >= since);
        answers.retain(|answer| !is_fresh || answer.asked >= since);
        let is_disputed = answers.iter().any(|answer| answer.columns != answers[0].columns);
        let overtakes = |other: &Answer, best: &Answer| is_disputed && other.is_ahead_of(best);
        let newest = answers.into_iter().reduce(|a, b| if overtakes(&b, &a) { b } else { a });
        newest.map(|answer| Observation { answer, is_fresh, is_disputed })
    }

    /// One for each replica that is up, or a single one for whichever server answers.
    fn probes(&self) -> Vec<Arc<Probe>> {
        let mut servers = match self.is_replicated.load(Ordering::Relaxed) {
            true => Vec::from_iter(self.health.names_up().into_iter().map(Some)),
            false => Vec::new(),
        };
        if servers.len() < 2 {
            servers = vec![None];
        }
        let mut probes = self.probes.lock();
        if !probes.iter().map(|probe| &probe.server).eq(&servers) {
            let probe = |server| match probes.iter().find(|probe| probe.server == server) {
                Some(probe) => probe.clone(),
                None => Arc::new(Probe::new(self.table.clone(), server)),
            };
            *probes = servers.into_iter().map(probe).collect();
        }
        probes.clone()
    }
}
