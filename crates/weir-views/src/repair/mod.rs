//! Removes duplicate keys that a table already holds, and recomputes its reports.
//!
//! Every step looks at what is there and does what is left, so a repair that was cut short is
//! finished by running it again. What a step changes goes into a [`Snapshot`] first.

mod duplicates;
mod plan;
mod preflight;
mod reports;
mod rewrite;
mod snapshot;
mod undo;

use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_upstream::{Error, Replicas, TableInfo, TableName};

use self::duplicates::Duplicates;
pub use self::plan::{PartitionPlan, Plan, ReportPlan, Sum};
pub use self::snapshot::Snapshot;
use crate::audit::Progress;
use crate::copies::await_copies;
use crate::lineage::Lineage;
use crate::lock::Lock;
use crate::server::Server;
use crate::slices::Scope;
use crate::versions::Key;

/// How long a step is tried again while others write where it wants to.
const BUSY_TIME_MAX: Duration = Duration::from_secs(60);
const BUSY_PAUSE_MS_MAX: u64 = 400;

pub struct Repair<'a> {
    pub lineage: &'a Lineage,
    /// Every replica. The work is done on the first.
    pub servers: &'a [Server],
    pub replicas: &'a Replicas,
    /// `None` for a table without a key, of which only the reports are repaired.
    pub key: Option<Key>,
    /// The partitions to look for duplicates in, by id. Empty for all.
    pub partitions: Vec<String>,
    pub days: Option<u32>,
    /// The partitions whose views weir has raised to an operator, by id.
    pub marked: Vec<String>,
    /// Also recompute groups that may hold history, and views that join.
    pub force: bool,
    /// The most keys that one query groups.
    pub keys_per_query: u64,
    pub progress: Progress<'a>,
}

#[derive(Debug, thiserror::Error)]
pub enum RepairError {
    #[error(transparent)]
    Server(#[from] Error),
    #[error("nothing was changed, because {0}")]
    Refused(String),
    #[error("the result does not verify: {0}")]
    Unverified(String),
}

impl Repair<'_> {
    fn server(&self) -> &Server {
        &self.servers[0]
    }

    fn root(&self) -> (&TableName, &TableInfo) {
        (&self.lineage.root, self.lineage.root_table())
    }

    fn duplicates(&self) -> Option<Duplicates<'_>> {
        Duplicates::new(self.lineage, self.key.as_ref()?, self.keys_per_query)
    }

    /// `removed_from` are the partitions that lose rows.
    fn scope(&self, removed_from: impl Iterator<Item = String>) -> Scope {
        let named = self.partitions.iter().chain(&self.marked).cloned();
        Scope { days: self.days, partitions: named.chain(removed_from).collect() }
    }

    /// Carries out a plan. `snapshot` is the one that it resumes, or a new one.
    pub async fn apply(&self, plan: &Plan, snapshot: &mut Snapshot) -> Result<(), RepairError> {
        if let Some(obstacle) = plan.obstacles.first() {
            return Err(RepairError::Refused(obstacle.clone()));
        }
        snapshot.open(self.server(), self.lineage).await?;
        if let Some(duplicates) = self.duplicates() {
            let partitions =
                Vec::from_iter(plan.partitions.iter().map(|partition| partition.id.clone()));
            duplicates.check_replicas(self.servers, &partitions).await?;
            snapshot.keep_rows(self.server(), self.lineage, &partitions).await?;
            if rewrite::is_needed(self.root().1) {
                self.locked(async |lock| self.rewrite(&duplicates, plan, lock).await).await?;
            } else {
                for (done, range) in plan.ranges.iter().enumerate() {
                    (self.progress)(done, plan.ranges.len(), "removing duplicates");
                    duplicates.remove(self.server(), range).await?;
                }
            }
            for rows in snapshot.rows() {
                duplicates.verify(self.servers, rows).await?;
            }
        }
        self.repair_reports(plan, snapshot).await?;
        Ok(snapshot.close(self.server()).await?)
    }

    /// Runs `work` while weir's INSERTs keep away from the reports.
    async fn locked<T>(
        &self,
        mut work: impl AsyncFnMut(&Lock) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + BUSY_TIME_MAX;
        loop {
            let attempt = async {
                let pinned = self.replicas.pinned().await?;
                let lock = Lock::take(self.replicas, &pinned, &self.lineage.sources()).await?;
                let done = match await_copies(
                    self.replicas,
                    &pinned,
                    &self.server().name,
                    &self.lineage.replicated(),
                )
                .await
                {
                    Ok(()) => work(&lock).await,
                    Err(error) => Err(error),
                };
                lock.release().await;
                done
            };
            match attempt.await {
                Err(Error::NotNow(_)) if Instant::now() < deadline => {}
                done => return done,
            }
            sleep(Duration::from_millis(fastrand::u64(..BUSY_PAUSE_MS_MAX))).await;
        }
    }
}
