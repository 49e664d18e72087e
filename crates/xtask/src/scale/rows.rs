//! Queries that make the rows, so that ClickHouse does the generating.

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

/// The key of the events table, and an amount. Rows this narrow let the filter's cost show.
pub const DEFINITION: &str = "(settle_ms UInt64, id String, rev Int8, amount Decimal(20, 8)) \
     ENGINE = MergeTree PARTITION BY toYYYYMMDD(toDateTime(settle_ms / 1000)) \
     ORDER BY (settle_ms, id, rev)";

const MINUTE_MS: u64 = 60_000;

pub struct Rows {
    /// Per second of event time.
    pub rate: u64,
    /// The start of the minute in which it was made.
    origin_ms: u64,
}

impl Rows {
    pub fn new(rate: u64) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { rate, origin_ms: now.as_secs() / 60 * MINUTE_MS }
    }

    /// Rows from before the run, numbered from the latest backwards.
    pub fn history(&self, numbers: Range<u64>) -> String {
        // Well clear of the minutes that weir takes for the present.
        let end_ms = self.origin_ms - 30 * MINUTE_MS;
        select(&format!("{end_ms} - 1 - intDiv(number * 1000, {})", self.rate), numbers)
    }

    /// The filter's slice for a second of the stream: four to a minute, the second for milliseconds.
    pub fn slice(&self, second: u64) -> u64 {
        (self.origin_ms / MINUTE_MS + 1 + second / 60) * 4 + 1
    }

    /// One second of the stream, which lies in the minutes that weir warms ahead of the clock.
    pub fn second(&self, second: u64) -> String {
        let start_ms = self.origin_ms + MINUTE_MS;
        let time = format!("{start_ms} + intDiv(number * 1000, {})", self.rate);
        select(&time, second * self.rate..(second + 1) * self.rate)
    }
}

fn select(time: &str, numbers: Range<u64>) -> String {
    format!(
        "SELECT toUInt64({time}) AS settle_ms, leftPad(hex(intHash64(number + settle_ms)) || \
         hex(number), 24, '0') AS id, toInt8(1) AS rev, \
         CAST(number % 1000, 'Decimal(20, 8)') AS amount FROM numbers({}, {})",
        numbers.start,
        numbers.end - numbers.start
    )
}
