//! Every scenario on one server, and the main ones on three replicas.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::value_parser;

use super::generator::Generator;
use super::measured::Measured;
use super::report::Report;
use super::scenario::{Length, Proxy, SINK_RATE, Scenario};
use super::server::{Ports, Server};
use super::trial::Figures;
use super::{chart, scenario, targets, trial};

/// A run counts once it takes this share of the time that was asked for.
const LONG_ENOUGH: f64 = 0.8;

#[derive(clap::Args)]
#[group(id = "compare")]
pub struct Options {
    /// Run only these scenarios, such as direct,weir
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// Run on one server, on three replicas, or on both
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,3")]
    #[arg(value_parser = ["1", "3"], conflicts_with = "clickhouse")]
    replicas: Vec<String>,
    /// How often each scenario runs; the figures are medians
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    runs: u64,
    /// About how long each run takes
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = value_parser!(u64).range(1..))]
    seconds: u64,
    /// Use the ClickHouse on these ports of 127.0.0.1, as `default` with $CLICKHOUSE_PASSWORD
    #[arg(long, value_name = "HTTP,NATIVE")]
    clickhouse: Option<Ports>,
    /// Also measure a proxy that writes to that ClickHouse; repeat it for more
    #[arg(long = "proxy", value_name = "NAME=URL", requires = "clickhouse")]
    proxies: Vec<Proxy>,
    /// Write a chart of the results to this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub fn run(options: &Options, generator: &Generator) -> Result<Report> {
    let mut report = None;
    for replicas in options.replicas.iter().filter(|n| *n == "1" || options.clickhouse.is_none()) {
        let server =
            if replicas == "1" { Server::open(options.clickhouse)? } else { Server::replicated()? };
        compare(options, generator, &server, report.get_or_insert(Report::new(&server)?))?;
    }
    let report = report.context("--replicas names none")?;
    if let Some(path) = &options.chart {
        let written = fs::write(path, chart::draw(&report));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(report)
}

fn compare(
    options: &Options,
    generator: &Generator,
    server: &Server,
    report: &mut Report,
) -> Result<()> {
    let (has_async_insert, replicas) = (server.has_async_insert()?, server.replicas().len());
    if !has_async_insert {
        report.notes.push("This server does not queue async_insert, so that is left out.".into());
    }
    let mut scenarios = select(scenario::all(&options.proxies, has_async_insert), &options.only)?;
    scenarios.retain(|scenario| replicas == 1 || scenario.is_replicated);
    let runs = scenarios.iter().zip(measure(options, generator, server, &scenarios)?);
    let measured =
        Vec::from_iter(runs.map(|(scenario, runs)| Measured::new(scenario, replicas, runs)));
    report.targets.extend(targets::of_comparison(&measured, &options.proxies));
    report.scenarios.extend(measured);
    Ok(())
}

fn select(mut scenarios: Vec<Scenario>, only: &[String]) -> Result<Vec<Scenario>> {
    let names: Vec<_> = scenarios.iter().map(|scenario| scenario.name.clone()).collect();
    for name in only {
        ensure!(names.contains(name), "{name:?} is none of the scenarios: {}", names.join(", "));
    }
    scenarios.retain(|scenario| only.is_empty() || only.contains(&scenario.name));
    Ok(scenarios)
}

/// The scenarios take turns, so that a slow minute of the machine does not fall on one alone.
fn measure(
    options: &Options,
    generator: &Generator,
    server: &Server,
    scenarios: &[Scenario],
) -> Result<Vec<Vec<Figures>>> {
    let (mut sizes, mut runs) = (vec![None; scenarios.len()], vec![Vec::new(); scenarios.len()]);
    for run in 1..=options.runs {
        for ((scenario, size), runs) in scenarios.iter().zip(&mut sizes).zip(&mut runs) {
            let trial = |inserts| {
                let figures = trial::run(generator, server, scenario, inserts);
                figures.with_context(|| format!("the scenario {} failed", scenario.name))
            };
            let (inserts, figures) = match *size {
                Some(inserts) => (inserts, trial(inserts)?),
                None => first_run(scenario, options.seconds, trial)?,
            };
            *size = Some(inserts);
            let (name, rate) = (&scenario.name, figures.rows_per_second);
            eprintln!("run {run} of {}: {name}, {rate:.0} rows/s", options.runs);
            runs.push(figures);
        }
    }
    Ok(runs)
}

/// Also returns how many INSERTs it took. A short run is mostly fixed costs, such as a proxy's
/// timer, so the count is raised until a run really lasts.
fn first_run(
    scenario: &Scenario,
    seconds: u64,
    trial: impl Fn(u64) -> Result<Figures>,
) -> Result<(u64, Figures)> {
    let mut inserts = if scenario.length == Length::Paced { SINK_RATE * seconds } else { 1 };
    loop {
        let figures = trial(inserts)?;
        let share = figures.seconds / seconds as f64;
        if scenario.length != Length::Saturated || share >= LONG_ENOUGH {
            return Ok((inserts, figures));
        }
        inserts = (inserts as f64 / share).ceil() as u64;
    }
}
