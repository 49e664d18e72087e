//! weir's resident memory: over time, and with more of everything.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::generator::{Generator, Sent};
use super::replay::Backlog;
use super::report::Report;
use super::rig::Rig;
use super::server::Server;
use super::targets::{Bound, Target};
use super::trial::median;

/// 10,000 rows a second, at 19 rows each.
const INSERTS_PER_SECOND: f64 = 10_000.0 / 19.0;
const RESIDENT_MIB_MAX: f64 = 100.0;
/// What two runs with nothing changed can differ by.
const NO_GROWTH: Bound = Bound::AtMost(1.1);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
const SCALING_SECONDS: u64 = 15;
const BACKLOG_MEGABYTES: u64 = 200;
const SENDERS: usize = 8;

struct Watched {
    /// Resident and anonymous MiB, at even intervals.
    samples: Vec<[f64; 2]>,
    peak: f64,
    rows_per_second: f64,
}

pub fn steady(generator: &Generator, minutes: u64) -> Result<Report> {
    let server = Server::open(None)?;
    let mut report = Report::new(&server)?;
    let watched = watch(generator, &server, 1, SENDERS, minutes * 60)?;
    report.read("rows/s", watched.rows_per_second);
    report.targets =
        vec![Target::new("peak resident MiB", Bound::Below(RESIDENT_MIB_MAX), watched.peak)];
    let length = watched.samples.len().div_ceil(6);
    for (at, kind) in ["resident", "anonymous"].into_iter().enumerate() {
        let sixths = watched.samples.chunks(length);
        let sixths =
            Vec::from_iter(sixths.filter_map(|sixth| median(sixth.iter().map(|mib| mib[at]))));
        for (number, mib) in (1..).zip(&sixths) {
            let until = f64::from(number) * minutes as f64 / 6.0;
            report.read(format!("median {kind} MiB up to minute {until:.1}"), *mib);
        }
        let name = format!("{kind} in the last sixth / in the first");
        report.targets.push(Target::new(name, NO_GROWTH, sixths[5] / sixths[0]));
    }
    Ok(report)
}

pub fn scaling(generator: &Generator) -> Result<Report> {
    let server = Server::open(None)?;
    let mut report = Report::new(&server)?;
    let mut peak = |tables: usize, senders: usize| -> Result<f64> {
        let peak = watch(generator, &server, tables, senders, SCALING_SECONDS)?.peak;
        let name =
            format!("peak resident MiB, {tables} table(s), {} connections", tables * senders);
        report.read(name, peak);
        Ok(peak)
    };
    let (_, tables, connections) = (peak(1, SENDERS)?, peak(10, 1)?, peak(1, 10 * SENDERS)?);
    let mut backlog = |megabytes: u64| -> Result<[f64; 2]> {
        let backlog = Backlog::build(generator, &server, megabytes)?;
        let process = backlog.rig.weir_process()?;
        let held = process.peak_resident_mib()?;
        server.own.as_ref().context("the server is not the testbed's")?.restart();
        server.await_rows(&backlog.table, backlog.expected.rows)?;
        let draining = process.peak_resident_mib()?;
        report.read(format!("peak resident MiB, taking a backlog of {megabytes} MB"), held);
        report.read(format!("peak resident MiB, delivering it ({megabytes} MB)"), draining);
        backlog.check_and_remove(&server)?;
        Ok([held, draining])
    };
    let (small, large) = (backlog(BACKLOG_MEGABYTES)?, backlog(10 * BACKLOG_MEGABYTES)?);
    let under = Bound::Below(RESIDENT_MIB_MAX);
    report.targets = vec![
        Target::new("peak resident MiB, ten times the tables", under, tables),
        Target::new("peak resident MiB, ten times the connections", under, connections),
        Target::new("taking ten times the backlog / once", NO_GROWTH, large[0] / small[0]),
        Target::new("delivering ten times the backlog / once", NO_GROWTH, large[1] / small[1]),
        Target::new(
            "delivering ten times the backlog / once",
            Bound::AtMost(1.5),
            large[1] / small[1],
        ),
    ];
    Ok(report)
}

/// Shares 10,000 rows a second among the tables, each with its own senders.
fn watch(
    generator: &Generator,
    server: &Server,
    tables: usize,
    senders: usize,
    seconds: u64,
) -> Result<Watched> {
    let rate = INSERTS_PER_SECOND / tables as f64;
    let flags = format!("--rate {rate} --senders {senders} --duration {seconds}s");
    let tables = (0..tables).map(|number| server.create(&format!("events_{number}")));
    let tables = tables.collect::<Result<Vec<_>>>()?;
    let rig = Rig::start(generator, server, &tables);
    let (process, url, mut samples) = (rig.weir_process()?, rig.url(), Vec::new());
    let sent = thread::scope(|scope| -> Result<Vec<Sent>> {
        let loads = tables.iter().map(|table| scope.spawn(|| generator.send(&url, table, &flags)));
        let loads: Vec<_> = loads.collect();
        while !loads.iter().all(|load| load.is_finished()) {
            samples.push([process.resident_mib()?, process.anonymous_mib()?]);
            thread::sleep(SAMPLE_INTERVAL);
        }
        loads.into_iter().map(|load| load.join().expect("a load has panicked")).collect()
    })?;
    rig.hurry();
    for (table, sent) in tables.iter().zip(&sent) {
        server.await_rows(table, sent.expected.rows)?;
        server.check(table, sent.expected)?;
    }
    let peak = process.peak_resident_mib()?;
    drop(rig);
    tables.iter().try_for_each(|table| server.remove(table))?;
    Ok(Watched {
        samples,
        peak,
        rows_per_second: sent.iter().map(|sent| sent.rows_per_second).sum(),
    })
}
