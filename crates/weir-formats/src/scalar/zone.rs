//! Turns a local time into UTC, where the server is certain to do the same.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::calendar::DAY_SECONDS;

#[derive(Debug)]
pub(crate) enum Zone {
    Utc,
    Ruled(TimeZone),
    Unknown,
}

impl Zone {
    pub fn named(name: &str) -> Self {
        if matches!(name, "UTC" | "Etc/UTC") {
            return Self::Utc;
        }
        TimeZoneDatabase::bundled().get(name).map_or(Self::Unknown, Self::Ruled)
    }

    /// `local` counts seconds as if the zone were UTC. A time that the clocks skip or repeat gives
    /// `None`, and so does one before 1970, on which builds of the zone database disagree.
    pub(super) fn to_utc(&self, local: i64) -> Option<i64> {
        let rules = match self {
            Self::Utc => return Some(local),
            Self::Ruled(rules) if local >= -DAY_SECONDS => rules,
            _ => return None,
        };
        let clock = Offset::UTC.to_datetime(Timestamp::from_second(local).ok()?);
        match rules.to_ambiguous_timestamp(clock).offset() {
            AmbiguousOffset::Unambiguous { offset } => Some(local - i64::from(offset.seconds())),
            _ => None,
        }
    }
}
