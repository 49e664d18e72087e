//! Delivery to a table with a business key. The filter says "new" or "suspect", and only the table
//! says "duplicate".

mod agenda;
mod attempt;
mod compared;
mod judge;
mod keys;
mod refused;
mod settle;
mod shadow;
mod standby;
mod warm;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_filter::Filter;
use weir_upstream::{Pinned, TableInfo};

use self::agenda::{Agenda, Task};
use self::attempt::Round;
pub(crate) use self::attempt::indexed;
use self::compared::Compared;
pub(crate) use self::judge::Verdict;
use self::keys::Scheme;
pub use self::keys::fingerprints;
use self::warm::Warmer;
use crate::batch::{Batch, State};
use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::plan::{Group, plan};
use crate::views::ViewWatch;
use crate::{Cause, KeyPolicy, Trouble};

/// How long an instance that dies keeps its turn. Turns only avoid contention.
const TURN: Duration = Duration::from_secs(3);
const TURN_POLL: Duration = Duration::from_millis(20);
/// After this long an instance goes ahead out of turn.
const TURN_WAIT_MAX: Duration = Duration::from_secs(15);
/// A row that one replica alone shows for this long is not just waiting for replication.
const LONE_WITNESS_PATIENCE: Duration = Duration::from_secs(20);
/// After a slow failure of the lookups, new rows get this many times as long to themselves.
const REST_FACTOR: u32 = 2;
const REST_MAX: Duration = Duration::from_secs(20);

pub(crate) struct Keyed {
    pub policy: KeyPolicy,
    pub filter: Arc<Filter>,
    warmer: Warmer,
    /// Until when no lookup is tried, and why.
    rest: Option<(Instant, Trouble)>,
    lone_witness_since: Option<Instant>,
    /// Whether shadow mode has let rows pass the filter by.
    owes_cooling: bool,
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
        let limits = (self.policy.horizon, round.context.policy().max_delay);
        let mut agenda = Agenda::new(groups, &round.scheme, limits, (round.context.clock)());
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

    fn resting(&self) -> Option<Trouble> {
        self.rest.as_ref().filter(|(until, _)| Instant::now() < *until).map(|(_, why)| why.clone())
    }

    fn rest(&mut self, fault: &Fault, spent: Duration) {
        if let Fault::Trouble(trouble) = fault {
            self.rest =
                Some((Instant::now() + (spent * REST_FACTOR).min(REST_MAX), trouble.clone()));
        }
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
