//! One round under a key: take the lease, attempt each group, warm the filter.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_upstream::Pinned;

use super::agenda::{Agenda, Task};
use super::attempt::Round;
use super::compared::Compared;
use super::keys::Scheme;
use super::state::{Keyed, TURN};
use crate::batch::{Batch, State};
use crate::context::{Context, blocking};
use crate::fault::{Cause, Fault};
use crate::plan::{Group, plan};
use crate::views::ViewWatch;

const TURN_POLL: Duration = Duration::from_millis(20);
/// After this long an instance goes ahead out of turn.
const TURN_WAIT_MAX: Duration = Duration::from_secs(15);
/// A row that one replica alone shows for this long is not just waiting for replication.
const LONE_WITNESS_PATIENCE: Duration = Duration::from_secs(20);

impl Keyed {
    /// Settles as many of the batch's rows as it can. An error says why the others wait.
    pub async fn deliver(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        batch: &mut Batch,
        views: &mut ViewWatch,
    ) -> Result<(), Fault> {
        let scheme = Scheme::new(&self.policy, &pinned.table, pinned.shared_identity())?;
        self.await_turn().await?;
        let groups =
            blocking(|| plan(batch, &pinned.table, &self.policy.columns, (context.clock)()));
        let (bisection, blind, lone_witnesses) = Default::default();
        let mut round =
            Round { context, scheme, pinned, batch, views, bisection, blind, lone_witnesses };
        let attempted = self.attempt_all(&mut round, groups).await;
        if attempted.is_ok() && round.blind.is_none() {
            let vantage = round.pinned.vantage();
            self.warmer.tend(context, &self.filter, &round.scheme, &vantage).await;
        }
        self.filter.end_turn().await;
        attempted?;
        round.blind.map_or(Ok(()), Err)?;
        self.report_lone_witnesses(round.lone_witnesses)
    }

    async fn await_turn(&self) -> Result<(), Fault> {
        let deadline = Instant::now() + TURN_WAIT_MAX;
        loop {
            match self.filter.take_turn(TURN).await {
                Ok(false) if Instant::now() < deadline => sleep(TURN_POLL).await,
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
        let (horizon, max_delay) = (self.policy.horizon, round.context.policy().max_delay);
        let mut agenda =
            Agenda::new(groups, &round.scheme, horizon, max_delay, (round.context.clock)());
        while let Some(task) = agenda.next() {
            let parts = self.work_on(round, &task).await?;
            let unsettled = |row: &usize| round.batch.rows[*row].state != State::Settled;
            if parts.is_empty() && task.group.rows.iter().any(unsettled) {
                agenda.stall(&task.group, round.pinned.table.combines_rows());
            }
            agenda.put_next(parts);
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
        let mut compared = Compared::new(&self.policy, &round.pinned.table, round.batch, group)?;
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

    fn report_lone_witnesses(&mut self, replicas: Option<BTreeSet<String>>) -> Result<(), Fault> {
        let Some(replicas) = replicas else {
            self.lone_witness_since = None;
            return Ok(());
        };
        let replicas = Vec::from_iter(replicas).join(", ");
        let since = self.lone_witness_since.get_or_insert_with(Instant::now);
        let lasts = !replicas.is_empty() && since.elapsed() >= LONE_WITNESS_PATIENCE;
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
