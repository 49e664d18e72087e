//! Decides what becomes of rows, given what each replica holds under their keys. No I/O.

pub(super) mod version;

use std::cmp::Ordering;
use std::collections::HashMap;

use weir_columns::{Block, Column};
use weir_journal::Seq;
use weir_upstream::{Current, PartName};

use self::version::Versions;
use super::compared::Compared;
use super::keys::Keys;
use crate::batch::{Batch, Row, State};
use crate::parts::{PART, is_committed};
use crate::plan::Group;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Send,
    /// A later row of the block replaces it, so the server would not store it either.
    Collapsed,
    Duplicate,
    /// The table holds a higher version.
    Stale,
    /// The key is taken by a row that differs in these columns.
    Conflict(Vec<String>),
    /// The replicas do not agree yet. These, by their place in the survey, show the key in a part
    /// that may not be committed.
    Unconfirmed(Vec<usize>),
    /// The shard with this id has the key, and this one has not.
    Elsewhere(u64),
    /// Nothing can be decided yet.
    Wait,
}

impl Verdict {
    pub fn waits(&self) -> bool {
        matches!(self, Self::Wait | Self::Unconfirmed(_) | Self::Elsewhere(_))
    }
}

/// Rows in the columns that a judge compares. A column with one row stands for all.
struct Side<'a> {
    columns: Vec<&'a Column>,
    versions: Option<Versions<'a>>,
}

/// What one replica answered to a lookup.
pub(super) struct ReplicaAnswer<'a> {
    side: Side<'a>,
    rows: HashMap<&'a [u8], Vec<usize>>,
    parts: Option<&'a Column>,
}

impl ReplicaAnswer<'_> {
    pub fn has(&self, key: &[u8]) -> bool {
        self.rows.contains_key(key)
    }

    fn parts_of(&self, key: &[u8]) -> Vec<PartName> {
        self.rows
            .get(key)
            .into_iter()
            .flatten()
            .filter_map(|row| PartName::parse(self.parts?.scalar(*row)?))
            .collect()
    }
}

pub(super) struct Judge<'a> {
    compared: &'a Compared,
    own: Side<'a>,
    batch: &'a Batch,
    group: &'a Group,
    /// An earlier process may have sent the rows of the records before this.
    inherited: Seq,
}

impl<'a> Judge<'a> {
    pub fn new(compared: &'a Compared, batch: &'a Batch, group: &'a Group, inherited: Seq) -> Self {
        let own = Side::new(&[&compared.derived, &group.block], compared);
        Self { compared, own, batch, group, inherited }
    }

    fn row(&self, at: usize) -> &Row {
        &self.batch.rows[self.group.rows[at]]
    }

    /// `block` has the types of [`Compared::columns`] and, from a replicated table, [`PART`].
    /// `keys` are its rows' keys.
    pub fn replica_answer<'b>(&self, block: &'b Block, keys: &'b Keys) -> ReplicaAnswer<'b> {
        let mut rows = HashMap::<_, Vec<_>>::new();
        (0..block.rows()).for_each(|row| rows.entry(keys.of(row)).or_default().push(row));
        let parts = block.column(PART).map(|(_, column)| column);
        ReplicaAnswer { side: Side::new(&[block], self.compared), rows, parts }
    }

