//! Holds back the rows that would make a report count a key twice.
//!
//! A view adds whatever an INSERT brings. So a row that replaces a stored one goes only after the
//! worker has taken that one out of the reports, and then only one version of it.

use std::collections::BTreeMap;

use weir_columns::{Block, Column, Field};
use weir_upstream::{Current, Lookup, Survey};
use weir_views::Versioning;

use super::judge::Verdict;
use super::judge::version::Versions;
use super::key_check::KeyCheck;
use crate::batch::Batch;
use crate::context::same_types;
use crate::fault::Fault;
use crate::plan::indexed;
use crate::views::{Corrections, Identity};

/// The corrections among one group's rows.
pub(super) struct CorrectionCheck<'a> {
    key_check: &'a KeyCheck<'a>,
    versioning: &'a Versioning,
    /// Each row's values in the columns of its identity, and then its version for the engine.
    rows: Block,
    /// For each identity that needs a look, its rows in the order of their acknowledgement.
    runs: BTreeMap<Identity, Vec<usize>>,
    /// For each identity that a replica holds, each such replica's highest version for the engine.
    stored: BTreeMap<Identity, Vec<Vec<u8>>>,
}

impl<'a> CorrectionCheck<'a> {
    pub fn new(key_check: &'a KeyCheck<'a>, versioning: &'a Versioning) -> Result<Self, Fault> {
        let column = |name: &String| {
            let lacking =
                || Fault::held(format!("weir cannot read the column {name:?} of these rows"));
            column_of(key_check, name).ok_or_else(lacking)
        };
        let names = versioning.identity.iter().chain(&versioning.engine_version);
        let rows = names.map(column).collect::<Result<_, _>>()?;
        Ok(Self { key_check, versioning, rows, runs: BTreeMap::new(), stored: BTreeMap::new() })
    }

    /// Whether the filter's "new" does not rule out that a row replaces another.
    pub fn suspects_all(&self) -> bool {
        self.versioning.crosses_keys
    }

    pub fn include(&mut self, rows: impl Iterator<Item = usize>) {
        let order = &self.key_check.group.rows;
        for row in rows {
            let run = self.runs.entry(identity(&self.rows, self.versioning, row)).or_default();
            if let Err(at) = run.binary_search_by_key(&order[row], |other| order[*other]) {
                run.insert(at, row);
            }
        }
    }

