//! Business keys: their bytes, their fingerprints and the filter slices that they fall in.

mod time;

use weir_columns::{Block, Column, Field, Put};
use weir_upstream::{ColumnDefault, Pinned, TableInfo};
use xxhash_rust::xxh3::xxh3_64;

pub use self::time::TimeColumn;
use super::upsert::ChangeLog;
use crate::context::Context;
use crate::fault::Fault;
use crate::policy::KeyPolicy;

/// Changes whenever this module would give a key another fingerprint or slice.
const SCHEME_VERSION: u8 = 1;
pub(super) const SHARDS: i64 = 64;

/// A table's key, with the types that its columns have now.
#[derive(Clone)]
pub(super) struct Scheme {
    pub fields: Vec<Field>,
    pub time: Option<TimeColumn>,
    /// Differs whenever a key could have another fingerprint, slice or table.
    pub definition: u64,
    /// Present under `on_conflict`.
    pub change_log: Option<ChangeLog>,
}

impl Scheme {
    /// All shards share one filter, and each has a change log of its own.
    pub fn for_filter(
        context: &Context,
        policy: &KeyPolicy,
        pinned: &Pinned,
    ) -> Result<Self, Fault> {
        let own = Self::new(policy, &pinned.table, pinned.shared_identity())?;
        Ok(match &*context.siblings().identity {
            "" => own,
            cluster => {
                Self { definition: Self::new(policy, &pinned.table, cluster)?.definition, ..own }
            }
        })
    }

    pub fn new(policy: &KeyPolicy, table: &TableInfo, identity: &str) -> Result<Self, Fault> {
        let field = |name: &String| {
            let stored = |default: &ColumnDefault| !matches!(default, ColumnDefault::Ephemeral(_));
            let column = table.column(name).filter(|column| stored(&column.default));
            let column = column.ok_or(format!("the table lacks the key column {name:?}"))?;
            Field::new(name, &column.type_name).map_err(|error| format!("key {name:?}: {error}"))
        };
        let fields = policy.columns.iter().map(field).collect::<Result<Vec<_>, _>>();
        let fields = fields.map_err(Fault::held)?;
        let time = fields.iter().find(|field| Some(&field.name) == policy.time.as_ref());
        let time = time.map(|field| TimeColumn::new(field, policy.time_unit)).transpose()?;

        let mut definition =
            vec![SCHEME_VERSION, policy.time_unit.map_or(0, |unit| unit as u8 + 1)];
        definition.put_string(identity);
        definition.put_string(policy.time.as_deref().unwrap_or_default());
        for field in &fields {
            definition.put_string(&field.name);
            definition.put_string(&field.type_name);
        }
        let definition = xxh3_64(&definition);
        let version = policy.version.as_ref().and_then(|name| table.column(name));
        let change_log = policy.upsert.as_ref().map(|_| ChangeLog::new(definition, version));
        Ok(Self { fields, time, definition, change_log })
    }

    /// The key columns of a block, in the key's order.
    pub fn project(&self, block: &Block, rows: &[usize]) -> Result<Block, Fault> {
        let mut keys = Block::new(self.fields.clone());
        for (column, from) in keys.columns.iter_mut().zip(self.columns(block)?) {
            column.extend_from(from, rows);
        }
        Ok(keys)
    }

    pub fn keys(&self, block: &Block) -> Result<Keys, Fault> {
        let (columns, rows) = (self.columns(block)?, block.rows());
        let mut bytes = Vec::with_capacity(columns.iter().map(|column| column.byte_size()).sum());
        let (mut starts, mut marks) = (Vec::with_capacity(rows + 1), Vec::with_capacity(rows));
        starts.push(0);
        for row in 0..rows {
            columns.iter().for_each(|column| column.write_cell(row, &mut bytes));
            starts.push(bytes.len());
        }
        // In a pass of its own: hashing bytes that were just written piecemeal stalls the CPU.
        marks.extend(starts.windows(2).map(|ends| {
            let fingerprint = xxh3_64(&bytes[ends[0]..ends[1]]);
            Mark { slice: (fingerprint >> 32) as i64 % SHARDS, fingerprint }
        }));
        for (mark, slice) in marks.iter_mut().zip(self.time_slices(block).into_iter().flatten()) {
            mark.slice = slice;
        }
        Ok(Keys { bytes, starts, marks })
    }

    /// The slice of each row, if the key has a time and the block has it in the same type.
    pub fn time_slices<'a>(&'a self, block: &'a Block) -> Option<impl Iterator<Item = i64> + 'a> {
        let time = self.time.as_ref()?;
        Some(time.slices(column(block, &time.field).ok()?))
    }

    fn columns<'a>(&self, block: &'a Block) -> Result<Vec<&'a Column>, Fault> {
        self.fields.iter().map(|field| column(block, field)).collect()
    }
}

fn column<'a>(block: &'a Block, field: &Field) -> Result<&'a Column, Fault> {
    let found = block.column(&field.name).filter(|(theirs, _)| theirs.data_type == field.data_type);
    let lacking = || Fault::held(format!("rows lack the key column {:?}", field.name));
    found.map(|(_, column)| column).ok_or_else(lacking)
}

/// The key of each row of a block.
pub(super) struct Keys {
    bytes: Vec<u8>,
    starts: Vec<usize>,
    pub marks: Vec<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mark {
    pub slice: i64,
    pub fingerprint: u64,
}

impl Keys {
    pub fn of(&self, row: usize) -> &[u8] {
        &self.bytes[self.starts[row]..self.starts[row + 1]]
    }

    /// The rows, ordered by slice and so that [`Self::runs`] finds those with equal keys.
    pub fn order(&self) -> Vec<usize> {
        let mut rows = Vec::from_iter(self.marks.iter().copied().zip(0..));
        rows.sort_unstable_by_key(|(mark, _)| mark.rank());
        for twins in rows.chunk_by_mut(|a, b| a.0 == b.0).filter(|twins| twins.len() > 1) {
            twins.sort_unstable_by_key(|(_, row)| (self.of(*row), *row));
        }
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// For each distinct key, its rows.
    pub fn runs<'a>(&self, order: &'a [usize]) -> Vec<&'a [usize]> {
        let same = |a: usize, b: usize| self.marks[a] == self.marks[b] && self.of(a) == self.of(b);
        order.chunk_by(|a, b| same(*a, *b)).collect()
    }
}

impl Mark {
    /// Sorts as the mark does, in a comparison without a branch.
    pub fn rank(&self) -> i128 {
        i128::from(self.slice) << 64 | i128::from(self.fingerprint)
    }
}

/// For the benchmark: each distinct key's slice and fingerprint, in the order of a claim.
#[doc(hidden)]
pub fn fingerprints(
    policy: &KeyPolicy,
    table: &TableInfo,
    rows: &Block,
) -> Option<Vec<(i64, u64)>> {
    let keys = Scheme::new(policy, table, "").ok()?.keys(rows).ok()?;
    let order = keys.order();
    let marks = keys.runs(&order).into_iter().map(|rows| keys.marks[rows[0]]);
    Some(marks.map(|mark| (mark.slice, mark.fingerprint)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_share_a_fingerprint_stay_apart() {
        let marks = vec![Mark { slice: 0, fingerprint: 7 }; 4];
        let keys = Keys { bytes: b"baba".to_vec(), starts: vec![0, 1, 2, 3, 4], marks };
        assert_eq!(keys.runs(&keys.order()), [[1, 3], [0, 2]]);
    }
}
