//! Tells the fleet of this instance, and carries out the pauses that it hears of.

use std::sync::Arc;

use tokio::task::block_in_place;
use tokio::time::Instant;
use weir_catalog::Membership;
use weir_fleet::{Report, key_description};

use crate::routes::Admin;

impl Admin {
    /// Runs until it is dropped.
    pub async fn keep_heartbeat(self: Arc<Self>, membership: Arc<Membership>) {
        let fleet = &membership.fleet;
        loop {
            let began = Instant::now();
            let heard = fleet.beat(self.fleet_report(), &membership.pauses()).await;
            let pausing = self.control.pausing.lock().await;
            match self.follow_pauses(&membership, &heard.pauses).await {
                Ok(()) => fleet.publish(heard),
                // Delivery soon stops for lack of a heartbeat, which does for a pause.
                Err((_, why)) => {
                    tracing::error!("a pause or a resume cannot be carried out: {why}")
                }
            }
            drop(pausing);
            fleet.await_heartbeat(began).await;
        }
    }

    /// Call once no more INSERTs are taken.
    pub fn last_report(&self) -> Report {
        let handles = self.control.tables.every_journal();
        handles.iter().for_each(|handle| handle.receiving.forget_writes());
        self.fleet_report()
    }

    fn fleet_report(&self) -> Report {
        let handles = self.control.tables.every_journal();
        for handle in &handles {
            handle.receiving.update(Instant::now(), || handle.has_rows());
        }
        let keys = handles
            .iter()
            .map(|handle| (handle.table.name().into(), key_description(&handle.table.policy())));
        block_in_place(|| Report { instance: self.reporter.instance(), keys: keys.collect() })
    }
}
