//! [`Reports`] on a real server.

mod heal;
mod retract;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;
use weir_columns::Block;
use weir_formats::sql::printed::References;
use weir_upstream::{Cluster, Error, TableName};
use weir_wire::Code;

use self::target::Mender;
use crate::grants::needed_grants;
use crate::groups::Target;
use crate::layers::Layers;
use crate::lineage::{Keys, Lineage};
use crate::lock::Lock;
use crate::pass::{DoubtKind, Outcome, Pass, Problem, ProblemKind, Reports, Work};
use crate::server::Server;
use crate::sql::{brief, column_members, columns_of, field_names, is_in_by_index, names, text_at};
use crate::swap::is_contended;
use crate::upkeep::{Report, Upkeep};

const QUERY_TIME_MAX: Duration = Duration::from_secs(600);
const IDENTITIES: &str = "_weir_identities";

/// For each report, when somebody was last seen to write to it and not to its sources.
type DirectWrites = Arc<Mutex<BTreeMap<TableName, Instant>>>;

pub struct ServerReports {
    cluster: Cluster,
    keys: Keys,
    /// weir's account, for the `GRANT`s in messages.
    user: String,
    direct_writes: DirectWrites,
}

impl ServerReports {
    pub fn new(cluster: Cluster, keys: Keys, user: String) -> Self {
        Self { cluster, keys, user, direct_writes: DirectWrites::default() }
    }
}

#[async_trait]
impl Reports for ServerReports {
    async fn begin(&self, server: &str, table: &TableName) -> Result<Box<dyn Pass>, Error> {
        let (cluster, name) = (self.cluster.clone(), server.to_owned());
        let server = Server { cluster, name, limit: QUERY_TIME_MAX };
        let lineage = Lineage::read(&server, table, self.keys.clone()).await?;
        let (user, direct_writes) = (self.user.clone(), self.direct_writes.clone());
        Ok(Box::new(ServerPass { server, lineage, user, direct_writes }))
    }
}

struct ServerPass {
    server: Server,
    lineage: Lineage,
    user: String,
    direct_writes: DirectWrites,
}

#[async_trait]
impl Pass for ServerPass {
    fn sources(&self) -> Vec<TableName> {
        self.lineage.sources()
    }

    fn targets(&self) -> Vec<TableName> {
        self.lineage.targets.clone()
    }

    fn replicated(&self) -> Vec<TableName> {
        self.lineage.replicated()
    }

    async fn partitions(&self) -> Result<Vec<String>, Error> {
        self.server.catch_up(&self.lineage.root, self.lineage.root_table()).await?;
        let partitions = self.server.partitions(&self.lineage.root).await?;
        Ok(partitions.into_iter().map(|[_, name]| name).collect())
    }

    async fn current_rows(&self, identities: &Block) -> Result<(Block, Vec<String>), Error> {
        let (root, table) = (&self.lineage.root, self.lineage.root_table());
        let Some(versioning) = self.lineage.versioning(root) else { return Ok(Default::default()) };
        self.server.catch_up(root, table).await?;
        let (read, splitting) =
            (self.lineage.read_columns(root), References::of(&table.partition_key));
        let all = table.columns.iter().map(|column| column.name.clone());
        let all =
            Vec::from_iter(all.filter(|name| read.contains(name) || splitting.may_read(name)));
        let partition = match table.partition_key.as_str() {
            "" | "tuple()" => "materialize('*')".to_owned(),
            key => format!("_CAST(toString(({key})), 'String')"),
        };
        let wanted = is_in_by_index(&column_members(table, field_names(identities)), IDENTITIES);
        let current = versioning.select(root, &all);
        let sql = format!("SELECT {}, {partition} FROM ({current}) WHERE {wanted}", names(&read));
        let found =
            self.server.select(&sql, &vec![(IDENTITIES.into(), identities.clone())]).await?;
        let partitions =
            BTreeSet::from_iter((0..found.rows()).map(|row| text_at(&found, read.len(), row)));
        Ok((columns_of(&found, 0..read.len()), partitions.into_iter().collect()))
    }

    async fn run(&self, lock: &Lock, work: &Work<'_>) -> Result<Outcome, Error> {
        let doubts = match work {
            Work::Retract { doubts, .. } | Work::Heal { doubts, .. } => *doubts,
            Work::Check { .. } => &[],
        };
        let (layers, mut outcome) = (Layers::new(&self.lineage, doubts), Outcome::default());
        let has_sent =
            !layers.of_kind(&[DoubtKind::Sent, DoubtKind::Refused, DoubtKind::Resent]).is_empty();
        for report in self.lineage.reports() {
            let follows = self.lineage.follows_corrections(&report.name);
            let is_concerned = match work {
                Work::Retract { .. } => follows,
                Work::Heal { .. } => follows || has_sent,
                Work::Check { .. } => true,
            };
            let problem =
                |kind, reason| Problem { kind, target: report.name.clone(), reason, groups: 1 };
            match &report.upkeep {
                _ if !is_concerned => {}
                Upkeep::Inexact { reason, .. } | Upkeep::Unchecked(reason) => {
                    let reason = format!("{} cannot be recomputed: {reason}", report.name);
                    outcome.problems.push(problem(ProblemKind::Inexact, reason));
                }
                upkeep => {
                    let target = Target::new(&self.lineage, &report.name);
                    let mut mender = Mender::new(self, &target, lock, &layers, &mut outcome);
                    if let Err(error) = mender.mend(work, *upkeep == Upkeep::Exact).await {
                        let groups = mender.groups.max(1);
                        let (kind, reason) = self.blame(error, &report)?;
                        outcome.problems.push(Problem { groups, ..problem(kind, reason) });
                    }
                }
            }
        }
        Ok(outcome)
    }
}

impl ServerPass {
    fn blame(&self, error: Error, report: &Report) -> Result<(ProblemKind, String), Error> {
        let name = &report.name;
        Ok(match &error {
            Error::Refused(refusal) if refusal.code == Code::ACCESS_DENIED => {
                let grants = needed_grants(&self.lineage, report);
                let grants = Vec::from_iter(grants.iter().map(|grant| grant.statement(&self.user)));
                (
                    ProblemKind::Blocked,
                    format!("a grant for {name} is missing: {};", grants.join("; ")),
                )
            }
            Error::Refused(refusal) if refusal.code.is_server_fault() => {
                // A group that is too large for the limits stays so.
                let may_last =
                    [Code::MEMORY_LIMIT_EXCEEDED, Code::TIMEOUT_EXCEEDED].contains(&refusal.code);
                (
                    if may_last { ProblemKind::Contended } else { ProblemKind::Busy },
                    format!("{name} cannot be recomputed now: {}", brief(&error)),
                )
            }
            Error::Refused(_) | Error::Protocol(_) => {
                (ProblemKind::Blocked, format!("{name} cannot be recomputed: {}", brief(&error)))
            }
            Error::NotNow(reason) if is_contended(&error) => {
                (ProblemKind::Contended, reason.clone())
            }
            Error::NotNow(reason) => (ProblemKind::Busy, reason.clone()),
            _ => return Err(error),
        })
    }
}
