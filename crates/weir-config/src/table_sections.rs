//! `[batch]` and `[tables]`, as written.

use std::num::NonZeroUsize;
use std::str::FromStr;

use serde::Deserialize;
use weir_delivery::TimeUnit;

use crate::values::{Optional, Size, Span, Text, choice, one_of};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    pub ack: Optional<Ack>,
    pub max_delay: Optional<Span>,
    pub max_rows: Option<NonZeroUsize>,
    pub max_bytes: Optional<Size>,
    pub journal_quota: Optional<Size>,
}

/// Serde cannot refuse unknown keys through a flattened struct, so [`Batch`]'s stand here again.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub key: Option<Vec<Text<String>>>,
    pub lookup: Optional<String>,
    pub time: Optional<String>,
    pub time_unit: Optional<Unit>,
    pub horizon: Optional<Span>,
    pub verify: Optional<Verify>,
    pub dedup: Optional<Dedup>,
    pub version: Optional<String>,
    pub ignore: Option<Vec<Text<String>>>,
    pub views: Optional<Views>,
    pub on_conflict: Optional<OnConflict>,
    pub deleted: Optional<String>,
    pub tombstone_ttl: Optional<Span>,
    pub ack: Optional<Ack>,
    pub max_delay: Optional<Span>,
    pub max_rows: Option<NonZeroUsize>,
    pub max_bytes: Optional<Size>,
    pub journal_quota: Optional<Size>,
}

#[derive(Clone, Copy, Debug)]
pub struct Unit(pub TimeUnit);

impl FromStr for Unit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use TimeUnit::{Microseconds, Milliseconds, Nanoseconds, Seconds};
        let units =
            [("s", Seconds), ("ms", Milliseconds), ("us", Microseconds), ("ns", Nanoseconds)];
        one_of(text, &units).map(Self)
    }
}

choice!(
    /// When a client gets its reply.
    Ack { "journal" => Journal, "redis" => Redis, "commit" => Commit }
);
choice!(Verify { "suspects" => Suspects, "all" => All });
choice!(Dedup { "enforce" => Enforce, "shadow" => Shadow });
choice!(Views { "exact" => Exact, "append" => Append });
choice!(OnConflict { "replace" => Replace, "merge" => Merge });
