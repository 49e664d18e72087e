//! Reads dates and times, and takes them apart.

use jiff::civil::Date;

use super::numbers::{Numbers, fits};
use super::zone::{DAY_SECONDS, DAYS, HOUR_SECONDS, Zone};
use crate::types::DataType;

/// What the numbers of a date or time type count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clock {
    Days,
    Seconds,
    /// So many to a second.
    Ticks(i64),
}

impl Clock {
    pub fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Date | DataType::Date32 => Some(Self::Days),
            DataType::DateTime { .. } => Some(Self::Seconds),
            DataType::DateTime64 { scale, .. } => Some(Self::Ticks(10_i64.pow((*scale).into()))),
            _ => None,
        }
    }

    /// Seconds since 1970.
    pub fn time(self, value: i128, zone: &mut Zone<'_>) -> Option<i64> {
        let value = value as i64;
        match self {
            // A `Date` and a `Date32` differ on a 1970-01-01 that starts before the epoch.
            Self::Days => zone.midnight(value).filter(|time| value != 0 || *time >= 0),
            Self::Seconds => Some(value),
            // Before the epoch, older servers round a fraction up and newer ones down.
            Self::Ticks(second) => (value >= 0 || value % second == 0).then(|| value / second),
        }
    }

    /// Days since 1970 on the wall calendar.
    pub fn day(self, value: i128, zone: &mut Zone<'_>) -> Option<i64> {
        Some(self.local(value, zone)?.div_euclid(DAY_SECONDS))
    }

    fn local(self, value: i128, zone: &mut Zone<'_>) -> Option<i64> {
        if self == Self::Days {
            return DAYS.contains(&(value as i64)).then(|| value as i64 * DAY_SECONDS);
        }
        let time = self.time(value, zone)?;
        zone.local(time)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum DatePart {
    Timestamp,
    YearMonth,
    YearMonthDay,
    DateAndTime,
    Year,
    Quarter,
    Month,
    IsoYear,
    IsoWeek,
    DayOfYear,
    DayOfMonth,
    DayOfWeek,
    Hour,
    Minute,
    Second,
}

impl DatePart {
    fn bytes(self) -> usize {
        match self {
            Self::DateAndTime => 8,
            Self::Timestamp | Self::YearMonth | Self::YearMonthDay => 4,
            Self::Year | Self::IsoYear | Self::DayOfYear => 2,
            _ => 1,
        }
    }

    /// `second` counts from midnight on the wall clock.
    fn of(self, date: Date, second: i64) -> Option<i64> {
        let year_month = i64::from(date.year()) * 100 + i64::from(date.month());
        let year_month_day = year_month * 100 + i64::from(date.day());
        let (hour, minute, second) = (second / HOUR_SECONDS, second / 60 % 60, second % 60);
        Some(match self {
            Self::Timestamp => return None,
            Self::YearMonth => year_month,
            Self::YearMonthDay => year_month_day,
            Self::DateAndTime => ((year_month_day * 100 + hour) * 100 + minute) * 100 + second,
            Self::Year => date.year().into(),
            Self::Quarter => ((date.month() + 2) / 3).into(),
            Self::Month => date.month().into(),
            Self::IsoYear => date.iso_week_date().year().into(),
            Self::IsoWeek => date.iso_week_date().week().into(),
            Self::DayOfYear => date.day_of_year().into(),
            Self::DayOfMonth => date.day().into(),
            Self::DayOfWeek => date.weekday().to_monday_one_offset().into(),
            Self::Hour => hour,
            Self::Minute => minute,
            Self::Second => second,
        })
    }
}

pub(super) fn extract(from: &Numbers, part: DatePart, zone: &mut Zone<'_>) -> Option<Numbers> {
    let (clock, result) = (Clock::of(&from.data_type)?, DataType::UInt { bytes: part.bytes() });
    match (part, clock) {
        // Whether a date stands for its midnight in UTC or in the zone varies by version.
        (
            DatePart::Timestamp | DatePart::Hour | DatePart::Minute | DatePart::Second,
            Clock::Days,
        ) => None,
        (DatePart::DateAndTime, Clock::Days) => None,
        (DatePart::Timestamp, _) => from.map(result, |value| {
            Some(clock.time(value, zone)?.into()).filter(|time| fits(*time, false, 4))
        }),
        _ => from.map(result, |value| {
            let local = clock.local(value, zone)?;
            // Older servers count seconds as if every offset were in whole minutes.
            if matches!(part, DatePart::Second) && (local - clock.time(value, zone)?) % 60 != 0 {
                return None;
            }
            let date = zone.date(local.div_euclid(DAY_SECONDS))?;
            part.of(date, local.rem_euclid(DAY_SECONDS)).map(i128::from)
        }),
    }
}
