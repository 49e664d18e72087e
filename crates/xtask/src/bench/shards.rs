//! Small INSERTs into a `Distributed` table on two shards of two replicas, directly and through weir.

use std::time::Duration;

use anyhow::Result;
use weir_testbed::events::SCHEMA;
use weir_testbed::http::Request;
use weir_testbed::{Redis, Sharded, Weir, clickhouse_section};

use super::generator::{Generator, http_url};
use super::report::Report;
use super::server::{Ports, Server};
use super::targets::{Bound, Target};
use super::trial::median;

const RUNS: usize = 3;
const KEEPER_TIMEOUT: Duration = Duration::from_secs(10);
const FOREGROUND: &str = "--setting distributed_foreground_insert=1";
/// Each with its sharding key, and the sender's flags if it goes past weir.
const PATHS: [(&str, &str, Option<&str>); 4] = [
    ("direct", "cityHash64(id)", Some("")),
    ("foreground", "cityHash64(id)", Some(FOREGROUND)),
    ("weir", "cityHash64(id)", None),
    ("weir_rand", "rand()", None),
];

#[derive(clap::Args)]
pub struct Options {
    /// Of each run
    #[arg(long, value_name = "N", default_value_t = 6)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
}

struct Bench<'a> {
    generator: &'a Generator,
    server: Server,
    cluster: Sharded,
    seconds: u64,
}

pub fn run(options: &Options, generator: &Generator) -> Result<Report> {
    let cluster = Sharded::start(KEEPER_TIMEOUT);
    let ports =
        Ports { http: cluster.replicas[0].http_port(), native: cluster.replicas[0].native_port() };
    let bench =
        Bench { generator, server: Server::open(Some(ports))?, cluster, seconds: options.seconds };
    let (mut report, mut runs) = (Report::new(&bench.server)?, PATHS.map(|_| Vec::new()));
    for run in 0..RUNS {
        for ((name, sharding_key, flags), runs) in PATHS.into_iter().zip(&mut runs) {
            runs.push(bench.measure(&format!("{name}_{run}"), sharding_key, flags)?);
        }
    }
    let rates = runs.map(|runs: Vec<f64>| median(runs.into_iter()).unwrap_or(f64::NAN));
    for ((name, ..), rate) in PATHS.into_iter().zip(rates) {
        report.read(format!("{name}: rows/s"), rate);
    }
    let [direct, foreground, weir, random] = rates;
    let target =
        |name, rate: f64| Target::new(name, Bound::AtLeast(30.0), rate / direct.max(foreground));
    report.targets = vec![
        target("rate, weir / direct", weir),
        target("rate, weir with rand() / direct", random),
    ];
    Ok(report)
}

impl Bench<'_> {
    /// Rows a second, until every replica has every row.
    fn measure(&self, name: &str, sharding_key: &str, flags: Option<&str>) -> Result<f64> {
        let (server, cluster, redis, table) =
            (&self.server, &self.cluster, Redis::start(), format!("{name}.all"));
        let (columns, rest) =
            SCHEMA.split_once("ENGINE = MergeTree").expect("the schema names its engine");
        let engine = Sharded::engine("MergeTree", name);
        cluster.on_each(&format!("CREATE DATABASE {name}"));
        cluster.on_each(&format!(
            "{}ENGINE = {engine}{rest}",
            columns.replace("TABLE events", &format!("TABLE {name}.events"))
        ));
        cluster.on_each(&format!("CREATE TABLE {table} AS {name}.events ENGINE Distributed(main, {name}, events, {sharding_key})"));
        let weir = flags.is_none().then(|| {
            let section = format!(
                "[tables.{table:?}]\nkey = ['settle_ms', 'id', 'rev']\ntime = 'settle_ms'\n"
            );
            let replica = clickhouse_section(&[(server.ports.http, server.ports.native)]);
            Weir::start(&self.generator.binary, &(replica + &redis.weir_config() + &section))
        });
        let url = http_url(weir.as_ref().map_or(server.ports.http, Weir::http_port));
        let send = |length: &str| {
            let sent = self.generator.send(
                &url,
                &table,
                &format!("{} {length}", flags.unwrap_or_default()),
            )?;
            while weir
                .as_ref()
                .is_some_and(|weir| weir.admin(&Request::post("/flush")).status != 200)
            {
            }
            server.query(&format!("SYSTEM FLUSH DISTRIBUTED {table}"))?;
            cluster.sync();
            anyhow::Ok(sent)
        };
        let warming = send("--inserts 16")?.expected;
        let sent = send(&format!("--duration {}s", self.seconds))?;
        let seconds = sent.elapsed()?.as_secs_f64();
        server.check(&table, warming + sent.expected)?;
        cluster.on_each(&format!("DROP DATABASE {name} SYNC"));
        Ok(sent.expected.rows as f64 / seconds)
    }
}
