//! One measurement of one scenario, on a new table, from the first INSERT until the last row is in.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::generator::{Generator, Sent, Totals};
use super::process::{Process, ended_children_cpu, stolen, total_cpu};
use super::rig::Rig;
use super::scenario::{Path, Scenario};
use super::server::Server;

/// The example in ClickHouse's manual.
const BUFFER_BOUNDS: &str = "1, 10, 100, 10000, 1000000, 10000000, 100000000";
/// Time for weir to load its filter after its first batch.
const WARMING: Duration = Duration::from_millis(200);

#[derive(Clone, Serialize)]
pub struct Figures {
    pub rows: f64,
    pub seconds: f64,
    pub rows_per_second: f64,
    /// Microseconds a row: ClickHouse with its Keeper, the proxy and Redis together. `None` for a distant proxy.
    pub cpu_us: Option<f64>,
    pub clickhouse_cpu_us: f64,
    pub proxy_cpu_us: Option<f64>,
    pub redis_cpu_us: Option<f64>,
    /// Not in the total.
    pub generator_cpu_us: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub retries: f64,
    /// Of the run's time, by a virtual machine's host. It slows most what sleeps and wakes often.
    pub stolen_percent: f64,
}

struct Trial<'a> {
    generator: &'a Generator,
    server: &'a Server,
    scenario: &'a Scenario,
    table: String,
    buffer: Option<String>,
    rig: Option<Rig>,
    /// All that has been acknowledged.
    expected: Totals,
}

pub fn run(
    generator: &Generator,
    server: &Server,
    scenario: &Scenario,
    inserts: u64,
) -> Result<Figures> {
    let table = server.create("events")?;
    let buffer = matches!(scenario.path, Path::Buffer).then(|| format!("{table}_buffer"));
    if let Some(buffer) = &buffer {
        let engine = format!("Buffer('{}', 'events', {BUFFER_BOUNDS})", server.database);
        server.query(&format!("CREATE TABLE {buffer} AS {table} ENGINE = {engine}"))?;
    }
    let rig = matches!(scenario.path, Path::Weir)
        .then(|| Rig::start(generator, server, std::slice::from_ref(&table)));
    let expected = Totals::default();
    let mut trial = Trial { generator, server, scenario, table, buffer, rig, expected };
    // Every path is measured as it runs for months, and not as it starts. weir reads a table's
    // views more often in its first second. A second of direct INSERTs would leave parts to merge.
    trial.deliver(if trial.rig.is_some() { "--duration 1s" } else { "--inserts 8" })?;
    thread::sleep(WARMING);
    let figures = trial.measure(inserts)?;
    server.check(&trial.table, trial.expected)?;
    trial.rig = None;
    trial.buffer.iter().chain([&trial.table]).try_for_each(|table| server.remove(table))?;
    Ok(figures)
}

impl Trial<'_> {
    fn measure(&mut self, inserts: u64) -> Result<Figures> {
        let processes = self.processes()?;
        let read = || -> Result<Vec<Option<Duration>>> {
            let servers = processes.iter().map(|all| all.as_deref().map(total_cpu).transpose());
            servers.chain([ended_children_cpu().map(Some)]).collect()
        };
        let (before, stolen_before) = (read()?, stolen()?);
        let sent = self.deliver(&format!("{} --inserts {inserts}", self.scenario.flags))?;
        let (seconds, after) = (sent.elapsed()?.as_secs_f64(), read()?);
        let rows = sent.expected.rows as f64;
        let [clickhouse, proxy, redis, generator] =
            std::array::from_fn(|at| Some((after[at]? - before[at]?).as_secs_f64() * 1e6 / rows));
        let is_complete = proxy.is_some() || !matches!(self.scenario.path, Path::Proxy(_));
        Ok(Figures {
            rows,
            seconds,
            rows_per_second: rows / seconds,
            cpu_us: is_complete.then(|| [clickhouse, proxy, redis].iter().flatten().sum()),
            clickhouse_cpu_us: clickhouse.unwrap_or_default(),
            proxy_cpu_us: proxy,
            redis_cpu_us: redis,
            generator_cpu_us: generator.unwrap_or_default(),
            p50_ms: sent.latency_ms.p50,
            p99_ms: sent.latency_ms.p99,
            retries: sent.retries as f64,
            stolen_percent: stolen()?.saturating_sub(stolen_before).as_secs_f64() * 100.0 / seconds,
        })
    }

    /// ClickHouse, the proxy and Redis.
    fn processes(&self) -> Result<[Option<Vec<Process>>; 3]> {
        let proxy = match (&self.rig, &self.scenario.path) {
            (Some(rig), _) => Some(rig.weir_process()?),
            (_, Path::Proxy(proxy)) => proxy.local_port().map(Process::listening_on).transpose()?,
            _ => None,
        };
        let redis = self.rig.as_ref().map(Rig::redis_process).transpose()?;
        Ok([Some(self.server.processes()?), proxy.map(|it| vec![it]), redis.map(|it| vec![it])])
    }

    /// Sends, flushes whatever can be flushed, and waits for the last row.
    fn deliver(&mut self, flags: &str) -> Result<Sent> {
        let into = self.buffer.as_ref().unwrap_or(&self.table);
        let sent = self.generator.send(&self.url(), into, flags)?;
        self.expected = self.expected + sent.expected;
        if let Some(rig) = &self.rig {
            rig.hurry();
        }
        if let Some(buffer) = &self.buffer {
            self.server.query(&format!("OPTIMIZE TABLE {buffer}"))?;
        }
        self.server.await_rows(&self.table, self.expected.rows)?;
        Ok(sent)
    }

    fn url(&self) -> String {
        let ports = self.rig.as_ref().map_or(self.server.ports, Rig::ports);
        match &self.scenario.path {
            Path::Proxy(proxy) => proxy.url.clone(),
            _ => ports.url(self.scenario.is_native),
        }
    }
}

impl Figures {
    /// Each figure's own median.
    pub fn median(runs: &[Self]) -> Self {
        let maybe = |figure: fn(&Self) -> Option<f64>| median(runs.iter().filter_map(figure));
        let median_of =
            |figure: fn(&Self) -> f64| median(runs.iter().map(figure)).unwrap_or(f64::NAN);
        Self {
            rows: median_of(|run| run.rows),
            seconds: median_of(|run| run.seconds),
            rows_per_second: median_of(|run| run.rows_per_second),
            cpu_us: maybe(|run| run.cpu_us),
            clickhouse_cpu_us: median_of(|run| run.clickhouse_cpu_us),
            proxy_cpu_us: maybe(|run| run.proxy_cpu_us),
            redis_cpu_us: maybe(|run| run.redis_cpu_us),
            generator_cpu_us: median_of(|run| run.generator_cpu_us),
            p50_ms: median_of(|run| run.p50_ms),
            p99_ms: median_of(|run| run.p99_ms),
            retries: median_of(|run| run.retries),
            stolen_percent: median_of(|run| run.stolen_percent),
        }
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}
