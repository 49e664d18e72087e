//! A load generator for weir or any ClickHouse endpoint.
//!
//! It creates a table, sends it what a Kafka sink would, and then compares the table with what was
//! acknowledged.

mod client;
mod error;
mod load;
mod options;
mod pace;
mod quote;
mod report;
mod rows;
mod table;
mod totals;

use std::io;
use std::io::Write;
use std::sync::Arc;

pub use error::Error;
use fastrand::Rng;
pub use options::Options;
use tokio::runtime::Builder;
use tokio::signal::ctrl_c;

use crate::client::{Endpoint, Statement};
use crate::load::Load;
use crate::pace::Schedule;
use crate::report::{Check, Report};
use crate::rows::{Encoder, Format, create_statement, now_ms};
use crate::table::Table;

const INTERRUPTED: i32 = 130;

/// Prints its report even when it returns an error, once any INSERT has been tried.
pub fn run(options: Options) -> Result<(), Error> {
    if options.table.schema {
        print(&create_statement(&quote::quote(&options.table.name)?));
        return Ok(());
    }
    let runtime = match options.pace.threads {
        1 => Builder::new_current_thread().enable_all().build(),
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    };
    let runtime =
        runtime.map_err(|error| Error::Usage(format!("cannot start threads: {error}")))?;
    runtime.block_on(bench(options))
}

async fn bench(options: Options) -> Result<(), Error> {
    let mut rng = options.shape.replay_from.map_or_else(Rng::new, Rng::with_seed);
    let (format, run) = (format(&options)?, rng.u32(..));
    let rows = options.pace.planned().map(|all| all.saturating_mul(options.shape.rows() as u64));
    let load = Arc::new(Load {
        endpoint: Endpoint::new(&options.url, &options.connection)?,
        statement: Statement::new(&options, format)?,
        encoder: Encoder::new(format, run, rows, &mut rng),
        tally: Default::default(),
        format,
        options,
    });
    let options = &load.options;
    let server = options.table.clickhouse.as_ref().unwrap_or(&options.url);
    let server = Endpoint::new(server, &options.connection)?;
    let table = Table::open(&server, options).await?;

    let (started_ms, schedule) = (now_ms(), Schedule::start(&options.pace));
    tokio::spawn(stop_on_interrupt(schedule.clone()));
    let sent = load.run(&schedule).await;
    let mut outcome = sent.map_err(|error| error.while_doing("an INSERT failed"));
    let mut report = Report::new(&load, started_ms, schedule.start.elapsed());
    if outcome.is_ok() && !options.table.no_check {
        outcome = check(&table, run, &schedule, &mut report).await;
    }
    report.error = outcome.as_ref().err().map(Error::to_string);
    print(&match options.json {
        true => serde_json::to_string_pretty(&report).expect("a report is plain data"),
        false => report.to_string(),
    });
    if options.table.keep { outcome } else { outcome.and(table.drop_if_own().await) }
}

fn format(options: &Options) -> Result<Format, Error> {
    match (options.shape.format(), options.url.is_native()) {
        (None, false) => Ok(Format::JsonEachRow),
        (Some(format), false) => Ok(format),
        (None | Some(Format::Native), true) => Ok(Format::Native),
        (Some(format), true) => Err(Error::Usage(format!(
            "{} needs an http:// or https:// URL: the native protocol carries Native blocks",
            format.name()
        ))),
    }
}

async fn check(
    table: &Table<'_>,
    run: u32,
    schedule: &Schedule,
    report: &mut Report,
) -> Result<(), Error> {
    let unread = |error: Error| error.while_doing("cannot check the table");
    table.await_rows(run, report.expected.rows).await.map_err(unread)?;
    let seconds = schedule.start.elapsed().as_secs_f64();
    let found = table.totals(run).await.map_err(unread)?;
    let (passed, rows_per_second) = (found == report.expected, found.rows as f64 / seconds);
    report.check = Some(Check { passed, found, seconds, rows_per_second });
    if passed { Ok(()) } else { Err(Error::Mismatch) }
}

async fn stop_on_interrupt(schedule: Arc<Schedule>) -> io::Result<()> {
    ctrl_c().await?;
    schedule.stop();
    eprintln!("\nFinishing. Ctrl-C again quits at once, and leaves the table.");
    ctrl_c().await?;
    std::process::exit(INTERRUPTED)
}

/// A closed pipe must not keep the table from being dropped.
fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}
