//! Decides what becomes of rows, given what each replica holds under their keys. No I/O.

mod version;

use std::cmp::Ordering;
use std::collections::HashMap;

use weir_columns::{Block, Column, Field};
use weir_upstream::{ColumnDefault, Current, TableInfo};

use self::version::Versions;
use super::keys::Keys;
use crate::KeyPolicy;
use crate::batch::Batch;
use crate::fault::Fault;
use crate::parts::{PART, is_committed};
use crate::plan::Group;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Send,
    Duplicate,
    /// The table holds a higher version.
    Stale,
    /// The key is taken by a row that differs in these columns.
    Conflict(Vec<String>),
    /// The replicas do not agree yet. These, by their place in the survey, show the key in a part
    /// that may not be committed.
    Unconfirmed(Vec<usize>),
    /// Nothing can be decided yet.
    Wait,
}

impl Verdict {
    pub fn waits(&self) -> bool {
        matches!(self, Self::Wait | Self::Unconfirmed(_))
    }
}

/// Rows in the columns that a judge compares.
struct Side<'a> {
    columns: Vec<&'a Column>,
    versions: Option<Versions<'a>>,
}

/// What one replica answered to a lookup.
pub(super) struct Witness<'a> {
    side: Side<'a>,
    rows: HashMap<&'a [u8], Vec<usize>>,
    parts: Option<&'a Column>,
}

impl Witness<'_> {
    fn parts_of(&self, key: &[u8]) -> Vec<&[u8]> {
        self.rows
            .get(key)
            .into_iter()
            .flatten()
            .filter_map(|row| self.parts?.scalar(*row))
            .collect()
    }
}

pub(super) struct Judge<'a> {
    /// What a lookup must return.
    pub columns: Vec<Field>,
    pub current: Current,
    own: Side<'a>,
    /// For each shape, the columns that its client supplied and that are not ignored.
    compared: Vec<Vec<usize>>,
    shapes: Vec<usize>,
    /// The rows that the server has refused, which are not sent whatever their verdict.
    refused: Vec<bool>,
}

impl<'a> Judge<'a> {
    pub fn new(
        policy: &KeyPolicy,
        table: &TableInfo,
        batch: &Batch,
        group: &'a Group,
    ) -> Result<Self, Fault> {
        let current = match &policy.version {
            Some(version) if group.block.position(version).is_none() => {
                return Err(Fault::held(format!("rows lack the version column {version:?}")));
            }
            Some(version) => Current::Highest(version.clone()),
            None if table.is_replacing() => Current::Final,
            None => Current::Any,
        };
        let counts = |shape: &Block, name: &String| {
            let default = table.column(name).map(|column| &column.default);
            shape.position(name).is_some()
                && !policy.ignore.contains(name)
                && !matches!(default, Some(ColumnDefault::Ephemeral(_)))
        };
        let wanted = |field: &&Field| {
            policy.columns.iter().chain(&policy.version).any(|name| *name == field.name)
                || batch.shapes.iter().any(|shape| counts(shape, &field.name))
        };
        let columns: Vec<_> = group.block.fields.iter().filter(wanted).cloned().collect();
        let compared =
            |shape| (0..columns.len()).filter(|at| counts(shape, &columns[*at].name)).collect();
        Ok(Self {
            own: Side::new(&group.block, &columns, &current),
            compared: batch.shapes.iter().map(compared).collect(),
            shapes: group.rows.iter().map(|row| batch.rows[*row].shape).collect(),
            refused: group.rows.iter().map(|row| batch.rows[*row].state.is_refused()).collect(),
            columns,
            current,
        })
    }

    /// `block` has the types of [`Self::columns`] and, from a replicated table, [`PART`]. `keys`
    /// are its rows' keys.
    pub fn witness<'b>(&self, block: &'b Block, keys: &'b Keys) -> Witness<'b> {
        let mut rows = HashMap::<_, Vec<_>>::new();
        (0..block.rows()).for_each(|row| rows.entry(keys.of(row)).or_default().push(row));
        let parts = block.column(PART).map(|(_, column)| column);
        Witness { side: Side::new(block, &self.columns, &self.current), rows, parts }
    }

