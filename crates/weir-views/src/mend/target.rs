//! One piece of work on one report.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use weir_upstream::{Error, TableName, quote_text};

use super::ServerPass;
use crate::compare::{Differences, Select, Sides};
use crate::groups::{GROUPS_MAX, Groups, Target};
use crate::layers::{Layers, TargetLayers};
use crate::lock::Lock;
use crate::pass::{DoubtKind, Outcome, Problem, ProblemKind, Work};
use crate::server::Server;
use crate::sql::{External, brief, texts};
use crate::swap::{Marks, Spare, overtaken};

/// Rows that are written straight into a report exist nowhere else. For this long after one was
/// seen, a partition must have been still for [`STILL_TIME`] before it is swapped.
const DIRECT_WRITER_MEMORY: Duration = Duration::from_secs(600);
const STILL_TIME: Duration = Duration::from_secs(2);

pub(super) struct Mender<'a> {
    pass: &'a ServerPass,
    pub server: &'a Server,
    pub target: &'a Target<'a>,
    pub lock: &'a Lock,
    pub layers: TargetLayers<'a>,
    outcome: &'a mut Outcome,
    /// How many groups are in doubt, once that is known.
    pub groups: u64,
    /// The target and the root before anything was read, and when that was.
    marks: (Marks, Marks, Instant),
}

impl<'a> Mender<'a> {
    pub fn new(
        pass: &'a ServerPass,
        target: &'a Target<'a>,
        lock: &'a Lock,
        layers: &'a Layers<'a>,
        outcome: &'a mut Outcome,
    ) -> Self {
        let layers =
            TargetLayers { layers, target: target.name, refused: Vec::new(), retracts: false };
        let marks = (Marks::default(), Marks::default(), Instant::now());
        Self { pass, server: &pass.server, target, lock, layers, outcome, groups: 0, marks }
    }

