//! A backlog, and weir's start on it after a crash.

use std::fs;
use std::fs::File;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::fs::{Advice, fadvise};

use super::generator::{Generator, Totals};
use super::process::total_cpu;
use super::report::Report;
use super::rig::Rig;
use super::server::Server;
use super::targets::{Bound, Target};

const FIRST_REPLY_SECONDS_MAX: f64 = 2.0;
/// A first step, which shows how much of the journal an INSERT takes.
const FIRST_INSERTS: u64 = 100;

/// The sink's INSERTs, journaled while ClickHouse is down.
pub struct Backlog {
    pub rig: Rig,
    pub table: String,
    pub expected: Totals,
    bytes: u64,
}

impl Backlog {
    /// Leaves the server killed.
    pub fn build(generator: &Generator, server: &Server, megabytes: u64) -> Result<Self> {
        let table = server.create("events")?;
        let rig = Rig::start(generator, server, std::slice::from_ref(&table));
        let send = |inserts: u64| {
            let flags = format!("--inserts {inserts} --senders 32");
            generator.send(&rig.url(), &table, &flags).map(|sent| sent.expected)
        };
        // weir must have seen the client, to go on trusting it.
        let mut expected = send(1)?;
        rig.weir.flush();
        server.own.as_ref().context("the server is not the testbed's")?.kill();
        let (mut inserts, mut more, mut bytes) = (0, FIRST_INSERTS, 0);
        while more > 0 {
            expected = expected + send(more)?;
            inserts += more;
            bytes = rig.weir.metric("weir_journal_bytes", &[]);
            let missing = (megabytes * 1_000_000).saturating_sub(bytes);
            more = (missing * inserts).div_ceil(bytes.max(1));
        }
        Ok(Self { rig, table, expected, bytes })
    }

    pub fn check_and_remove(self, server: &Server) -> Result<()> {
        server.check(&self.table, self.expected)?;
        drop(self.rig);
        server.remove(&self.table)
    }
}

pub fn run(generator: &Generator, megabytes: u64) -> Result<Report> {
    let server = Server::open(None)?;
    let mut report = Report::new(&server)?;
    let mut backlog = Backlog::build(generator, &server, megabytes)?;
    let (rig, rows) = (&backlog.rig, backlog.expected.rows as f64);
    rig.weir.kill();
    evict(&rig.weir.data_dir())?;
    server.own.as_ref().context("the server is not the testbed's")?.restart();
    let clickhouse = server.processes()?;
    let (clickhouse_before, started) = (total_cpu(&clickhouse)?, Instant::now());

    rig.weir.restart();
    let first = generator.send(&rig.url(), &backlog.table, "--inserts 1")?;
    let first_reply = started.elapsed().as_secs_f64();
    backlog.expected = backlog.expected + first.expected;
    server.await_rows(&backlog.table, backlog.expected.rows)?;
    let seconds = started.elapsed().as_secs_f64();

    let (weir, clickhouse) = (rig.weir_process()?, total_cpu(&clickhouse)? - clickhouse_before);
    report.read("journal MB, none of it in the page cache", backlog.bytes as f64 / 1e6);
    report.read("rows", rows);
    report.read("seconds until the last row is in the table", seconds);
    report.read("rows/s", rows / seconds);
    report.read("weir's CPU µs/row", weir.cpu()?.as_secs_f64() * 1e6 / rows);
    report.read("ClickHouse's CPU µs/row", clickhouse.as_secs_f64() * 1e6 / rows);
    report.read("peak resident MiB", weir.peak_resident_mib()?);
    report.targets = vec![
        Target::new(
            "seconds to the first reply",
            Bound::Below(FIRST_REPLY_SECONDS_MAX),
            first_reply,
        ),
        Target::new(
            "time to the first reply / to the last row",
            Bound::Below(0.5),
            first_reply / seconds,
        ),
    ];
    backlog.check_and_remove(&server)?;
    Ok(report)
}

/// Drops a directory's files from the page cache, as a restart of the machine would.
fn evict(directory: &Path) -> Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            evict(&path)?;
        } else {
            fadvise(File::open(path)?, 0, None, Advice::DontNeed)?;
        }
    }
    Ok(())
}
