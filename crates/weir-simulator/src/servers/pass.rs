//! Stands in for the SQL of `weir-views`, by the same rules: a group is replaced only if the rows
//! in doubt account for its difference. The lock and all of delivery are the real ones.

use std::collections::BTreeSet;

use async_trait::async_trait;
use weir_columns::Block;
use weir_upstream::{Error, TableName};
use weir_views::{Doubt, DoubtKind, Lock, Outcome, Pass, Problem, ProblemKind, Reports, Work};

use super::network::{CRITICAL, Network, ROUTINE};
use super::report::{Reading, sums};
use super::server_name;
use crate::row::{FIELDS, Flaw, Row, block, cells};
use crate::safeguard::Safeguard;
use crate::world::World;

/// As in `weir-views`.
const SINGLE_LAYERS_MAX: usize = 3;

struct SimulatedPass {
    network: Network,
    replica: usize,
}

/// The groups to replace, and the rows to make them of.
type Change = (BTreeSet<u64>, Vec<Row>);

#[async_trait]
impl Reports for Network {
    async fn begin(&self, server: &str, _: &TableName) -> Result<Box<dyn Pass>, Error> {
        let replica = (0..self.replicas)
            .find(|replica| server_name(*replica) == server)
            .expect("a known server");
        let pass = SimulatedPass { network: self.clone(), replica };
        pass.ask("lineage", ROUTINE, |world, replica| world.describe(replica)).await?;
        Ok(Box::new(pass))
    }
}

impl SimulatedPass {
    async fn ask<T>(
        &self,
        what: &str,
        odds: u32,
        answer: impl FnOnce(&mut World, usize) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.network.connect(self.replica).await?.call(what, odds, answer).await
    }

    async fn read(&self) -> Result<Reading, Error> {
        self.ask("report", CRITICAL, |world, replica| world.read_report(replica)).await
    }

    async fn mend(&self, lock: &Lock, work: &Work<'_>, outcome: &mut Outcome) -> Result<(), Error> {
        let read = self.read().await?;
        let (groups, rows) = self.network.world.with(|world| world.decide(&read, work, outcome));
        if groups.is_empty() {
            return Ok(());
        }
        let swap = |world: &mut World, replica| match lock.shows_in(&world.running_inserts(replica))
        {
            true => world.swap((self.network.host, replica), &read, &groups, &rows),
            false => Err(Error::NotNow("the lock on the views has expired".into())),
        };
        self.ask("swap", CRITICAL, swap).await
    }

    fn partition_names(&self, rows: &[Row]) -> Vec<String> {
        self.network
            .world
            .with(|world| {
                BTreeSet::from_iter(rows.iter().map(|row| world.scenario.partition_id(row)))
            })
            .into_iter()
            .collect()
    }
}

#[async_trait]
impl Pass for SimulatedPass {
    fn sources(&self) -> Vec<TableName> {
        vec![TableName::new("db", "t")]
    }

    fn targets(&self) -> Vec<TableName> {
        vec![target()]
    }

    fn replicated(&self) -> Vec<TableName> {
        [self.sources(), self.targets()].concat()
    }

    async fn partitions(&self) -> Result<Vec<String>, Error> {
        Ok(self.partition_names(&self.read().await?.current))
    }

    async fn current_rows(&self, identities: &Block) -> Result<(Block, Vec<String>), Error> {
        let (ids, mut rows) = (cells(identities, "id"), self.read().await?.current);
        rows.retain(|row| ids.contains(&row.id));
        Ok((block(FIELDS.clone(), &rows), self.partition_names(&rows)))
    }

    async fn run(&self, lock: &Lock, work: &Work<'_>) -> Result<Outcome, Error> {
        let mut outcome = Outcome::default();
        match self.mend(lock, work, &mut outcome).await {
            Err(error @ (Error::NotNow(_) | Error::Refused(_))) => {
                note(&mut outcome, ProblemKind::Busy, &error.to_string())
            }
            done => done?,
        }
        Ok(outcome)
    }
}

fn target() -> TableName {
    TableName::new("db", super::catalog::TARGET)
}

fn note(outcome: &mut Outcome, kind: ProblemKind, reason: &str) {
    outcome.problems.push(Problem { kind, target: target(), reason: reason.into(), groups: 1 });
}

/// The sums of one group, for `base` with each subset of `layers`.
fn variants(group: u64, base: &[Row], layers: &[Vec<Row>]) -> Vec<Option<(usize, u64)>> {
    let variant = |subset: usize| {
        let chosen = layers.iter().enumerate().filter(|(at, _)| subset >> at & 1 == 1);
        sums(base.iter().chain(chosen.flat_map(|(_, rows)| rows))).get(&group).copied()
    };
    (0..1 << layers.len()).map(variant).collect()
}

/// The first few alone, and the others together.
fn layers(doubts: impl Iterator<Item = Vec<Row>>, singles: usize) -> Vec<Vec<Row>> {
    let mut all = Vec::from_iter(doubts);
    let rest = all.split_off(singles.min(all.len())).concat();
    all.push(rest);
    all
}

