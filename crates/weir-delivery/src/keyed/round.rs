//! One round under a key: take the lease, attempt each group, warm the filter.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_upstream::Pinned;
use weir_views::Versioning;

use super::attempt::{Role, Round};
use super::attempt_queue::{AttemptQueue, Task};
use super::compared::Compared;
use super::keys::Scheme;
use super::state::{Keyed, LEASE_TTL};
use crate::batch::{Batch, State};
use crate::context::{Context, blocking};
use crate::fault::{Cause, Fault};
use crate::plan::{Group, plan};
use crate::views::ViewWatch;

const LEASE_POLL: Duration = Duration::from_millis(20);
/// After this long an instance goes ahead without the lease.
const LEASE_WAIT_MAX: Duration = Duration::from_secs(15);
/// A row that one replica alone shows for this long is not just waiting for replication.
const LONE_REPLICA_PATIENCE: Duration = Duration::from_secs(20);

impl Keyed {
    /// Settles as many of the batch's rows as it can. An error says why the others wait.
    pub async fn deliver(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        batch: &mut Batch,
        views: &mut ViewWatch,
    ) -> Result<(), Fault> {
        let scheme = Scheme::for_filter(context, &self.policy, pinned)?;
        if self.policy.upsert.is_some() {
            return self.deliver_new_keys(context, pinned, batch, views, scheme).await;
        }
        let groups =
            blocking(|| plan(batch, &pinned.table, &self.policy.columns, (context.clock)()));
        let is_followed = views.readers().aggregate && !context.discard && pinned.store.is_none();
        let versioning =
            Versioning::of(&pinned.table, &self.policy.for_views()).filter(|_| is_followed);
        let round = Round::new(context, scheme, Role::Dedup, pinned, batch, views);
        self.run(Round { versioning, ..round }, groups).await
    }

    pub(super) async fn run(
        &mut self,
        mut round: Round<'_>,
        groups: Vec<Group>,
    ) -> Result<(), Fault> {
        let context = round.context;
        self.await_lease().await?;
        let attempted = self.attempt_all(&mut round, groups).await;
        if attempted.is_ok() && round.lookup_fault.is_none() {
            let pin_state = round.pinned.pin_state();
            self.warmer
                .warm_if_due(context, &self.filter, (&self.policy, &round.scheme), &pin_state)
                .await;
        }
        self.filter.end_lease().await;
        attempted?;
        round.lookup_fault.map_or(Ok(()), Err)?;
        self.report_lone_replicas(round.lone_replicas)
    }

    pub(super) async fn await_lease(&self) -> Result<(), Fault> {
        let deadline = Instant::now() + LEASE_WAIT_MAX;
        loop {
            match self.filter.take_lease(LEASE_TTL).await {
                Ok(false) if Instant::now() < deadline => sleep(LEASE_POLL).await,
                Err(error) if !self.policy.verify_all => return Err(error.into()),
                _ => return Ok(()),
            }
        }
    }

    async fn attempt_all(
        &mut self,
        round: &mut Round<'_>,
        groups: Vec<Group>,
    ) -> Result<(), Fault> {
        let (horizon, mut max_delay) = (self.policy.horizon, round.context.policy().max_delay);
        if round.role == Role::Resolved {
            // Their keys have no row meanwhile, so no outlier is put off.
            max_delay = Duration::MAX;
        }
        let mut queue =
            AttemptQueue::new(groups, &round.scheme, horizon, max_delay, (round.context.clock)());
        while let Some(task) = queue.next() {
            let parts = self.work_on(round, &task).await?;
            let unsettled = |row: &usize| round.batch.rows[*row].state != State::Settled;
            if parts.is_empty() && task.group.rows.iter().any(unsettled) {
                queue.stall(&task.group, round.pinned.stored().combines_rows());
            }
            queue.put_next(parts);
        }
        Ok(())
    }

    /// Returns what is to be attempted next in the task's place.
    async fn work_on(&mut self, round: &mut Round<'_>, task: &Task) -> Result<Vec<Task>, Fault> {
        let Task { group, views_refuse } = task;
        if views_refuse.is_none()
            && let Some(parts) = round.try_views(group).await?
        {
            return Ok(parts);
        }
        let views_refuse = *views_refuse == Some(true);
        let versioning = round.versioning.as_ref();
        let mut compared = match round.role {
            Role::Dedup => {
                Compared::for_table(&self.policy, round.pinned, round.batch, group, versioning)?
            }
            Role::NewKeys | Role::Resolved => Compared::of_key(&round.scheme, round.batch, group),
        };
        let parts = match compared.derive(round.context.name(), round.pinned, group).await {
            Ok(()) => {
                let outcome = self.attempt(round, group, &compared, views_refuse).await?;
                round.settle(group, outcome, &self.policy.columns).await?
            }
            Err(error) => {
                round.reject_underivable(group, &compared, error, &self.policy.columns).await?
            }
        };
        Ok(parts
            .into_iter()
            .map(|group| Task { group, views_refuse: Some(views_refuse) })
            .collect())
    }

    fn report_lone_replicas(&mut self, replicas: Option<BTreeSet<String>>) -> Result<(), Fault> {
        let Some(replicas) = replicas else {
            self.lone_replica_since = None;
            return Ok(());
        };
        let replicas = Vec::from_iter(replicas).join(", ");
        let since = self.lone_replica_since.get_or_insert_with(Instant::now);
        let lasts = !replicas.is_empty() && since.elapsed() >= LONE_REPLICA_PATIENCE;
        let fault = Fault::passing(if replicas.is_empty() {
            "rows wait for a replica to catch up".into()
        } else if !lasts {
            format!("rows on {replicas} have yet to reach a second replica")
        } else {
            format!(
                "rows show on no other replica, and may never have been committed: {replicas} will check its part within 5 minutes"
            )
        });
        Err(fault.of(if lasts { Cause::StrayPart } else { Cause::Replicas }))
    }
}
