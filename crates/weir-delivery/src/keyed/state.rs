//! What delivery under a key keeps from one round to the next.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weir_filter::Filter;
use weir_upstream::TableInfo;

use super::keys::Scheme;
use super::warm::Warmer;
use crate::batch::Batch;
use crate::fault::{Fault, Trouble};
use crate::policy::KeyPolicy;

/// How long an instance that dies keeps its turn. Turns only avoid contention.
pub(super) const TURN: Duration = Duration::from_secs(3);
/// After a slow failure of the lookups, new rows get this many times as long to themselves.
const REST_FACTOR: u32 = 2;
const REST_MAX: Duration = Duration::from_secs(20);

pub(crate) struct Keyed {
    pub policy: KeyPolicy,
    pub filter: Arc<Filter>,
    pub(super) warmer: Warmer,
    /// Until when no lookup is tried, and why.
    rest: Option<(Instant, Trouble)>,
    pub(super) lone_witness_since: Option<Instant>,
    /// Whether shadow mode has let rows pass the filter by.
    pub(super) owes_cooling: bool,
}

impl Keyed {
    pub fn new(policy: KeyPolicy, filter: Arc<Filter>) -> Self {
        let warmer = Warmer::new(&policy);
        Self { warmer, policy, filter, rest: None, lone_witness_since: None, owes_cooling: false }
    }

    /// Whether the table and all rows have the columns that the key needs.
    pub fn applies(&self, table: &TableInfo, batch: &Batch) -> bool {
        let mut needed = self.policy.columns.iter().chain(&self.policy.version);
        Scheme::new(&self.policy, table, "").is_ok()
            && needed.all(|name| batch.shapes.iter().all(|shape| shape.position(name).is_some()))
    }

    pub(super) fn resting(&self) -> Option<Trouble> {
        self.rest.as_ref().filter(|(until, _)| Instant::now() < *until).map(|(_, why)| why.clone())
    }

    pub(super) fn rest(&mut self, fault: &Fault, spent: Duration) {
        if let Fault::Trouble(trouble) = fault {
            self.rest =
                Some((Instant::now() + (spent * REST_FACTOR).min(REST_MAX), trouble.clone()));
        }
    }
}
