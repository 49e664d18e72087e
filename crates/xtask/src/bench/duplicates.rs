//! A replay in which every row is a duplicate, and what it does to another table.

use std::thread;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use weir_testbed::http::Request;

use super::generator::{Generator, Sent};
use super::report::Report;
use super::rig::Rig;
use super::server::Server;
use super::targets::{Bound, Target};
use super::trial::median;

const RUNS: usize = 3;
const INSERTS: u64 = 50_000;
/// Two runs with nothing changed can differ by this much.
const NO_SLOWER: Bound = Bound::AtLeast(0.9);

struct Bench<'a> {
    generator: &'a Generator,
    server: &'a Server,
    rig: Rig,
    /// The one that is replayed, and the other.
    tables: [String; 2],
}

pub fn run(generator: &Generator) -> Result<Report> {
    let server = Server::open(None)?;
    let (mut report, mut runs) = (Report::new(&server)?, Vec::new());
    for _ in 0..RUNS {
        let tables = [server.create("replayed")?, server.create("other")?];
        let rig = Rig::start(generator, &server, &tables);
        runs.push(Bench { generator, server: &server, rig, tables }.measure()?);
    }
    let rates = [0, 1, 2, 3].map(|at| median(runs.iter().map(|run| run[at])).unwrap_or(f64::NAN));
    let names =
        ["new rows", "their replay", "another table beside new rows", "and beside their replay"];
    names.iter().zip(rates).for_each(|(name, rate)| report.read(format!("{name}: rows/s"), rate));
    let [new, replay, beside_new, beside_replay] = rates;
    report.targets = vec![
        Target::new("rate of a replay / of new rows", Bound::AtLeast(0.5), replay / new),
        Target::new(
            "another table, beside a replay / beside new rows",
            NO_SLOWER,
            beside_replay / beside_new,
        ),
    ];
    Ok(report)
}

impl Bench<'_> {
    /// Rows a second: new and replayed, and then the other table's beside each.
    fn measure(self) -> Result<[f64; 4]> {
        let [replayed, other] = &self.tables;
        let (mut own, mut others) = (
            self.deliver(replayed, "--inserts 8")?.0.expected,
            self.deliver(other, "--inserts 8")?.0.expected,
        );
        let (flags, mut rates) = (replay_from_now()?, [0.0; 4]);
        let (sent, rate) = self.deliver(replayed, &flags)?;
        (own, rates[0], rates[1]) = (own + sent.expected, rate, self.deliver(replayed, &flags)?.1);
        let (flags, half) = (replay_from_now()?, format!("--inserts {}", INSERTS / 2));
        for (at, is_new) in [(2, true), (3, false)] {
            let (beside, load) = thread::scope(|scope| {
                let load = scope.spawn(|| self.deliver(replayed, &flags));
                (self.deliver(other, &half), load.join().expect("a load has panicked"))
            });
            let ((beside, rate), (load, _)) = (beside?, load?);
            (others, rates[at]) = (others + beside.expected, rate);
            own = if is_new { own + load.expected } else { own };
        }
        self.server.check(replayed, own)?;
        self.server.check(other, others)?;
        drop(self.rig);
        self.tables.iter().try_for_each(|table| self.server.remove(table))?;
        Ok(rates)
    }

    /// Also returns the rows a second, until each is stored or dropped.
    fn deliver(&self, table: &str, flags: &str) -> Result<(Sent, f64)> {
        let sent = self.generator.send(&self.rig.url(), table, flags)?;
        while self.rig.weir.admin(&Request::post("/flush").param("table", table)).status != 200 {}
        let rate = sent.expected.rows as f64 / sent.elapsed()?.as_secs_f64();
        Ok((sent, rate))
    }
}

fn replay_from_now() -> Result<String> {
    Ok(format!("--inserts {INSERTS} --replay-from {}", UNIX_EPOCH.elapsed()?.as_millis()))
}