    pub fn root(&self) -> &'a TableName {
        &self.target.lineage.root
    }

    pub fn tables(&self) -> &'a External {
        &self.layers.layers.tables
    }

    pub async fn mend(&mut self, work: &Work<'_>, aggregates: bool) -> Result<(), Error> {
        self.target.catch_up(self.server).await?;
        let own = Marks::read(self.server, self.target.name).await?;
        self.marks = (own, Marks::read(self.server, self.root()).await?, Instant::now());
        self.layers.retracts = matches!(work, Work::Retract { .. });
        self.find_refused().await?;
        let (rows, fills) = match work {
            Work::Retract { identities, .. } => return self.retract(identities).await,
            Work::Heal { doubts, .. } => {
                (self.layers.arriving(&Vec::from_iter(0..doubts.len())), true)
            }
            Work::Check { partition, fills } => (self.fed_by(partition).await?, *fills),
        };
        let Some(rows) = rows else { return Ok(()) };
        if !aggregates {
            return self.add_missing_rows(&rows, fills).await;
        }
        let groups = self.groups_of(&rows).await?;
        match work {
            _ if groups.is_empty() => Ok(()),
            Work::Heal { fills, .. } => self.heal(&groups, *fills).await,
            _ => self.check(&groups, fills).await,
        }
    }

    pub fn note(&mut self, kind: ProblemKind, reason: String, groups: usize) {
        let (target, groups) = (self.target.name.clone(), groups as u64);
        self.outcome.problems.push(Problem { kind, target, reason, groups });
    }

    pub async fn note_unexplained(&mut self, found: &Differences) -> Result<(), Error> {
        if !found.groups.is_empty() {
            self.check_root_is_still().await?;
        }
        if let Some(example) = found.details.iter().find(|group| !group.is_explained) {
            let (name, root, group) = (self.target.name, self.root(), &example.group);
            let reason = format!(
                "{root} does not reproduce the group {group} of {name}, which was left as it is"
            );
            self.note(ProblemKind::Unexplained, reason, found.groups.len());
        }
        Ok(())
    }

    /// Fails after an INSERT from outside, which may have reached one of the two tables only.
    pub async fn check_root_is_still(&self) -> Result<(), Error> {
        match self.written_in_root().await?.is_empty() {
            true => Ok(()),
            false => Err(overtaken(self.root())),
        }
    }

    /// Rows that a view still throws for are left out of every recomputation.
    pub async fn find_refused(&mut self) -> Result<(), Error> {
        let layers = self.layers.layers;
        for at in layers.of_kind(&[DoubtKind::Refused]) {
            let (Some(rows), Some(output)) = (layers.rows(&[at]), self.layers.arriving(&[at]))
            else {
                continue;
            };
            let checks = self.target.table.constraints.iter();
            let checks = checks.map(|(name, check)| {
                format!(", throwIf(NOT ({check}), {})", quote_text(&format!("constraint {name}")))
            });
            let columns =
                crate::sql::stored_columns(self.target.table) + &String::from_iter(checks);
            let tried = self
                .server
                .number(
                    &format!("sum(ignore({columns}))"),
                    &format!("FROM ({output})"),
                    self.tables(),
                )
                .await;
            let refusal = match tried {
                Err(error @ Error::Refused(_))
                    if !error.code().is_some_and(|code| code.is_server_fault()) =>
                {
                    error
                }
                other => {
                    other?;
                    continue;
                }
            };
            self.layers.refused.push(at);
            let current = layers.still_current(&rows).unwrap_or(rows);
            let count =
                self.server.number("count()", &format!("FROM ({current})"), self.tables()).await?;
            if count > 0 && !self.layers.retracts {
                self.outcome.refused.insert(at);
                let reason =
                    format!("a view of {} refuses rows: {}", self.target.name, brief(&refusal));
                self.note(ProblemKind::RefusedRows, reason, count as usize);
            }
        }
        Ok(())
    }

    /// What a partition of the root makes in the target.
    pub async fn fed_by(&mut self, partition: &str) -> Result<Option<String>, Error> {
        let (lineage, root) = (self.target.lineage, self.root());
        let all = self.server.partitions(root).await?;
        let ids =
            Vec::from_iter(all.iter().filter(|[_, name]| name == partition).map(|[id, _]| id));
        if ids.is_empty() {
            let reason = format!("{root} no longer has the partition");
            self.note(ProblemKind::Unexplained, reason, 1);
            return Ok(None);
        }
        let rows = format!("{} WHERE _partition_id IN ({})", lineage.stored_rows(root), texts(ids));
        Ok(lineage.arriving(self.target.name, &rows, false))
    }

    pub async fn groups_of(&mut self, rows: &str) -> Result<Groups, Error> {
        let groups = self.target.groups_of(self.server, rows, self.tables()).await?;
        self.groups = groups.len() as u64;
        if groups.len() > GROUPS_MAX {
            let reason = format!("over {GROUPS_MAX} groups of {} are in doubt", self.target.name);
            self.note(ProblemKind::Unexplained, reason, groups.len());
            return Ok(Groups::default());
        }
        Ok(groups)
    }

    pub fn recomputed(&self, root_rows: String) -> String {
        self.target.lineage.recomputed(self.target.name, &self.layers.accepted(root_rows))
    }

    pub fn wanted(&self) -> String {
        self.recomputed(self.target.lineage.current_rows(self.root()))
    }

    pub fn sides(&self, wanted: &str, in_detail: bool) -> Sides {
        let ((missing, extra), tables) = (self.layers.sides(in_detail), self.tables().clone());
        Sides { missing, extra, tables, ..self.target.sides(wanted.to_owned()) }
    }

    /// Tries the doubts one by one on the groups that all of them together did not explain. Returns
    /// those that are left.
    pub async fn still_unexplained(
        &mut self,
        wanted: &str,
        groups: Groups,
    ) -> Result<Groups, Error> {
        if groups.is_empty() {
            return Ok(groups);
        }
        let (sides, filter) = (self.sides(wanted, true), self.target.within(&groups));
        let found = self.target.compare(self.server, &sides, &filter, Select::Unexplained).await?;
        self.note_unexplained(&found).await?;
        Ok(found.groups)
    }

    /// The ids of the root's partitions that were written around weir since the work began.
    async fn written_in_root(&self) -> Result<Vec<String>, Error> {
        let now = Marks::read(self.server, self.root()).await?;
        Ok(self.marks.1.written(&now).cloned().collect())
    }

    pub async fn replace(&mut self, wanted: &str, groups: &Groups) -> Result<(), Error> {
        if groups.is_empty() {
            return Ok(());
        }
        self.groups = groups.len() as u64;
        let spare = Spare::create(self.target, self.server, self.lock).await?;
        let work = async {
            for (partition, groups) in groups.by_partition() {
                spare.fill(wanted, &self.target.within(&groups), self.tables()).await?;
                self.finish(&spare, &partition, &groups).await?;
            }
            Ok(())
        };
        work.await.and(spare.remove().await)
    }

    /// The spare table has the new rows of `groups`.
    pub async fn finish(
        &mut self,
        spare: &Spare<'_>,
        partition: &str,
        groups: &Groups,
    ) -> Result<(), Error> {
        let name = self.target.name;
        spare.copy_others(partition, groups).await?;
        let seen = self.pass.direct_writes.lock().get(name).copied();
        if seen.is_some_and(|seen| seen.elapsed() < DIRECT_WRITER_MEMORY) {
            sleep_until(self.marks.2 + STILL_TIME).await;
        }
        let swapped = spare.swap(partition, &self.marks.0).await;
        let written = self.written_in_root().await?;
        match swapped {
            Ok(true) if !written.is_empty() => {
                let all = self.server.partitions(self.root()).await?.into_iter();
                self.outcome
                    .raced
                    .extend(all.filter(|[id, _]| written.contains(id)).map(|[_, name]| name));
            }
            Ok(_) => {
                tracing::info!(report = %name, partition, groups = groups.len(), "groups recomputed")
            }
            Err(error) => {
                let now = Marks::read(self.server, name).await?;
                if matches!(error, Error::NotNow(_))
                    && written.is_empty()
                    && self.marks.0.differs_in(&now, partition)
                {
                    self.pass.direct_writes.lock().insert(name.clone(), Instant::now());
                }
                return Err(error);
            }
        }
        Ok(())
    }
}