    /// Decides the rows of one key, given in the order of their acknowledgement. A key that the
    /// filter called new has no witnesses. `copies` of them must agree before a row is dropped.
    pub fn decide(
        &self,
        (key, rows): (&[u8], &[usize]),
        (witnesses, copies): (&[Witness<'_>], usize),
        verdicts: &mut [Verdict],
    ) {
        let (mut outgoing, mut waiting) = (None, false);
        for row in rows.iter().copied() {
            verdicts[row] = match outgoing {
                _ if waiting => Verdict::Wait,
                None => self.against_table(row, key, witnesses, copies),
                // The row before it has yet to be stored, and may be refused.
                Some(before) => match self.against(row, &self.own, &[before]) {
                    Verdict::Conflict(_) => Verdict::Wait,
                    verdict => verdict,
                },
            };
            let sends = verdicts[row] == Verdict::Send;
            // A row is no duplicate of one that was refused.
            waiting = verdicts[row].waits() || (sends && self.refused[row]);
            if sends {
                outgoing = Some(row);
            }
        }
    }

    fn against_table(&self, row: usize, key: &[u8], all: &[Witness<'_>], copies: usize) -> Verdict {
        if all.is_empty() {
            return Verdict::Send;
        }
        let opinion = |(number, witness): (usize, &Witness<'_>)| {
            Some((number, self.against(row, &witness.side, witness.rows.get(key)?)))
        };
        let opinions = all.iter().enumerate().filter_map(opinion);
        let (mut consents, mut objections): (Vec<_>, Vec<_>) =
            opinions.partition(|(_, verdict)| *verdict == Verdict::Send);
        if objections.is_empty() {
            return Verdict::Send;
        }
        // Without versions there is no telling which replicas are behind: the row may well undo a
        // correction that the objectors have yet to fetch. Otherwise a consent changes nothing.
        consents.retain(|_| self.current == Current::Final);
        let in_doubt = |side: &&Vec<(usize, Verdict)>| {
            copies > 1 && !is_committed(side.iter().map(|(number, _)| all[*number].parts_of(key)))
        };
        if objections.len() < copies || in_doubt(&&objections) || !consents.is_empty() {
            let sides = [&objections, &consents].into_iter().filter(in_doubt);
            return Verdict::Unconfirmed(sides.flatten().map(|(number, _)| *number).collect());
        }
        // Of the verdicts that enough replicas support, the one that keeps the least.
        objections.sort_by_key(|(_, verdict)| match verdict {
            Verdict::Duplicate => 0,
            Verdict::Stale => 1,
            _ => 2,
        });
        objections.swap_remove(copies.max(1) - 1).1
    }

    /// `held` are one or more rows of `other` with the key of `row`.
    fn against(&self, row: usize, other: &Side<'_>, held: &[usize]) -> Verdict {
        if let (Some(ours), Some(theirs)) = (&self.own.versions, &other.versions) {
            match ours.of(row).cmp(&theirs.of(held[0])) {
                Ordering::Greater => return Verdict::Send,
                Ordering::Less => return Verdict::Stale,
                Ordering::Equal => {}
            }
        }
        if held.iter().any(|held| self.differences(row, other, *held).next().is_none()) {
            Verdict::Duplicate
        } else if self.current == Current::Final {
            Verdict::Send
        } else {
            Verdict::Conflict(self.differences(row, other, held[0]).map(str::to_owned).collect())
        }
    }

    fn differences(&self, row: usize, other: &Side<'_>, held: usize) -> impl Iterator<Item = &str> {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        let differs = move |at: &&usize| {
            let (own, other) = (self.own.columns[**at], other.columns[**at]);
            if let (Some(ours), Some(theirs)) = (own.scalar(row), other.scalar(held)) {
                return ours != theirs;
            }
            ours.clear();
            theirs.clear();
            own.write_cell(row, &mut ours);
            other.write_cell(held, &mut theirs);
            ours != theirs
        };
        self.compared[self.shapes[row]].iter().filter(differs).map(|at| &*self.columns[*at].name)
    }
}

impl<'a> Side<'a> {
    fn new(block: &'a Block, fields: &[Field], current: &Current) -> Self {
        let version = match current {
            Current::Highest(name) => block.column(name),
            _ => None,
        };
        Self {
            columns: fields.iter().filter_map(|field| Some(block.column(&field.name)?.1)).collect(),
            versions: version.map(|(field, column)| Versions::new(&field.data_type, column)),
        }
    }
}

#[cfg(test)]
mod tests;
