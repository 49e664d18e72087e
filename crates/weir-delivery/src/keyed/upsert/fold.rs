//! Folds the changes of one key into what the table should hold. No I/O.

use super::images::RowRef;

/// A value of the `version` column in a form that sorts. Empty in a table without one.
pub(in crate::keyed) type Version = Vec<u8>;

/// What a key has before the changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Base {
    Unknown,
    Deleted(Version),
    Live(RowRef, Version),
}

#[derive(Clone, Debug)]
pub(super) struct Change {
    /// Its number in the batch.
    pub row: usize,
    pub values: RowRef,
    pub version: Version,
    pub deletes: bool,
    /// Its INSERT is a retry of one in the same batch, or of one that was delivered.
    pub repeats_batch: bool,
    pub repeats_delivered: bool,
    /// It was held, and later changes may have been applied before it.
    pub overtaken: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Applied,
    Repeat,
    Stale,
    /// There is no telling whether it came before or after what the key has.
    Unordered,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Folded {
    /// The rows that make the key's new row, oldest first. Empty if it has none.
    pub layers: Vec<RowRef>,
    /// Whether the first layer is a change, whose omitted columns take their defaults.
    pub starts_afresh: bool,
    /// Present if a delete is the last change that applies.
    pub tombstone: Option<Version>,
    /// For each change, its row of the batch and what became of it.
    pub fates: Vec<(usize, Fate)>,
}

impl Folded {
    pub fn last_applied(&self) -> Option<usize> {
        self.fates.iter().rfind(|(_, fate)| *fate == Fate::Applied).map(|(row, _)| *row)
    }
}

/// `changes` are in the order of their versions, and then of their acknowledgement.
pub(super) fn fold(base: &Base, changes: &[&Change], merges: bool) -> Folded {
    let (mut version, layers) = match base {
        Base::Unknown => (None, Vec::new()),
        Base::Deleted(version) => (Some(version), Vec::new()),
        Base::Live(row, version) => (Some(version), vec![*row]),
    };
    let mut folded = Folded { layers, starts_afresh: false, tombstone: None, fates: Vec::new() };
    let last_delete = changes.iter().rposition(|change| change.deletes);
    for (at, change) in changes.iter().enumerate() {
        let is_versioned = !change.version.is_empty();
        let meets_delete =
            is_versioned && folded.layers.is_empty() && version == Some(&change.version);
        let fate = match () {
            // A key without a row or a tombstone was removed around weir, as by a TRUNCATE.
            () if change.repeats_batch || (change.repeats_delivered && *base != Base::Unknown) => {
                Fate::Repeat
            }
            () if version.is_some_and(|version| change.version < *version) => Fate::Stale,
            () if meets_delete && !change.deletes && last_delete > Some(at) => Fate::Stale,
            () if meets_delete && !change.deletes => Fate::Unordered,
            () if change.overtaken && !is_versioned && *base != Base::Unknown => Fate::Unordered,
            () => Fate::Applied,
        };
        folded.fates.push((change.row, fate));
        if fate != Fate::Applied {
            continue;
        }
        if change.deletes || !merges {
            folded.layers.clear();
        }
        folded.starts_afresh |= folded.layers.is_empty();
        folded.layers.extend((!change.deletes).then_some(change.values));
        folded.tombstone = change.deletes.then(|| change.version.clone());
        version = Some(&change.version);
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::Fate::*;
    use super::*;

    const STORED: RowRef = RowRef { source: 1, row: 0 };

    /// Each change is its version, or 0 for none, and whether it deletes.
    fn changes(list: &[(u8, bool)]) -> Vec<Change> {
        let change = |(row, (version, deletes)): (usize, &(u8, bool))| Change {
            row,
            values: RowRef { source: 0, row },
            version: Vec::from_iter(Some(*version).filter(|version| *version > 0)),
            deletes: *deletes,
            repeats_batch: false,
            repeats_delivered: false,
            overtaken: false,
        };
        list.iter().enumerate().map(change).collect()
    }

    fn fates(base: &Base, changes: &[Change]) -> Vec<Fate> {
        let folded = fold(base, &Vec::from_iter(changes), true);
        folded.fates.into_iter().map(|(_, fate)| fate).collect()
    }

    #[test]
    fn a_row_after_a_delete_takes_nothing_from_before_it() {
        let (base, all) =
            (Base::Live(STORED, vec![]), changes(&[(0, false), (0, true), (0, false), (0, false)]));
        let of = |count, merges| fold(&base, &Vec::from_iter(&all[..count]), merges);
        assert_eq!(
            (of(1, true).layers, of(1, true).starts_afresh),
            (vec![STORED, all[0].values], false)
        );
        assert_eq!((of(2, true).layers, of(2, true).tombstone), (vec![], Some(vec![])));
        assert_eq!(
            (of(4, true).layers, of(4, true).starts_afresh),
            (vec![all[2].values, all[3].values], true)
        );
        assert_eq!((of(4, false).layers, of(4, false).tombstone), (vec![all[3].values], None));
    }

    #[test]
    fn a_version_decides_against_a_row_and_against_a_tombstone() {
        let rows = changes(&[(4, false), (5, false), (6, false)]);
        assert_eq!(fates(&Base::Live(STORED, vec![5]), &rows), [Stale, Applied, Applied]);
        assert_eq!(fates(&Base::Deleted(vec![5]), &rows), [Stale, Unordered, Applied]);
        assert_eq!(
            fates(&Base::Deleted(vec![5]), &changes(&[(5, false), (5, true)])),
            [Stale, Applied]
        );
    }

    #[test]
    fn a_retry_is_dropped_unless_its_key_was_removed_around_weir() {
        let retry = [Change { repeats_delivered: true, ..changes(&[(0, false)]).remove(0) }];
        assert_eq!(fates(&Base::Live(STORED, vec![]), &retry), [Repeat]);
        assert_eq!(fates(&Base::Deleted(vec![]), &retry), [Repeat]);
        assert_eq!(fates(&Base::Unknown, &retry), [Applied]);
    }
}
