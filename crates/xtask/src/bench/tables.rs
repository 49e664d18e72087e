//! The CPU that many tables take: while each gets an INSERT a minute, and at rest.

use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::Result;
use weir_testbed::events::{Format, Generator as Events};
use weir_testbed::http::Request;

use super::generator::Generator;
use super::process::{Process, total_cpu};
use super::report::Report;
use super::rig::Rig;
use super::server::Server;
use super::targets::{Bound, Target};

const TRICKLE_INTERVAL: Duration = Duration::from_secs(60);
const REST: Duration = Duration::from_secs(30);
/// For the last batch and its merge.
const SETTLING: Duration = Duration::from_secs(5);
const CORE_PERCENT_MAX: f64 = 5.0;

pub fn run(generator: &Generator, count: u32) -> Result<Report> {
    let server = Server::open(None)?;
    let mut report = Report::new(&server)?;
    let tables = (0..count).map(|number| server.create(&format!("events_{number}")));
    let (tables, mut events) = (tables.collect::<Result<Vec<_>>>()?, Events::new(1));
    let mut trickle = |port: u16, length: Duration| -> Result<()> {
        let (started, now_ms) = (Instant::now(), UNIX_EPOCH.elapsed()?.as_millis() as u64);
        for (number, table) in (1..).zip(&tables) {
            let insert = format!("INSERT INTO {table} FORMAT JSONEachRow");
            let request = Request::post("/").param("query", &insert).param("async_insert", "0");
            request
                .body(Format::JsonEachRow.encode(&events.rows(1, now_ms)))
                .send(port)?
                .into_result()?;
            thread::sleep((length * number / count).saturating_sub(started.elapsed()));
        }
        Ok(())
    };
    let rest = || {
        thread::sleep(REST);
        Ok(())
    };
    let (clickhouse, direct) = (server.processes()?, server.ports.http);
    let [alone] = core_percent([&clickhouse], || trickle(direct, TRICKLE_INTERVAL))?;
    report.read("% of a core, a trickle without weir", alone);
    thread::sleep(SETTLING);
    report.read("% of a core, at rest without weir", core_percent([&clickhouse], rest)?[0]);

    let rig = Rig::start(generator, &server, &tables);
    let (processes, port) =
        ([&clickhouse[..], &[rig.weir_process()?], &[rig.redis_process()?]], rig.ports().http);
    trickle(port, Duration::ZERO)?;
    rig.hurry();
    let during = core_percent(processes, || trickle(port, TRICKLE_INTERVAL))?;
    thread::sleep(SETTLING);
    for (when, percents) in [("a trickle", during), ("at rest", core_percent(processes, rest)?)] {
        for (process, percent) in ["ClickHouse", "weir", "Redis"].into_iter().zip(percents) {
            report.read(format!("% of a core, {when}, in {process}"), percent);
        }
        let name = format!("% of a core, {when}, in all");
        report.targets.push(Target::new(
            name,
            Bound::Below(CORE_PERCENT_MAX),
            percents.iter().sum(),
        ));
    }
    report.read("peak resident MiB", rig.weir_process()?.peak_resident_mib()?);
    tables.iter().try_for_each(|table| server.await_rows(table, 3))?;
    Ok(report)
}

/// What each group of processes takes while `work` runs.
fn core_percent<const N: usize>(
    groups: [&[Process]; N],
    work: impl FnOnce() -> Result<()>,
) -> Result<[f64; N]> {
    let read = || groups.iter().map(|group| total_cpu(group)).collect::<Result<Vec<_>>>();
    let (before, started) = (read()?, Instant::now());
    work()?;
    let (after, length) = (read()?, started.elapsed());
    Ok(std::array::from_fn(|at| 100.0 * (after[at] - before[at]).div_duration_f64(length)))
}
