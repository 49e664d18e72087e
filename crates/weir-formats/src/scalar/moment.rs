//! `DateTime` and `DateTime64`.

use std::ops::Range;

use weir_columns::Column;

use super::calendar::{DAY_SECONDS, ticks_per_second};
use super::number::{small, split_digits};
use super::rules::Rules;
use super::zone::Zone;
use super::{calendar, number};
use crate::settings::Settings;
use crate::unsure::UnsureCause;

/// From 1900 to 2299 in UTC.
const SECONDS: Range<i64> = -2_208_988_800..10_413_792_000;
/// No version takes a number from here on for seconds.
const YEAR_10000_SECONDS: i64 = 253_402_300_800;

#[derive(Debug)]
pub(crate) struct Moment {
    /// `None` for `DateTime`.
    scale: Option<u8>,
    zone: Option<Zone>,
}

/// A time as it was written.
struct Written {
    seconds: i64,
    ticks: i64,
    /// Whether `seconds` are on the clock of the column's zone, and not in UTC.
    local: bool,
}

impl Moment {
    pub(super) fn new(scale: Option<u8>, zone: &Option<String>) -> Self {
        Self { scale, zone: zone.as_deref().map(Zone::named) }
    }

    pub(super) fn push(&self, ticks: i64, column: &mut Column) -> Result<(), UnsureCause> {
        match self.scale {
            Some(_) => number::put(column, 8, Some(ticks.to_le_bytes())),
            None => number::put(column, 4, u32::try_from(ticks).ok().map(u32::to_le_bytes)),
        }
    }

    pub(super) fn push_nanoseconds(
        &self,
        value: i64,
        column: &mut Column,
    ) -> Result<(), UnsureCause> {
        self.push(value / ticks_per_second(9 - self.scale.unwrap_or(0)), column)
    }

    /// Reads a quoted value, or a field of CSV or TSV.
    pub(super) fn read_text(&self, text: &[u8], rules: Rules<'_>) -> Result<i64, UnsureCause> {
        let settings = rules.settings;
        let written = match split_digits(text).0.len() {
            4 => self.calendar_time(text, settings),
            _ => self.epoch_time(text, settings),
        };
        let Written { mut seconds, ticks, local } = written.ok_or(UnsureCause::Value)?;
        if local {
            let zone = self.zone.as_ref().unwrap_or(rules.server_zone);
            seconds = zone.to_utc(seconds).ok_or(UnsureCause::Zone)?;
        }
        // The best-effort parser of 25.3 subtracts the fraction from a time before 1970.
        let misread = seconds < 0 && ticks > 0 && settings.best_effort_times && !settings.recent;
        self.join(seconds, ticks).filter(|_| !misread).ok_or(UnsureCause::Value)
    }

    /// Reads a number that stands without quotes in JSON or in an SQL literal.
    pub(super) fn read_number(&self, word: &[u8], rules: Rules<'_>) -> Result<i64, UnsureCause> {
        let as_ticks = || number::integer(word, 8, self.scale.is_some())?.first_chunk().copied();
        let as_seconds = || {
            let (digits, rest) = split_digits(word);
            let (ticks, rest) = calendar::split_fraction(rest, self.scale.unwrap_or(0))?;
            self.join(small(digits)?.try_into().ok()?, ticks).filter(|_| rest.is_empty())
        };
        let ticks = match rules.settings.time_numbers_are_ticks {
            true => as_ticks().map(i64::from_le_bytes),
            false => as_seconds(),
        };
        ticks.ok_or(UnsureCause::Value)
    }

    fn join(&self, seconds: i64, ticks: i64) -> Option<i64> {
        let whole = seconds.checked_mul(ticks_per_second(self.scale.unwrap_or(0)))?;
        whole.checked_add(ticks).filter(|_| SECONDS.contains(&seconds))
    }

    fn calendar_time(&self, text: &[u8], settings: &Settings) -> Option<Written> {
        let (day, rest) = calendar::split_day(text)?;
        let midnight = day * DAY_SECONDS;
        let clock = match rest {
            _ if text.len() - rest.len() != "YYYY-MM-DD".len() => return None,
            [] => return Some(Written { seconds: midnight, ticks: 0, local: true }),
            [b' ' | b'T', clock @ ..] => clock,
            _ => return None,
        };
        let (clock, rest) = calendar::split_clock(clock, 2..=2).filter(|c| c.0 < DAY_SECONDS)?;
        let (ticks, rest) = match self.scale {
            None if !settings.best_effort_times => (0, rest),
            scale => calendar::split_fraction(rest, scale.unwrap_or(0))?,
        };
        let offset = match rest {
            [] => 0,
            _ => calendar::offset(rest).filter(|_| settings.best_effort_times)?,
        };
        Some(Written { seconds: midnight + clock - offset, ticks, local: rest.is_empty() })
    }

    /// The best-effort parser goes by the number of digits, and takes other counts for dates. The
    /// basic one takes a number for ticks if it is too large for seconds.
    fn epoch_time(&self, text: &[u8], settings: &Settings) -> Option<Written> {
        let (digits, rest) = split_digits(text);
        let value = i64::try_from(small(digits).filter(|_| digits[0] != b'0')?).ok()?;
        let (best_effort, scale) = (settings.best_effort_times, self.scale.unwrap_or(0));
        let unit = match digits.len() {
            9 | 10 => 0,
            13 if best_effort => 3,
            16 | 19 if best_effort && settings.recent => digits.len() as u8 - 10,
            _ if !best_effort && value >= YEAR_10000_SECONDS => self.scale?,
            _ => return None,
        };
        let (seconds, part) = (value / ticks_per_second(unit), value % ticks_per_second(unit));
        let takes_fraction = unit == 0 && self.scale.is_some() && (!best_effort || settings.recent);
        let (ticks, rest) = match takes_fraction {
            true => calendar::split_fraction(rest, scale)?,
            false => (part * ticks_per_second(scale) / ticks_per_second(unit), rest),
        };
        rest.is_empty().then_some(Written { seconds, ticks, local: false })
    }
}
