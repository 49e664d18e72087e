//! How many INSERTs `weir serve --discard` takes, from a sender on the same cores.

use anyhow::Result;

use super::generator::Generator;
use super::process::ended_children_cpu;
use super::report::Report;
use super::rig::Rig;
use super::server::Server;
use super::targets::{Bound, Target};

const INSERTS_PER_SECOND_MIN: f64 = 100_000.0;
/// Each with its flags, and whether it uses the native protocol.
const LOADS: [(&str, &str, bool); 5] = [
    ("19 JSON rows", "", false),
    ("19 RowBinary rows", "--format RowBinary", false),
    ("19 native rows", "", true),
    ("1 JSON row", "--rows 1", false),
    ("1 RowBinary row", "--rows 1 --format RowBinary", false),
];

pub fn run(generator: &Generator) -> Result<Report> {
    let server = Server::open(None)?;
    let (mut report, table) = (Report::new(&server)?, server.create("events")?);
    for (name, flags, is_native) in LOADS {
        let rig = Rig::discarding(generator, &server, std::slice::from_ref(&table));
        let (url, weir) = (rig.ports().url(is_native), rig.weir_process()?);
        generator.send(&url, &table, &format!("{flags} --inserts 8"))?;
        let before = [weir.cpu()?, ended_children_cpu()?];
        let sent = generator.send(&url, &table, &format!("{flags} --senders 256 --duration 6s"))?;
        let after = [weir.cpu()?, ended_children_cpu()?];
        for (at, process) in ["weir", "the sender"].into_iter().enumerate() {
            let spent = (after[at] - before[at]).as_secs_f64() * 1e6 / sent.inserts as f64;
            report.read(format!("{name}: CPU µs an INSERT in {process}"), spent);
        }
        let (name, bound) = (format!("{name}: INSERTs/s"), Bound::AtLeast(INSERTS_PER_SECOND_MIN));
        report.targets.push(Target::new(name, bound, sent.inserts_per_second));
    }
    Ok(report)
}