    /// Holds back once more the keys whose rows already waited for the next pass, and returns the
    /// others. A row that may be stored must be looked up.
    pub fn hold_known<'r>(
        &self,
        batch: &Batch,
        corrections: &mut Corrections,
        runs: &[&'r [usize]],
    ) -> Vec<&'r [usize]> {
        if corrections.known.is_empty() {
            return runs.to_vec();
        }
        let identity = |row: usize| identity(&self.rows, self.versioning, row);
        let is_known = |row: &usize| {
            !batch.rows[self.key_check.group.rows[*row]].state.was_sent()
                && corrections.known.contains(&identity(*row))
        };
        let (known, others): (Vec<&[usize]>, _) =
            runs.iter().partition(|rows| rows.iter().all(is_known));
        for row in known.concat() {
            corrections.hold(&identity(row), &self.identities(&[row]), 0);
        }
        others
    }

    /// Makes all rows that were included so far wait.
    pub fn give_up(&self, verdicts: &mut [Verdict]) {
        self.runs.values().flatten().for_each(|row| verdicts[*row] = Verdict::Wait);
    }

    /// Finds out which of the rows that were included so far, and are to be sent, replace one.
    pub async fn look_up(
        &mut self,
        survey: &mut Survey,
        verdicts: &[Verdict],
    ) -> Result<(), Fault> {
        let KeyCheck { context, table, compared, .. } = self.key_check;
        let sends =
            |run: &Vec<usize>| run.iter().copied().find(|row| verdicts[*row] == Verdict::Send);
        let mut firsts = Vec::from_iter(self.runs.values().filter_map(sends));
        firsts.sort_unstable();
        let names = Vec::from_iter(self.versioning.identity.iter().map(String::as_str));
        for rows in firsts.chunks(compared.keys_per_lookup()) {
            let lookup = Lookup {
                keys: self.identities(rows),
                indexed: indexed(table, &names),
                columns: self.rows.fields.to_vec(),
                // Unlike FINAL, this shows tombstones.
                current: self
                    .versioning
                    .engine_version
                    .clone()
                    .map_or(Current::Any, Current::Highest),
            };
            context.metrics.lookups.inc();
            for answer in survey.lookup(&lookup).await? {
                if !same_types(&answer, &self.rows) {
                    return Err(Fault::passing("the replicas disagree on the table's columns"));
                }
                let versions = versions(&answer, self.versioning);
                for row in 0..answer.rows() {
                    let held =
                        self.stored.entry(identity(&answer, self.versioning, row)).or_default();
                    held.push(
                        versions
                            .as_ref()
                            .map_or(Vec::new(), |versions| versions.of(row).1.to_vec()),
                    );
                }
            }
        }
        Ok(())
    }

    fn identities(&self, rows: &[usize]) -> Block {
        let taken = self.rows.take(rows);
        taken
            .fields
            .iter()
            .cloned()
            .zip(taken.columns)
            .take(self.versioning.identity.len())
            .collect()
    }

    /// Returns the rows that it made wait. With `collapses`, only the last version will be sent.
    pub fn hold_back(
        &self,
        batch: &Batch,
        corrections: &mut Corrections,
        collapses: bool,
        verdicts: &mut [Verdict],
    ) -> Vec<usize> {
        let (versions, mut held) = (versions(&self.rows, self.versioning), Vec::new());
        for (identity, run) in &self.runs {
            let stored = self.stored.get(identity).map_or(&[][..], Vec::as_slice);
            let (mut highest, mut first_waiting, mut sends) = (None, None, Vec::new());
            for (at, row) in self.outgoing(batch, run, verdicts) {
                // The engine hides a row under a higher version, and a view would count it.
                let own = versions.as_ref().map(|versions| versions.of(row).1);
                let higher =
                    stored.iter().filter(|other| own.is_some_and(|own| own < &other[..])).count();
                if own < highest || higher >= self.key_check.copies.max(1) {
                    verdicts[row] = Verdict::Stale;
                } else if higher > 0 {
                    first_waiting = Some(at);
                    break;
                } else {
                    highest = own;
                    sends.push(at);
                }
            }
            let is_cleared = corrections.cleared.contains(identity);
            let first_held = match sends[..] {
                [first, ..] if !stored.is_empty() && !is_cleared => Some(first),
                [_, second, ..] if !(collapses || (is_cleared && corrections.together)) => {
                    Some(second)
                }
                _ => None,
            };
            if let Some(at) = first_held {
                corrections.hold(identity, &self.identities(&[run[at]]), 0);
                held.extend(&run[at..]);
            }
            let waiting = &run[first_held.or(first_waiting).unwrap_or(run.len())..];
            waiting.iter().for_each(|row| verdicts[*row] = Verdict::Wait);
        }
        held
    }

    /// The rows of a run that are to be sent, each with its place in the run.
    fn outgoing(&self, batch: &Batch, run: &[usize], verdicts: &[Verdict]) -> Vec<(usize, usize)> {
        let is_refused = |row: usize| batch.rows[self.key_check.group.rows[row]].state.is_refused();
        let all = run.iter().copied().enumerate();
        all.filter(|(_, row)| verdicts[*row] == Verdict::Send && !is_refused(*row)).collect()
    }

    /// Call once the verdicts are final. Returns the rows that are sent and will not be current:
    /// tombstones, and versions that go together with a later one.
    pub fn finish(&self, batch: &Batch, collapses: bool, verdicts: &mut [Verdict]) -> Vec<usize> {
        let mut superseded = Vec::new();
        for run in self.runs.values() {
            for (_, row) in self.outgoing(batch, run, verdicts).into_iter().rev().skip(1) {
                match collapses {
                    true => verdicts[row] = Verdict::Collapsed,
                    false => superseded.push(row),
                }
            }
        }
        let deleted =
            self.versioning.deleted.as_ref().and_then(|name| column_of(self.key_check, name));
        if let Some((_, deleted)) = deleted {
            let tombstones =
                (0..verdicts.len()).filter(|row| deleted.integer(*row, false) != Some(0));
            superseded.extend(
                self.outgoing(batch, &Vec::from_iter(tombstones), verdicts)
                    .into_iter()
                    .map(|(_, row)| row),
            );
        }
        superseded.sort_unstable();
        superseded.dedup();
        superseded
    }

    /// The identities of which a row is to be sent.
    pub fn sent(&self, batch: &Batch, verdicts: &[Verdict]) -> Vec<Identity> {
        let sent =
            self.runs.iter().filter(|(_, run)| !self.outgoing(batch, run, verdicts).is_empty());
        sent.map(|(identity, _)| identity.clone()).collect()
    }
}

/// A column as the table will store it, with a value for each row.
fn column_of(
    KeyCheck { group, compared, .. }: &KeyCheck<'_>,
    name: &str,
) -> Option<(Field, Column)> {
    let (field, values) = group.block.column(name).or(compared.derived.column(name))?;
    let mut column = Column::new(&field.data_type);
    column.extend_from(
        values,
        &Vec::from_iter((0..group.rows.len()).map(|row| row.min(values.len() - 1))),
    );
    Some((field.clone(), column))
}

fn identity(block: &Block, versioning: &Versioning, row: usize) -> Identity {
    let (columns, mut bytes) = (block.columns.iter().take(versioning.identity.len()), Vec::new());
    columns.for_each(|column| column.write_cell(row, &mut bytes));
    bytes
}

fn versions<'a>(block: &'a Block, versioning: &Versioning) -> Option<Versions<'a>> {
    let at = versioning.identity.len();
    Some(Versions::new(&block.fields.get(at)?.data_type, block.columns.get(at)?))
}
