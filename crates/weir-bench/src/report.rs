//! The result of a run, for people and as JSON.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use indicatif::HumanCount;
use serde::Serialize;

use crate::load::Load;
use crate::totals::Totals;

#[derive(Serialize)]
pub struct Report {
    url: String,
    table: String,
    format: &'static str,
    senders: usize,
    rows_per_insert: usize,
    /// The INSERTs a second that an open loop aimed at.
    rate: Option<f64>,
    started_unix_ms: u64,
    /// Until the last reply.
    seconds: f64,
    inserts: u64,
    retries: u64,
    /// Acknowledged rows, duplicates included.
    pub rows: u64,
    duplicates: u64,
    inserts_per_second: f64,
    rows_per_second: f64,
    latency_ms: Latencies,
    /// What the table must hold.
    pub expected: Totals,
    pub check: Option<Check>,
    /// Why the run failed, if it did.
    pub error: Option<String>,
}

#[derive(Serialize)]
struct Latencies {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

#[derive(Serialize)]
pub struct Check {
    pub passed: bool,
    pub found: Totals,
    /// From the first INSERT until the last row was in the table.
    pub seconds: f64,
    pub rows_per_second: f64,
}

impl Report {
    pub fn new(load: &Load, started_unix_ms: u64, spent: Duration) -> Self {
        let (options, tally, seconds) = (&load.options, load.tally(), spent.as_secs_f64());
        let inserts = tally.latencies.len();
        let rows = inserts * options.shape.rows() as u64;
        Self {
            url: options.url.to_string(),
            table: options.table.name.clone(),
            format: load.format.name(),
            senders: options.pace.senders,
            rows_per_insert: options.shape.rows(),
            rate: options.pace.rate,
            started_unix_ms,
            seconds,
            inserts,
            retries: tally.retries,
            rows,
            duplicates: rows - tally.distinct.rows,
            inserts_per_second: inserts as f64 / seconds,
            rows_per_second: rows as f64 / seconds,
            latency_ms: Latencies::new(&tally.latencies),
            expected: tally.distinct,
            check: None,
            error: None,
        }
    }
}

impl Latencies {
    fn new(microseconds: &Histogram<u64>) -> Self {
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0]
            .map(|quantile| microseconds.value_at_quantile(quantile) as f64 / 1000.0);
        Self { p50, p90, p99, p999, max }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { url, senders, rows_per_insert, format, seconds, .. } = self;
        let pace = self.rate.map_or("closed loop".into(), |rate| format!("{rate} INSERTs/s"));
        writeln!(f, "{url}: {senders} senders, {rows_per_insert} {format} rows each, {pace}\n")?;
        let [inserts, rows, duplicates, retries] =
            [self.inserts, self.rows, self.duplicates, self.retries].map(HumanCount);
        writeln!(f, "acknowledged  {inserts} INSERTs, {rows} rows in {seconds:.2} s")?;
        writeln!(f, "              {duplicates} duplicate rows, {retries} retries")?;
        let [inserts, rows] = [self.inserts_per_second, self.rows_per_second].map(rounded);
        writeln!(f, "rate          {inserts} INSERTs/s, {rows} rows/s")?;
        let Latencies { p50, p90, p99, p999, max } = self.latency_ms;
        let tail = format!("p99 {p99:.2}   p99.9 {p999:.2}   max {max:.2}");
        writeln!(f, "reply, ms     p50 {p50:.2}   p90 {p90:.2}   {tail}")?;
        match &self.check {
            None => write!(f, "check         not made"),
            Some(Check { passed: true, found, seconds, rows_per_second }) => {
                let rate = rounded(*rows_per_second);
                writeln!(f, "stored        {rate} rows/s, the last after {seconds:.2} s")?;
                write!(f, "check         passed: {found}")
            }
            Some(Check { found, .. }) => {
                writeln!(f, "check         FAILED")?;
                write!(f, "  expected    {}\n  found       {found}", self.expected)
            }
        }
    }
}

fn rounded(number: f64) -> HumanCount {
    HumanCount(number.round() as u64)
}
