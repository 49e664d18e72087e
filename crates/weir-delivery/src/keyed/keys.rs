//! Business keys: their bytes, their fingerprints and the filter slices that they fall in.

use std::ops::Range;

use weir_columns::{Block, DataType, Field, Put};
use weir_upstream::{ColumnDefault, TableInfo};
use xxhash_rust::xxh3::xxh3_64;

use crate::fault::Fault;
use crate::{KeyPolicy, TimeUnit};

/// Changes whenever this file would give a key another fingerprint or slice.
const SCHEME_VERSION: u8 = 1;
pub(super) const SHARDS: i64 = 64;
/// For a NULL or absurd time. It is never created, so its keys are always looked up.
const NO_SLICE: i64 = i64::MIN;
const UNITS: [TimeUnit; 4] =
    [TimeUnit::Seconds, TimeUnit::Milliseconds, TimeUnit::Microseconds, TimeUnit::Nanoseconds];

/// A table's key, with the types that its columns have now.
#[derive(Clone)]
pub(super) struct Scheme {
    pub fields: Vec<Field>,
    pub time: Option<TimeColumn>,
    /// Differs whenever a key could have another fingerprint, slice or table.
    pub definition: u64,
}

impl Scheme {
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
        Ok(Self { fields, time, definition: xxh3_64(&definition) })
    }

    /// The key columns of a block, in the key's order.
    pub fn project(&self, block: &Block, rows: &[usize]) -> Result<Block, Fault> {
        let mut keys = Block::new(self.fields.clone());
        for (field, column) in self.fields.iter().zip(&mut keys.columns) {
            match block.column(&field.name) {
                Some((theirs, from)) if theirs.data_type == field.data_type => {
                    column.extend_from(from, rows);
                }
                _ => return Err(Fault::held(format!("rows lack the key column {:?}", field.name))),
            }
        }
        Ok(keys)
    }

    pub fn keys(&self, block: &Block) -> Result<Keys, Fault> {
        let block = self.project(block, &Vec::from_iter(0..block.rows()))?;
        let time =
            self.time.as_ref().and_then(|time| Some((time, block.column(&time.field.name)?.1)));
        let mut keys = Keys { bytes: Vec::new(), starts: vec![0], marks: Vec::new() };
        for row in 0..block.rows() {
            block.columns.iter().for_each(|column| column.write_cell(row, &mut keys.bytes));
            keys.starts.push(keys.bytes.len());
            let fingerprint = xxh3_64(keys.of(row));
            let slice = match time {
                Some((time, column)) => column
                    .integer(row, time.field.data_type.non_null().is_signed_integer())
                    .map_or(NO_SLICE, |value| time.slice(value)),
                None => (fingerprint >> 32) as i64 % SHARDS,
            };
            keys.marks.push(Mark { slice, fingerprint });
        }
        Ok(keys)
    }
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
        let mut rows = Vec::from_iter(0..self.marks.len());
        rows.sort_unstable_by(|a, b| {
            self.marks[*a]
                .cmp(&self.marks[*b])
                .then_with(|| (self.of(*a), a).cmp(&(self.of(*b), b)))
        });
        rows
    }

    /// For each distinct key, its rows.
    pub fn runs<'a>(&self, order: &'a [usize]) -> Vec<&'a [usize]> {
        order.chunk_by(|a, b| self.of(*a) == self.of(*b)).collect()
    }
}

/// Slices of event time: a minute each, or a day for dates.
///
/// A slice's number is four times its index plus a lane. An integer's unit may be inferred from its
/// size, and then each unit has a lane, so that a slice is always one range of stored values.
#[derive(Clone)]
pub(super) struct TimeColumn {
    pub field: Field,
    /// Stored units per slice. `None` where the lane says.
    ticks: Option<i128>,
    pub seconds: i64,
}

impl TimeColumn {
    pub const LANES: i64 = UNITS.len() as i64;

    fn new(field: &Field, unit: Option<TimeUnit>) -> Result<Self, Fault> {
        let (ticks, seconds) = match field.data_type.non_null() {
            DataType::Date | DataType::Date32 => (Some(1), 86_400),
            DataType::DateTime { .. } => (Some(60), 60),
            DataType::DateTime64 { scale, .. } => (Some(60 * 10_i128.pow((*scale).into())), 60),
            DataType::Int { bytes: ..=8 } | DataType::UInt { bytes: ..=8 } => {
                (unit.map(minute), 60)
            }
            _ => {
                let name = &field.name;
                return Err(Fault::held(format!("time = {name:?} is no date, time or integer")));
            }
        };
        Ok(Self { field: field.clone(), ticks, seconds })
    }

    fn slice(&self, value: i128) -> i64 {
        // 10^11 is the year 5138 in seconds, and 1973 in milliseconds.
        let larger = [11, 14, 17].iter().filter(|digits| value >= 10_i128.pow(**digits)).count();
        let lane = if self.ticks.is_some() { 0 } else { larger as i64 };
        let number =
            value.div_euclid(self.ticks(lane)) * i128::from(Self::LANES) + i128::from(lane);
        i64::try_from(number).unwrap_or(NO_SLICE)
    }

    fn ticks(&self, slice: i64) -> i128 {
        self.ticks.unwrap_or(minute(UNITS[slice.rem_euclid(Self::LANES) as usize]))
    }

    /// The stored values that fall in a slice.
    pub fn values(&self, slice: i64) -> Range<i128> {
        let start = i128::from(slice.div_euclid(Self::LANES)) * self.ticks(slice);
        start..start + self.ticks(slice)
    }

    /// When a slice starts, in seconds since 1970.
    pub fn start(&self, slice: i64) -> i64 {
        slice.div_euclid(Self::LANES).saturating_mul(self.seconds)
    }

    /// The slice that holds the time `seconds`, in the lane of `like`.
    pub fn at(&self, seconds: i64, like: i64) -> i64 {
        seconds.div_euclid(self.seconds) * Self::LANES + like.rem_euclid(Self::LANES)
    }
}

fn minute(unit: TimeUnit) -> i128 {
    60 * 1000_i128.pow(unit as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_lies_in_the_range_that_warms_its_slice() {
        let now = 1_798_190_000_i128;
        for (type_name, unit, value) in [
            ("UInt32", None, now),
            ("UInt64", None, now * 1000 + 999),
            ("Int64", None, now * 1_000_000),
            ("UInt64", None, now * 1_000_000_000),
            ("UInt64", Some(TimeUnit::Milliseconds), now * 1000),
            ("DateTime", None, now),
            ("DateTime64(2)", None, now * 100),
            ("Date", None, now / 86_400),
        ] {
            let time = TimeColumn::new(&Field::new("t", type_name).unwrap(), unit).unwrap();
            let slice = time.slice(value);
            let values = time.values(slice);
            assert!(values.contains(&value), "{type_name}");
            assert_eq!([time.slice(values.start), time.slice(values.end - 1)], [slice; 2]);
            assert_ne!(time.slice(values.end), slice);
            assert_eq!(time.at(now as i64, slice), slice, "{type_name}");
        }
    }
}
