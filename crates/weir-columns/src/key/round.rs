//! Rounds dates and times down to the start of a period.

use jiff::civil::Date;

use super::calendar::Clock;
use super::convert::{DATE_MAX, DATE_TIME_MAX, date_time, date_time64};
use super::numbers::Numbers;
use super::zone::{DAY_SECONDS, DAYS, HOUR_SECONDS, Zone, date_of, day_of};
use crate::types::DataType;

/// 1970-01-05, in days since 1970.
const FIRST_MONDAY: i64 = 4;
/// The server counts periods of several months from this year.
const FIRST_YEAR: i64 = 1900;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Second,
    Minute,
    Hour,
    Day,
    /// Starts on Monday.
    Week,
    SundayWeek,
    Month,
    Quarter,
    Year,
}

impl Unit {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "second" => Self::Second,
            "minute" => Self::Minute,
            "hour" => Self::Hour,
            "day" => Self::Day,
            "week" => Self::Week,
            "month" => Self::Month,
            "quarter" => Self::Quarter,
            "year" => Self::Year,
            _ => return None,
        })
    }

    /// The length of the units that have only one.
    pub fn seconds(self) -> Option<i64> {
        match self {
            Self::Second => Some(1),
            Self::Minute => Some(60),
            Self::Hour => Some(HOUR_SECONDS),
            _ => None,
        }
    }

    /// The first day of the period of `count` units that holds `day`.
    fn first_day(self, count: i64, day: i64) -> Option<i64> {
        let months = |count: i64| {
            let date = date_of(day)?;
            let month = (i64::from(date.year()) - FIRST_YEAR) * 12 + i64::from(date.month()) - 1;
            let month = floor(month, count);
            Date::new((FIRST_YEAR + month / 12) as i16, (month % 12 + 1) as i8, 1).ok().map(day_of)
        };
        match self {
            Self::Day => Some(floor(day, count)),
            Self::Week => Some(FIRST_MONDAY + floor(day - FIRST_MONDAY, 7 * count)),
            Self::SundayWeek => Some(FIRST_MONDAY - 1 + floor(day - FIRST_MONDAY + 1, 7)),
            Self::Month => months(count),
            Self::Quarter => months(3 * count),
            Self::Year => {
                let year = floor(date_of(day)?.year().into(), count);
                Date::new(year as i16, 1, 1).ok().map(day_of)
            }
            Self::Second | Self::Minute | Self::Hour => None,
        }
    }

    /// The first second of the period of `count` units that holds `time`.
    fn first_second(self, count: i64, time: i64, zone: &mut Zone<'_>) -> Option<i64> {
        let (length, local) = (self.seconds()? * count, zone.local(time)?);
        if self != Self::Hour {
            // Periods count from the epoch. For odd lengths and offsets, and before 1970, they may
            // count from midnight.
            let regular = (local - time) % 60 == 0 && (length % 60 == 0 || 60 % length == 0);
            let either_way = time.rem_euclid(length) == local.rem_euclid(DAY_SECONDS) % length;
            return (regular && (time >= 0 || either_way)).then(|| floor(time, length));
        }
        // Hours count from midnight. Just after a change of the clocks the server has rules of its
        // own, unless all is in whole hours.
        let start = time - local.rem_euclid(DAY_SECONDS) % length;
        let whole_hours = count == 1 && (local - time) % HOUR_SECONDS == 0;
        let settled = zone.last_change() + if whole_hours { 0 } else { HOUR_SECONDS };
        (start >= settled).then_some(start)
    }
}

/// The families of rounding functions, which differ in the types of their results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rounding {
    /// `toStartOfMonth` and its like give a `Date` or a `DateTime`.
    Named,
    /// `toStartOfInterval` keeps its argument's type.
    Interval,
    /// `dateTrunc` is as `Named`, but keeps the range of a `Date32` or a `DateTime64`.
    Truncate,
}

impl Rounding {
    fn result_type(self, from: &DataType, unit: Unit, zone: &Zone<'_>) -> DataType {
        let wide = self == Self::Truncate
            && matches!(from, DataType::Date32 | DataType::DateTime64 { .. });
        let gives_time = unit == Unit::Day || unit.seconds().is_some();
        match (self, from) {
            (Self::Interval, DataType::DateTime { .. }) => date_time(zone),
            (Self::Interval, DataType::DateTime64 { scale, .. }) => date_time64(*scale, zone),
            (Self::Interval, date) => date.clone(),
            _ if gives_time && wide => date_time64(0, zone),
            _ if gives_time => date_time(zone),
            _ if wide => DataType::Date32,
            _ => DataType::Date,
        }
    }
}

/// At the ends of the range of `Date` and `DateTime`, older servers wrap around where newer ones
/// clamp or widen the result. There is no answer for such values.
pub(super) fn down(
    from: &Numbers,
    rounding: Rounding,
    unit: Unit,
    count: i64,
    zone: &mut Zone<'_>,
) -> Option<Numbers> {
    let result = rounding.result_type(&from.data_type, unit, zone);
    let (clock, result_clock) = (Clock::of(&from.data_type)?, Clock::of(&result)?);
    let is_wide = matches!(from.data_type, DataType::Date32 | DataType::DateTime64 { .. });
    // Only these agree on a period that starts before the epoch.
    let clamps = !is_wide && rounding != Rounding::Interval;
    let waits_for_epoch = matches!(
        (rounding, &from.data_type),
        (Rounding::Named, DataType::Date)
            | (Rounding::Named | Rounding::Truncate, DataType::DateTime { .. })
    );
    from.map(result.clone(), |value| {
        let start = if unit.seconds().is_some() {
            let time = clock.time(value, zone).filter(|_| clock != Clock::Days)?;
            unit.first_second(count, time, zone)?
        } else {
            let day = unit.first_day(count, clock.day(value, zone)?)?;
            match result_clock {
                Clock::Days => DAYS.contains(&day).then_some(day)?,
                // A day that starts before the epoch gives way to the first that does not.
                _ if waits_for_epoch && day <= 0 => {
                    zone.midnight(0).filter(|time| *time >= 0).or_else(|| zone.midnight(1))?
                }
                _ => zone.midnight(day).filter(|time| *time >= 0)?,
            }
        };
        let highest = match result_clock {
            Clock::Days if unit == Unit::Day => DATE_TIME_MAX / DAY_SECONDS - 1,
            Clock::Days => DATE_MAX,
            _ => DATE_TIME_MAX,
        };
        // A `Date` is rounded to days through its midnight, which may lie before the epoch.
        let lowest = i64::from(result_clock == Clock::Days && unit == Unit::Day);
        let start = Some(if clamps { start.max(0) } else { start })
            .filter(|start| (lowest..=highest).contains(start))?;
        let start = match result_clock {
            Clock::Ticks(second) => start.checked_mul(second)?,
            _ => start,
        };
        Some(start.into())
    })
}

fn floor(value: i64, step: i64) -> i64 {
    value - value.rem_euclid(step)
}
