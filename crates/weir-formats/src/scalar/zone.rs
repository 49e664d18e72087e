//! Turns a local time into UTC, where the server is certain to do the same.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::calendar::DAY_SECONDS;

/// The server's tables hold a change of the clocks only to the quarter of an hour.
const GRAIN_SECONDS: i64 = 15 * 60;
/// 2038. From then on, every zone only repeats a yearly rule.
const LAST_CHANGE_SECONDS: i64 = i32::MAX as i64;
/// The mean of the Gregorian calendar.
const YEAR_SECONDS: i64 = 31_556_952;

/// Zones whose rules differ between the database of ClickHouse 25.3 (2025a) and the bundled one,
/// with the years in which the two agree.
const REVISED: &[(&str, Range<i64>)] = &[
    ("Africa/Casablanca Africa/El_Aaiun", 1970..2026),
    ("America/Bogota", 1994..2300),
    ("America/Edmonton America/Inuvik America/Yellowknife Canada/Mountain", 1970..2026),
    ("America/Ensenada America/Santa_Isabel America/Tijuana Mexico/BajaNorte", 1977..2300),
    ("America/Rainy_River America/Winnipeg Canada/Central", 1970..2026),
    ("America/Vancouver Canada/Pacific", 1970..2026),
    ("Asia/Tehran Iran", 1980..2300),
    ("Europe/Chisinau Europe/Tiraspol", 1970..2022),
];

#[derive(Debug)]
pub(crate) enum Zone {
    Utc,
    Ruled { rules: TimeZone, certain: Range<i64> },
    Unknown,
}

impl Zone {
    pub fn named(name: &str) -> Self {
        if matches!(name, "UTC" | "Etc/UTC") {
            return Self::Utc;
        }
        let Ok(rules) = TimeZoneDatabase::bundled().get(name) else {
            return Self::Unknown;
        };
        let mut certain = certain_since(&rules)..i64::MAX;
        let revised = REVISED.iter().find(|(names, _)| names.split(' ').any(|zone| zone == name));
        if let Some((_, years)) = revised {
            let start_of = |year| (year - 1970) * YEAR_SECONDS;
            certain = certain.start.max(start_of(years.start))..start_of(years.end);
        }
        Self::Ruled { rules, certain }
    }

    /// `local` counts seconds as if the zone were UTC. A time that the clocks skip or repeat gives
    /// `None`.
    pub(super) fn to_utc(&self, local: i64) -> Option<i64> {
        let rules = match self {
            Self::Utc => return Some(local),
            Self::Ruled { rules, certain } if certain.contains(&local) => rules,
            _ => return None,
        };
        let clock = Offset::UTC.to_datetime(Timestamp::from_second(local).ok()?);
        match rules.to_ambiguous_timestamp(clock).offset() {
            AmbiguousOffset::Unambiguous { offset } => Some(local - i64::from(offset.seconds())),
            _ => None,
        }
    }
}

/// Builds of the zone database disagree before 1970, and the server rounds an odd change.
fn certain_since(rules: &TimeZone) -> i64 {
    let changes = rules.following(Timestamp::UNIX_EPOCH);
    let last_odd = changes
        .map(|change| (change.timestamp().as_second(), i64::from(change.offset().seconds())))
        .take_while(|(at, _)| *at < LAST_CHANGE_SECONDS)
        .filter(|(at, offset)| at % GRAIN_SECONDS != 0 || offset % GRAIN_SECONDS != 0)
        .last();
    last_odd.map_or(-DAY_SECONDS, |(at, _)| at + 2 * DAY_SECONDS)
}
