//! The filter slice that a row's event time falls in.

use std::ops::Range;

use weir_columns::{Column, DataType, Field};

use crate::fault::Fault;
use crate::policy::TimeUnit;

/// For a NULL or absurd time. It is never created, so its keys are always looked up.
const NO_SLICE: i64 = i64::MIN;
const UNITS: [TimeUnit; 4] =
    [TimeUnit::Seconds, TimeUnit::Milliseconds, TimeUnit::Microseconds, TimeUnit::Nanoseconds];
/// Where an inferred unit gives way to the next. 10^11 is the year 5138 in seconds, and 1973 in
/// milliseconds.
const LANE_ENDS: [i128; 3] = [10_i128.pow(11), 10_i128.pow(14), 10_i128.pow(17)];

/// Slices of event time: a minute each, or a day for dates.
///
/// A slice's number is four times its index plus a lane. An integer's unit may be inferred from its
/// size, and then each unit has a lane, so that a slice is always one range of stored values.
#[derive(Clone)]
pub struct TimeColumn {
    pub field: Field,
    /// Stored units per slice. `None` where the lane says.
    ticks: Option<i128>,
    pub seconds: i64,
}

impl TimeColumn {
    pub const LANES: i64 = UNITS.len() as i64;

    pub(crate) fn new(field: &Field, unit: Option<TimeUnit>) -> Result<Self, Fault> {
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

    /// The slice of each value.
    pub(super) fn slices<'a>(&'a self, column: &'a Column) -> impl Iterator<Item = i64> + 'a {
        let signed = self.field.data_type.non_null().is_signed_integer();
        // Neighbours mostly share a slice, which saves a division of 128 bits.
        let (mut slice, mut values) = (NO_SLICE, 0..0);
        (0..column.len()).map(move |row| {
            let Some(value) = column.integer(row, signed) else { return NO_SLICE };
            if !values.contains(&value) {
                slice = self.slice(value);
                values = if slice == NO_SLICE { 0..0 } else { in_lane(self.values(slice), value) };
            }
            slice
        })
    }

    fn slice(&self, value: i128) -> i64 {
        let larger = LANE_ENDS.iter().filter(|end| value >= **end).count();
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

    /// Whether some of a slice lies within `seconds` of the time `now`, before or after it.
    pub fn is_near(&self, slice: i64, now: i64, seconds: i64) -> bool {
        let age = now.saturating_sub(self.start(slice));
        (-seconds..seconds.saturating_add(self.seconds)).contains(&age)
    }

    /// The slice that holds the time `seconds`, in the lane of `like`.
    pub fn at(&self, seconds: i64, like: i64) -> i64 {
        seconds.div_euclid(self.seconds) * Self::LANES + like.rem_euclid(Self::LANES)
    }
}

/// Cuts a slice's values off where those around `value` would be taken for another unit.
fn in_lane(values: Range<i128>, value: i128) -> Range<i128> {
    let cut = |values: Range<i128>, end: i128| {
        if value < end {
            values.start..values.end.min(end)
        } else {
            values.start.max(end)..values.end
        }
    };
    LANE_ENDS.into_iter().fold(values, cut)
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

    #[test]
    fn a_values_slice_does_not_depend_on_its_neighbours() {
        let field = Field::new("t", "Int64").unwrap();
        let edges = [0, 60, LANE_ENDS[0], LANE_ENDS[1], LANE_ENDS[2], i64::MAX.into()];
        let values = edges.map(|edge| [edge - 1, edge, edge - 1]).concat();
        let mut column = Column::new(&field.data_type);
        values.iter().for_each(|value| column.push_scalar(&value.to_le_bytes()[..8]));
        for unit in [None, Some(TimeUnit::Seconds), Some(TimeUnit::Nanoseconds)] {
            let time = TimeColumn::new(&field, unit).unwrap();
            assert!(time.slices(&column).eq(values.iter().map(|value| time.slice(*value))));
        }
    }
}
