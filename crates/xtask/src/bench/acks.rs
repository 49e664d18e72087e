//! What each `ack` costs, with eight senders that each wait for their reply.

use anyhow::Result;
use weir_testbed::events::EventsTable;
use weir_testbed::http::Request;
use weir_testbed::traffic::ROWS_PER_INSERT;
use weir_testbed::{Redis, Weir};

use super::generator::{Generator, http_url};
use super::report::Report;
use super::scenario::WAIT;
use super::server::Server;
use super::targets::{Bound, Target};
use super::trial::median;

const RUNS: usize = 3;
/// Each with its `ack`, if it goes through weir.
const PATHS: [(&str, Option<&str>); 5] = [
    ("direct", None),
    ("async_insert", None),
    ("commit", Some("commit")),
    ("journal", Some("journal")),
    ("redis", Some("redis")),
];

#[derive(clap::Args)]
pub struct Options {
    /// Use three replicas, and not one server
    #[arg(long)]
    replicated: bool,
    /// Of each run
    #[arg(long, value_name = "N", default_value_t = 6)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
}

struct Bench<'a> {
    generator: &'a Generator,
    server: Server,
    seconds: u64,
}

/// Rows a second, parts for each 1,000 INSERTs, and parts a second.
type Figures = [f64; 3];

pub fn run(options: &Options, generator: &Generator) -> Result<Report> {
    let server = if options.replicated { Server::replicated()? } else { Server::open(None)? };
    let bench = Bench { generator, server, seconds: options.seconds };
    let (mut report, mut runs) = (Report::new(&bench.server)?, PATHS.map(|_| Vec::new()));
    for run in 0..RUNS {
        for ((name, ack), runs) in PATHS.into_iter().zip(&mut runs) {
            runs.push(bench.measure(&format!("{name}_{run}"), ack)?);
        }
    }
    let figures = runs.map(|runs: Vec<Figures>| {
        [0, 1, 2].map(|at| median(runs.iter().map(|run| run[at])).unwrap_or(f64::NAN))
    });
    for ((name, _), [rate, parts, parts_rate]) in PATHS.into_iter().zip(figures) {
        report.read(format!("{name}: rows/s"), rate);
        report.read(format!("{name}: parts for 1,000 INSERTs"), parts);
        report.read(format!("{name}: parts/s"), parts_rate);
    }
    let [direct, async_insert, commit, journal, redis] = figures;
    report.targets = vec![
        Target::new("rate, redis / journal", Bound::AtLeast(0.7), redis[0] / journal[0]),
        Target::new("rate, commit / direct", Bound::AtLeast(1.5), commit[0] / direct[0]),
        Target::new(
            "rate, commit / async_insert",
            Bound::AtLeast(1.0),
            commit[0] / async_insert[0],
        ),
        Target::new("parts, commit / direct", Bound::AtMost(1.0), commit[1] / direct[1]),
        Target::new(
            "parts, commit / async_insert",
            Bound::AtMost(1.0),
            commit[1] / async_insert[1],
        ),
    ];
    Ok(report)
}

impl Bench<'_> {
    fn measure(&self, name: &str, ack: Option<&str>) -> Result<Figures> {
        let (server, redis) = (&self.server, Redis::start());
        let table = match &server.shard {
            Some(shard) => {
                shard.create_database(name);
                EventsTable::create_replicated(shard, name).name()
            }
            None => server.create(name)?,
        };
        let weir = ack.map(|ack| {
            let key = "key = [\"settle_ms\", \"id\", \"rev\"]\ntime = \"settle_ms\"";
            let section = format!("[tables.{table:?}]\n{key}\nack = {ack:?}\n");
            Weir::start(
                &self.generator.binary,
                &(server.weir_config() + &redis.weir_config() + &section),
            )
        });
        let url = http_url(weir.as_ref().map_or(server.ports.http, Weir::http_port));
        let flags = if name.starts_with("async_insert") { WAIT } else { "" };
        let send = |length: &str| {
            let sent = self.generator.send(&url, &table, &format!("{flags} {length}"))?;
            while weir
                .as_ref()
                .is_some_and(|weir| weir.admin(&Request::post("/flush")).status != 200)
            {
            }
            anyhow::Ok(sent)
        };
        let warming = send("--inserts 16")?.expected;
        let before = self.parts(&table)?;
        let sent = send(&format!("--duration {}s", self.seconds))?;
        let (seconds, parts) = (sent.elapsed()?.as_secs_f64(), self.parts(&table)? - before);
        server.await_rows(&table, warming.rows + sent.expected.rows)?;
        server.check(&table, warming + sent.expected)?;
        match &server.shard {
            Some(shard) => shard.replicas.iter().for_each(|replica| {
                replica.query(&format!("DROP DATABASE {name} SYNC"));
            }),
            None => server.remove(&table)?,
        }
        let rows = sent.expected.rows as f64;
        Ok([rows / seconds, parts * 1000.0 * ROWS_PER_INSERT as f64 / rows, parts / seconds])
    }

    /// All that were ever inserted.
    fn parts(&self, table: &str) -> Result<f64> {
        let sql = format!(
            "SELECT sum(max_block_number - min_block_number + 1) FROM system.parts \
             WHERE active AND database || '.' || table = '{table}'"
        );
        Ok(self.server.query(&sql)?.parse()?)
    }
}