    /// Decides the rows of one key, given in the order of their acknowledgement. A key that the
    /// filter called new has no answers from replicas. `copies` of them must agree before a row is
    /// dropped.
    pub fn decide(
        &self,
        key: &[u8],
        rows: &[usize],
        replica_answers: &[ReplicaAnswer<'_>],
        copies: usize,
        verdicts: &mut [Verdict],
    ) {
        let (superseded, rest) = rows.split_at(self.superseded(key, rows, replica_answers));
        let (mut outgoing, mut waiting) = (None, false);
        for row in rest.iter().copied() {
            verdicts[row] = match outgoing {
                _ if waiting => Verdict::Wait,
                None => self.against_table(row, key, replica_answers, copies),
                // The row before it has yet to be stored, and may be refused.
                Some(before) => match self.against(row, &self.own, &[before]) {
                    Verdict::Conflict(_) => Verdict::Wait,
                    verdict => verdict,
                },
            };
            let sends = verdicts[row] == Verdict::Send;
            // A row is no duplicate of one that was refused.
            waiting = verdicts[row].waits() || (sends && self.row(row).state.is_refused());
            if sends {
                outgoing = Some(row);
            }
        }
        for row in superseded {
            verdicts[*row] =
                if verdicts[rest[0]].waits() { Verdict::Wait } else { Verdict::Duplicate };
        }
    }

    /// Whether a row that may be stored is to go again, because another row of its key is current.
    pub fn resends_hidden(
        &self,
        key: &[u8],
        rows: &[usize],
        replica_answers: &[ReplicaAnswer<'_>],
        verdicts: &[Verdict],
    ) -> bool {
        let goes_again =
            |at: &usize| verdicts[*at] == Verdict::Send && self.row(*at).state == State::Sent;
        self.compared.current == Current::Final
            && rows.iter().any(goes_again)
            && replica_answers.iter().any(|replica_answer| replica_answer.rows.contains_key(key))
    }

    /// A correction hides the rows before it from a lookup. So where several may have been sent and
    /// the table shows one of them, this many rows before that one are stored as well.
    fn superseded(
        &self,
        key: &[u8],
        rows: &[usize],
        replica_answers: &[ReplicaAnswer<'_>],
    ) -> usize {
        if self.compared.current != Current::Final || rows.len() == 1 {
            return 0;
        }
        let may_be_stored = |at: &&usize| match &self.row(**at).state {
            State::Waiting => self.row(**at).seq < self.inherited,
            state => !state.is_refused(),
        };
        let is_shown = |row: &usize| {
            let shows = |answer: &ReplicaAnswer<'_>| {
                Some(self.against(*row, &answer.side, answer.rows.get(key)?))
            };
            replica_answers
                .iter()
                .any(|replica_answer| shows(replica_answer) == Some(Verdict::Duplicate))
        };
        let last = rows.iter().rposition(|row| may_be_stored(&row) && is_shown(row)).unwrap_or(0);
        if rows[..last].iter().any(|row| self.row(*row).state.is_refused()) { 0 } else { last }
    }

    fn against_table(
        &self,
        row: usize,
        key: &[u8],
        all: &[ReplicaAnswer<'_>],
        copies: usize,
    ) -> Verdict {
        if all.is_empty() {
            return Verdict::Send;
        }
        let is_final = self.compared.current == Current::Final;
        let is_overtaken = is_final && self.batch.origin(self.group.rows[row]).overtaken;
        let opinion = |(number, replica_answer): (usize, &ReplicaAnswer<'_>)| {
            let held = replica_answer.rows.get(key)?;
            let verdict = match self.against(row, &replica_answer.side, held) {
                // The stored row may be the newer one, and without a version there is no way to
                // tell.
                Verdict::Send if is_overtaken => self.conflict(row, &replica_answer.side, held),
                verdict => verdict,
            };
            Some((number, verdict))
        };
        let opinions = all.iter().enumerate().filter_map(opinion);
        let (mut consents, mut objections): (Vec<_>, Vec<_>) =
            opinions.partition(|(_, verdict)| *verdict == Verdict::Send);
        if objections.is_empty() {
            return Verdict::Send;
        }
        // Without versions there is no telling which replicas are behind: the row may well undo a
        // correction that the objectors have yet to fetch. Otherwise a consent changes nothing.
        consents.retain(|_| is_final);
        let in_doubt = |side: &&Vec<(usize, Verdict)>| {
            copies > 1 && !is_committed(side.iter().map(|(number, _)| all[*number].parts_of(key)))
        };
        if objections.len() < copies || in_doubt(&&objections) || !consents.is_empty() {
            let sides = [&objections, &consents].into_iter().filter(in_doubt);
            return Verdict::Unconfirmed(sides.flatten().map(|(number, _)| *number).collect());
        }
        // Of the verdicts that enough replicas support, take the one that stores the fewest rows.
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
        } else if self.compared.current == Current::Final {
            Verdict::Send
        } else {
            self.conflict(row, other, held)
        }
    }

    fn conflict(&self, row: usize, other: &Side<'_>, held: &[usize]) -> Verdict {
        Verdict::Conflict(self.differences(row, other, held[0]).map(str::to_owned).collect())
    }

    fn differences(&self, row: usize, other: &Side<'_>, held: usize) -> impl Iterator<Item = &str> {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        let differs = move |at: &&usize| {
            let (own, other) = (self.own.columns[**at], other.columns[**at]);
            let (row, held) = (row.min(own.len() - 1), held.min(other.len() - 1));
            if let (Some(ours), Some(theirs)) = (own.scalar(row), other.scalar(held)) {
                return ours != theirs;
            }
            ours.clear();
            theirs.clear();
            own.write_cell(row, &mut ours);
            other.write_cell(held, &mut theirs);
            ours != theirs
        };
        let Compared { columns, by_shape, .. } = self.compared;
        by_shape[&self.row(row).shape].iter().filter(differs).map(|at| &*columns[*at].name)
    }
}

impl<'a> Side<'a> {
    fn new(blocks: &[&'a Block], compared: &Compared) -> Self {
        let column = |name: &str| blocks.iter().find_map(|block| block.column(name));
        let version = match &compared.current {
            Current::Highest(name) => column(name),
            _ => None,
        };
        Self {
            columns: compared
                .columns
                .iter()
                .filter_map(|field| Some(column(&field.name)?.1))
                .collect(),
            versions: version.map(|(field, column)| Versions::new(&field.data_type, column)),
        }
    }
}

#[cfg(test)]
mod tests;
