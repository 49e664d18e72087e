//! Reply times with many connections.

use anyhow::Result;

use super::generator::{Generator, Totals};
use super::report::Report;
use super::rig::Rig;
use super::server::Server;
use super::targets::{Bound, Target};

const CONNECTIONS: u32 = 2000;
const P99_MS_MAX: f64 = 50.0;

pub fn run(generator: &Generator) -> Result<Report> {
    let server = Server::open(None)?;
    let (mut report, table) = (Report::new(&server)?, server.create("events")?);
    let rig = Rig::start(generator, &server, std::slice::from_ref(&table));
    let (native, mut expected) = (rig.ports().url(true), Totals::default());
    let paced = format!("--rate {CONNECTIONS}");
    for (load, pace) in [("an INSERT a second each", &*paced), ("no pause", "")] {
        for (protocol, url) in [("HTTP", &rig.url()), ("native", &native)] {
            expected = expected + generator.send(url, &table, "--inserts 8")?.expected;
            let flags = format!("--senders {CONNECTIONS} --duration 15s {pace}");
            let (sent, name) =
                (generator.send(url, &table, &flags)?, format!("{protocol}, {load}"));
            expected = expected + sent.expected;
            rig.hurry();
            server.await_rows(&table, expected.rows)?;
            report.read(format!("{name}: INSERTs/s"), sent.inserts_per_second);
            report.read(format!("{name}: p50 ms"), sent.latency_ms.p50);
            report.read(format!("{name}: retries"), sent.retries as f64);
            let (name, bound) = (format!("{name}: p99 ms"), Bound::Below(P99_MS_MAX));
            report.targets.push(Target::new(name, bound, sent.latency_ms.p99));
        }
    }
    report.read("peak resident MiB", rig.weir_process()?.peak_resident_mib()?);
    server.check(&table, expected)?;
    Ok(report)
}