impl World {
    fn decide(&self, read: &Reading, work: &Work<'_>, outcome: &mut Outcome) -> Change {
        let (doubts, retracts): (&[Doubt<'_>], _) = match work {
            Work::Retract { doubts, .. } => (doubts, true),
            Work::Heal { doubts, .. } => (doubts, false),
            Work::Check { .. } => (&[], false),
        };
        let removed = if retracts { Safeguard::NoRetraction } else { Safeguard::NoHealing };
        if self.scenario.removed == Some(removed) {
            return Change::default();
        }
        let rows_of = |doubt: &Doubt<'_>| {
            Vec::from_iter(
                cells(doubt.rows, "serial").into_iter().map(|at| self.history.rows[at as usize]),
            )
        };
        let mut doubts = Vec::from_iter(doubts.iter().map(|doubt| (doubt.kind, rows_of(doubt))));
        let refused = self.take_refused(read, &mut doubts, retracts, outcome);
        let mut wanted =
            Vec::from_iter(read.current.iter().filter(|row| !refused.contains(row)).copied());
        let fed = match work {
            Work::Retract { identities, .. } => {
                wanted.retain(|row| !cells(identities, "id").contains(&row.id));
                doubts[0].1.clone()
            }
            Work::Heal { .. } => doubts.iter().flat_map(|(_, rows)| rows.clone()).collect(),
            Work::Check { partition, .. } => self
                .servers
                .table()
                .rows()
                .filter(|row| self.scenario.partition_id(row) == *partition)
                .copied()
                .collect(),
        };
        let mut groups = BTreeSet::from_iter(fed.iter().map(|row| row.account));
        let used = wanted
            .iter()
            .filter(|row| groups.contains(&row.account))
            .chain(doubts.iter().flat_map(|(_, rows)| rows));
        if self.refuse_flawed(&Vec::from_iter(used.copied()), Flaw::BreaksView).is_err() {
            note(outcome, ProblemKind::Blocked, "the view throws");
            return Change::default();
        }
        let (present, right) = (sums(&read.counted), sums(&wanted));
        groups.retain(|group| present.get(group) != right.get(group));
        let count = groups.len();
        let is_short =
            |group: &u64| present.get(group).map(|sum| sum.0) < right.get(group).map(|sum| sum.0);
        let mut doubtful = groups.clone();
        doubtful.retain(|group| {
            matches!(work, Work::Check { .. })
                || !is_explained(*group, read, &wanted, &doubts, retracts)
        });
        let fills =
            matches!(work, Work::Check { fills: true, .. } | Work::Heal { fills: true, .. });
        if !(fills && doubtful.iter().all(is_short)) {
            groups = &groups - &doubtful;
        }
        if groups.len() < count {
            note(outcome, ProblemKind::Unexplained, "the table does not reproduce a group");
        }
        (groups, wanted)
    }

    /// Takes the rows that the view still refuses out of the doubts.
    fn take_refused(
        &self,
        read: &Reading,
        doubts: &mut [(DoubtKind, Vec<Row>)],
        retracts: bool,
        outcome: &mut Outcome,
    ) -> Vec<Row> {
        let mut refused = Vec::new();
        for (at, (kind, rows)) in doubts.iter_mut().enumerate() {
            if *kind == DoubtKind::Refused && self.refuse_flawed(rows, Flaw::BreaksView).is_err() {
                if !retracts
                    && (!self.has_versions() || rows.iter().any(|row| read.is_current(row)))
                {
                    outcome.refused.insert(at);
                    note(outcome, ProblemKind::RefusedRows, "the view refuses rows");
                }
                refused.append(rows);
            }
        }
        let superseded = doubts.iter_mut().filter(|(kind, _)| *kind == DoubtKind::Superseded);
        superseded.for_each(|(_, rows)| rows.retain(|row| !refused.contains(row)));
        refused
    }
}

fn is_explained(
    group: u64,
    read: &Reading,
    wanted: &[Row],
    doubts: &[(DoubtKind, Vec<Row>)],
    retracts: bool,
) -> bool {
    let of_kind =
        |kind| doubts.iter().filter(move |(other, _)| *other == kind).map(|(_, rows)| rows.clone());
    let missing =
        doubts.iter().skip(retracts.into()).filter(|(kind, _)| *kind != DoubtKind::Resent).map(
            |(kind, rows)| {
                Vec::from_iter(
                    rows.iter()
                        .filter(|row| *kind != DoubtKind::Superseded || read.is_current(row))
                        .copied(),
                )
            },
        );
    let mut extra = layers(of_kind(DoubtKind::Superseded), SINGLE_LAYERS_MAX - 1);
    extra.extend(layers(of_kind(DoubtKind::Resent), 1));
    extra.extend(of_kind(DoubtKind::Sent).take(1));
    let rights = variants(group, wanted, &extra);
    variants(group, &read.counted, &layers(missing, SINGLE_LAYERS_MAX))
        .iter()
        .any(|left| rights.contains(left))
}
