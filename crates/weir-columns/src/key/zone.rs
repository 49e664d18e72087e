//! Wall-clock time in one zone.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

pub(super) const HOUR_SECONDS: i64 = 3600;
pub(super) const DAY_SECONDS: i64 = 86_400;
/// The years 1900 to 2299 in days since 1970, less a day at each end. At and beyond the ends of its
/// calendar the server is irregular.
pub(super) const DAYS: Range<i64> = -25_566..120_529;
const EPOCH: Date = Date::constant(1970, 1, 1);

/// Remembers its last answers, because neighbouring rows are mostly close in time.
pub(super) struct Zone<'a> {
    pub name: &'a str,
    /// `None` for an unknown zone, which matters only once a local time is asked for.
    rules: Option<TimeZone>,
    /// The seconds during which `offset` holds.
    span: Range<i64>,
    offset: i64,
    midnight: Option<(i64, i64)>,
    date: (i64, Date),
}

impl<'a> Zone<'a> {
    pub fn named(name: &'a str) -> Self {
        let rules = TimeZone::get(name).ok();
        Self { name, rules, span: 0..0, offset: 0, midnight: None, date: (0, EPOCH) }
    }

    /// The wall clock at `time`, in seconds since it showed the start of 1970.
    pub fn local(&mut self, time: i64) -> Option<i64> {
        if !self.span.contains(&time) {
            let rules = self.rules.as_ref()?;
            let (at, next) =
                (Timestamp::from_second(time).ok()?, Timestamp::from_second(time + 1).ok()?);
            let start = rules.preceding(next).next().map(|change| change.timestamp().as_second());
            let end = rules.following(at).next().map(|change| change.timestamp().as_second());
            self.span = start.unwrap_or(Timestamp::MIN.as_second())
                ..end.unwrap_or(Timestamp::MAX.as_second());
            self.offset = rules.to_offset(at).seconds().into();
        }
        Some(time + self.offset).filter(|local| DAYS.contains(&local.div_euclid(DAY_SECONDS)))
    }

    /// When the clocks last changed, as of the time last given to [`Self::local`].
    pub fn last_change(&self) -> i64 {
        self.span.start
    }

    /// As [`date_of`].
    pub fn date(&mut self, day: i64) -> Option<Date> {
        if self.date.0 != day {
            self.date = (day, date_of(day)?);
        }
        Some(self.date.1)
    }

    /// The first second of a day.
    pub fn midnight(&mut self, day: i64) -> Option<i64> {
        if self.midnight.is_none_or(|(known, _)| known != day) {
            let start = self.rules.as_ref()?.to_timestamp(date_of(day)?.into()).ok()?;
            self.midnight = Some((day, start.as_second()));
        }
        self.midnight.map(|(_, start)| start)
    }
}

pub(super) fn date_of(day: i64) -> Option<Date> {
    let start = Timestamp::from_second(day * DAY_SECONDS).ok().filter(|_| DAYS.contains(&day))?;
    Some(jiff::tz::Offset::UTC.to_datetime(start).date())
}

pub(super) fn day_of(date: Date) -> i64 {
    date.duration_since(EPOCH).as_secs() / DAY_SECONDS
}
