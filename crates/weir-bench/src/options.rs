//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;

use crate::client::Url;
use crate::rows::Format;

/// The batch size of DataX and of other JDBC copy jobs.
const JDBC_ROWS: usize = 2048;
const DURATION_MAX: Duration = Duration::from_secs(365 * 86_400);

const EXAMPLES: &str = "Examples:
  weir bench
  weir bench http://127.0.0.1:8123 --rate 124 --duration 1m
  weir bench tls://db.example.com:9440 --user loader --rows 2048
  weir bench --duplicates 5% --late 1% --json

weir drops duplicates only if the table has a key:
  weir serve --key default.weir_bench=settle_ms,id,rev

The exit status is 1 if an INSERT fails for good, or the table differs from what was acknowledged.";

#[derive(Clone, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Where to send: http://, https://, or tcp:// and tls:// for the native protocol
    #[arg(default_value = "http://127.0.0.1:8124")]
    pub(crate) url: Url,
    /// Print the result as JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) pace: Pace,
    #[command(flatten)]
    pub(crate) shape: Shape,
    #[command(flatten)]
    pub(crate) table: TableOptions,
    #[command(flatten)]
    pub(crate) connection: ConnectionOptions,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Load")]
pub(crate) struct Pace {
    /// How many INSERTs are under way at once
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = count(10_000))]
    pub senders: usize,
    /// INSERTs a second, on a fixed schedule [default: each sender waits only for its reply]
    #[arg(long, value_name = "N", value_parser = rate)]
    pub rate: Option<f64>,
    /// How long to send, such as 500ms, 30s or 2h
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub duration: Duration,
    /// Send this many INSERTs, however long it takes
    #[arg(long, value_name = "N", conflicts_with = "duration", value_parser = count(1 << 40))]
    pub inserts: Option<usize>,
    /// Threads that the senders share
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count(256))]
    pub threads: usize,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "INSERTs")]
pub(crate) struct Shape {
    /// Rows in each INSERT
    #[arg(long, value_name = "N", default_value_t = 19, value_parser = count(1_000_000))]
    rows: usize,
    /// [default: JSONEachRow, or Native on the native protocol]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Batches as a JDBC copy job sends them: 2,048 TabSeparated rows and no token
    #[arg(long, conflicts_with_all = ["rows", "format"])]
    jdbc: bool,
    /// The share of rows that repeat one acknowledged earlier, such as 0.05 or 5%
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
    pub duplicates: f64,
    /// The share of new rows that are up to two weeks old
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
    pub late: f64,
    /// Send the rows that follow from this Unix time in ms, so that a second run repeats the first
    #[arg(long, value_name = "MS", requires = "inserts", conflicts_with = "duplicates")]
    #[arg(value_parser = clap::value_parser!(u64).range(1_000_000_000_000..9_000_000_000_000))]
    pub replay_from: Option<u64>,
    /// Put each INSERT's rows in the order of the sorting key
    #[arg(long)]
    pub sorted: bool,
    /// Send no insert_deduplication_token
    #[arg(long)]
    no_tokens: bool,
    /// Compress the rows, in ClickHouse's LZ4 frames
    #[arg(long)]
    pub compress: bool,
    /// A ClickHouse setting for each INSERT; repeat it for more
    #[arg(long = "setting", value_name = "NAME=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Table")]
pub(crate) struct TableOptions {
    /// The table to create, fill, check and drop
    #[arg(long = "table", value_name = "[DATABASE.]NAME", default_value = "weir_bench")]
    pub name: String,
    /// Add rows to a table that exists, and leave them there
    #[arg(long)]
    pub append: bool,
    /// Do not drop the new table at the end
    #[arg(long)]
    pub keep: bool,
    /// Create and check the table at this URL, past the proxy under test
    #[arg(long, value_name = "URL")]
    pub clickhouse: Option<Url>,
    /// Do not wait for the rows, or compare them with what was acknowledged
    #[arg(long)]
    pub no_check: bool,
    /// Print the table's CREATE statement, and send nothing
    #[arg(long)]
    pub schema: bool,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connections")]
pub(crate) struct ConnectionOptions {
    /// The ClickHouse user
    #[arg(long, default_value = "default")]
    pub user: String,
    /// Its password [default: the environment variable CLICKHOUSE_PASSWORD]
    #[arg(long)]
    pub password: Option<String>,
    /// Trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// Open a connection for each INSERT, as the Kafka sink's default client does
    #[arg(long)]
    pub reconnect: bool,
    /// How long an INSERT may take with its retries, and the check may wait for another row
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    pub timeout: Duration,
}

impl Shape {
    pub fn rows(&self) -> usize {
        if self.jdbc { JDBC_ROWS } else { self.rows }
    }

    /// `None` leaves it to the protocol.
    pub fn format(&self) -> Option<Format> {
        if self.jdbc { Some(Format::TabSeparated) } else { self.format }
    }

    pub fn has_tokens(&self) -> bool {
        !self.no_tokens && !self.jdbc
    }
}

fn count(max: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=max)
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| (0.001..=1e7).contains(rate));
    rate.ok_or("expected a number from 0.001 to 10000000")
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.parse().ok().map(|number: f64| number / whole);
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("expected 0 to 1, or 0% to 100%")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0)];
    let seconds = units.iter().find_map(|(unit, seconds)| {
        text.strip_suffix(unit)?.parse::<f64>().ok().map(|number| number * seconds)
    });
    let parsed = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let usable = parsed.filter(|time| !time.is_zero() && *time <= DURATION_MAX);
    usable.ok_or("expected a time with its unit, such as 500ms, 30s or 2h, of at most a year")
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_outside_their_range_are_refused() {
        assert_eq!([share("5%"), share("0.25"), share("1")], [Ok(0.05), Ok(0.25), Ok(1.0)]);
        assert!(["5", "101%", "-1%", "NaN", ""].into_iter().all(|text| share(text).is_err()));
        assert_eq!(duration("1.5m"), Ok(Duration::from_secs(90)));
        assert_eq!(duration("250ms"), Ok(Duration::from_millis(250)));
        assert!(["10", "0s", "-1s", "1e30h", "s"].into_iter().all(|text| duration(text).is_err()));
        assert!(["0", "inf", "-3"].into_iter().all(|text| rate(text).is_err()));
    }
}
