//! Measures the filter with tens of millions of keys. `docs/dedup.md` gives the method.
//!
//! Two sites, one a tenth the size of the other, take the same INSERTs by turns, so that whatever
//! else the machine does weighs on both alike.

mod report;
mod rows;
mod site;
mod usage;

use anyhow::{Result, ensure};
use clap::value_parser;
use weir_testbed::ClickHouse;

use self::report::Findings;
use self::rows::Rows;
use self::site::Site;
use self::usage::Usage;
use crate::binary::WeirBinary;
use crate::setup;

const REPLAY_ROWS_PER_INSERT: u64 = 50_000;

#[derive(clap::Args)]
pub struct Options {
    /// Keys in the filter, and rows in the table, before the stream starts
    #[arg(long, default_value_t = 50_000_000)]
    keys: u64,
    /// Rows in each second of event time
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u64).range(20..=60_000))]
    rate: u64,
    /// How many seconds of the stream are measured
    #[arg(long, default_value_t = 120, value_parser = value_parser!(u64).range(1..=480))]
    seconds: u64,
    /// How many stored rows are sent again
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1..))]
    replay: u64,
    #[command(flatten)]
    weir: WeirBinary,
}

pub fn run(options: Options) -> Result<()> {
    let Options { keys, rate, seconds, replay, weir } = options;
    let rows = Rows::new(rate);
    let minutes = [keys / 10, keys].map(|keys| keys.div_ceil(rate * 60));
    ensure!(replay <= keys / 10, "--replay can be at most a tenth of --keys");
    ensure!(minutes[1] <= site::HORIZON_MINUTES / 2, "at this --rate, --keys outlast the horizon");
    let binary = weir.path()?;
    setup::clickhouse()?;

    let server = ClickHouse::start();
    let sites = ["tenth", "full"].map(|name| Site::start(name, &server, &binary));
    for (site, minutes) in sites.iter().zip(minutes) {
        site.fill(&rows, minutes)?;
    }

    eprintln!("Streaming {seconds} s");
    // Filling takes minutes, and the stream must lie ahead of the clock as it is now.
    let present = Rows::new(rate);
    for site in &sites {
        site.await_slice(&rows, present.slice(seconds - 1))?;
    }
    let inserts = (0..seconds).map(|second| present.second(second));
    let stream = measure(&sites, inserts, Site::deliver)?;
    let memory = sites.each_ref().map(Site::memory);

    eprintln!("Replaying {replay} rows");
    let starts = (0..replay).step_by(REPLAY_ROWS_PER_INSERT as usize);
    let inserts = starts.map(|from| rows.history(from..replay.min(from + REPLAY_ROWS_PER_INSERT)));
    let replayed = measure(&sites, inserts, Site::send)?;

    for ((site, minutes), memory) in sites.iter().zip(minutes).zip(&memory) {
        let (expected, stored) = (rate * (minutes * 60 + seconds), site.rows());
        ensure!(stored == expected, "the table holds {stored} rows, and should hold {expected}");
        ensure!(memory.fingerprints >= stored, "the filter lacks keys");
    }
    let findings = [0, 1].map(|at| Findings {
        rows: sites[at].rows(),
        memory: memory[at],
        stream: stream[at],
        replay: replayed[at],
    });
    report::print(&findings, rate * seconds, replay);
    Ok(())
}

/// Gives both sites the rows of each query, and returns what each has spent on them.
fn measure<'a>(
    sites: &[Site<'a>; 2],
    queries: impl Iterator<Item = String>,
    give: impl Fn(&Site<'a>, &[u8]) -> Result<()>,
) -> Result<[Usage; 2]> {
    let before = [Usage::of(&sites[0])?, Usage::of(&sites[1])?];
    for (number, query) in queries.enumerate() {
        let block = sites[0].native(&query);
        give(&sites[number % 2], &block)?;
        give(&sites[1 - number % 2], &block)?;
    }
    sites.iter().for_each(Site::drain);
    Ok([Usage::of(&sites[0])? - before[0], Usage::of(&sites[1])? - before[1]])
}
