//! What delivery under a key keeps from one round to the next.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weir_filter::Filter;
use weir_journal::Seq;
use weir_upstream::TableInfo;

use super::keys::Scheme;
use super::warm::Warmer;
use crate::batch::Batch;
use crate::fault::{DeliveryError, Fault};
use crate::policy::KeyPolicy;

/// How long the lease of a dead instance lasts. The lease only avoids contention.
pub(super) const LEASE_TTL: Duration = Duration::from_secs(3);
/// After a slow failure of the lookups, new rows get this many times as long to themselves.
const REST_FACTOR: u32 = 2;
const REST_MAX: Duration = Duration::from_secs(20);

pub(crate) struct Keyed {
    pub policy: KeyPolicy,
    pub filter: Arc<Filter>,
    pub(super) warmer: Warmer,
    /// Until when no lookup is tried, and why.
    rest: Option<(Instant, DeliveryError)>,
    pub(super) lone_replica_since: Option<Instant>,
    /// Whether shadow mode has forwarded rows whose keys the filter has not seen.
    pub(super) needs_invalidation: bool,
    /// Under `on_conflict`, the filter has been asked about the records before this.
    pub(super) claimed_before: Seq,
    /// What a stored row took in the last lookup for a step.
    pub(super) row_bytes: Option<usize>,
}

impl Keyed {
    pub fn new(policy: KeyPolicy, filter: Arc<Filter>) -> Self {
        let warmer = Warmer::new(&policy);
        Self {
            warmer,
            policy,
            filter,
            rest: None,
            lone_replica_since: None,
            needs_invalidation: false,
            claimed_before: 0,
            row_bytes: None,
        }
    }

    /// Whether the table and all rows have the columns that the key needs.
    pub fn applies(&self, table: &TableInfo, batch: &Batch) -> bool {
        let mut needed = self.policy.columns.iter().chain(&self.policy.version);
        Scheme::new(&self.policy, table, "").is_ok()
            && needed.all(|name| batch.shapes.iter().all(|shape| shape.position(name).is_some()))
    }

    pub(super) fn resting(&self) -> Option<DeliveryError> {
        self.rest.as_ref().filter(|(until, _)| Instant::now() < *until).map(|(_, why)| why.clone())
    }

    pub(super) fn rest(&mut self, fault: &Fault, spent: Duration) {
        if let Fault::DeliveryError(delivery_error) = fault {
            self.rest = Some((
                Instant::now() + (spent * REST_FACTOR).min(REST_MAX),
                delivery_error.clone(),
            ));
        }
    }
}
