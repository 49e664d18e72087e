//! A large table in which one arriving row in ten updates a stored key, anywhere in it.

mod load;

use std::path::Path;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use weir_testbed::http::Request;
use weir_testbed::{Redis, Weir};

use self::load::{Load, Table};
use super::report::Report;
use super::server::Server;
use super::targets::{Bound, Target};

const UPDATE_SHARE: f64 = 0.1;
const SOAK_ROWS_PER_SECOND: f64 = 10_000.0;
const LOAD_ROWS: u64 = 1_000_000;
const ROUNDS: usize = 3;
const QUERIES: usize = 7;
const POLL: Duration = Duration::from_millis(500);
const COLUMNS: &str = "(id UInt64, day Date, account UInt32, amount Int64, note String)";
const REPLACE: &str = "on_conflict = \"replace\"\n";

#[derive(clap::Args)]
pub struct Options {
    /// The rows of the table
    #[arg(long, value_name = "N", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=200))]
    millions: u64,
    /// Of each run at full speed
    #[arg(long, value_name = "N", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u64).range(3..=600))]
    seconds: u64,
    /// Of the run at 10,000 rows a second, in which the queue of mutations is watched
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=600))]
    minutes: u64,
}

struct Bench<'a> {
    server: &'a Server,
    binary: &'a Path,
    rows: u64,
    length: Duration,
    report: Report,
}

pub fn run(options: &Options, binary: &Path) -> Result<Report> {
    let server = Server::open(None)?;
    let (rows, length) = (options.millions * 1_000_000, Duration::from_secs(options.seconds));
    let mut bench = Bench { report: Report::new(&server)?, server: &server, binary, rows, length };
    bench.load()?;
    bench.new_keys()?;
    let direct = bench.direct()?;
    bench.replacing()?;
    bench.upserts(direct, Duration::from_secs(options.minutes * 60))?;
    Ok(bench.report)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Bench<'_> {
    fn create(&self, name: &str, engine: &str) -> Result<String> {
        let table = format!("{}.{name}", self.server.database);
        let layout = "PARTITION BY toYYYYMM(day) ORDER BY id";
        self.server.query(&format!("CREATE TABLE {table} {COLUMNS} ENGINE = {engine} {layout}"))?;
        Ok(table)
    }

    fn load(&mut self) -> Result<()> {
        let (base, rows) = (self.create("base", "MergeTree")?, self.rows);
        for first in (0..rows).step_by(LOAD_ROWS as usize) {
            self.server.query(&format!(
                "INSERT INTO {base} SELECT number, addMonths(toDate('2026-01-01'), intDiv(4 * number, {rows})), \
                 number % 1000, intHash32(number) % 100000 AS amount, concat('note ', toString(amount)) \
                 FROM numbers({first}, {LOAD_ROWS})"
            ))?;
        }
        self.report.read("rows of the table at the start", rows as f64);
        self.await_merges()
    }

    fn await_merges(&self) -> Result<()> {
        while self.server.query("SELECT count() FROM system.merges")? != "0" {
            thread::sleep(POLL);
        }
        Ok(())
    }

    /// It shares the parts of the loaded table.
    fn copy(&self, name: &str, engine: &str) -> Result<Table> {
        let (name, database) = (self.create(name, engine)?, &self.server.database);
        for month in 1..=4 {
            self.server.query(&format!(
                "ALTER TABLE {name} ATTACH PARTITION 20260{month} FROM {database}.base"
            ))?;
        }
        Ok(Table { name, stored: self.rows, next_id: self.rows.into() })
    }

    /// With its own Redis, once its filter is loaded. `lines` continue the table's section.
    fn weir(&self, table: &Table, lines: &str) -> Result<(Weir, Redis)> {
        let (redis, section) =
            (Redis::start(), format!("[tables.\"{}\"]\nkey = [\"id\"]\n{lines}", table.name));
        let weir = Weir::start(
            self.binary,
            &(self.server.weir_config() + &redis.weir_config() + &section),
        );
        let started = Instant::now();
        while weir.metric("weir_slices_warmed_total", &[]) < 64 && started.elapsed() < self.length {
            Load { length: POLL, pace: Some(1000.0), ..self.traffic(table, &weir, 0.0) }.send()?;
        }
        Ok((weir, redis))
    }

    fn traffic<'t>(&self, table: &'t Table, weir: &Weir, update_share: f64) -> Load<'t> {
        Load {
            table,
            port: weir.http_port(),
            length: self.length,
            update_share,
            pace: None,
            deletes: false,
        }
    }

    /// Rows a second, until the last of them is in the table.
    fn rate(&self, load: Load<'_>, weir: &Weir) -> Result<f64> {
        let (started, rows) = (Instant::now(), load.send()?);
        while weir.admin(&Request::post("/flush")).status != 200 {}
        Ok(rows as f64 / started.elapsed().as_secs_f64())
    }

    fn new_keys(&mut self) -> Result<()> {
        let tables = [self.copy("plain", "MergeTree")?, self.copy("ruled", "MergeTree")?];
        let weirs = [self.weir(&tables[0], "")?, self.weir(&tables[1], REPLACE)?];
        let mut rates = [Vec::new(), Vec::new()];
        for case in (0..2 * ROUNDS).map(|run| run % 2) {
            let load = Load {
                length: self.length / ROUNDS as u32,
                ..self.traffic(&tables[case], &weirs[case].0, 0.0)
            };
            rates[case].push(self.rate(load, &weirs[case].0)?);
        }
        let [without, with] = rates.map(median);
        self.report.read("rows/s of new keys without on_conflict", without);
        self.report.read("rows/s of new keys with it", with);
        self.report.targets.push(Target::new(
            "rate of new keys, with / without",
            Bound::AtLeast(1.0),
            with / without,
        ));
        tables.iter().try_for_each(|table| self.server.remove(&table.name))
    }

    fn direct(&mut self) -> Result<f64> {
        let (table, started) = (&self.copy("direct", "MergeTree")?, Instant::now());
        let (port, length) = (self.server.ports.http, self.length);
        let rows =
            Load { table, port, length, update_share: UPDATE_SHARE, pace: None, deletes: true }
                .send()?;
        let rate = rows as f64 / started.elapsed().as_secs_f64();
        self.report.read("rows/s with a DELETE and an INSERT for each request", rate);
        self.server.remove(&table.name).map(|()| rate)
    }

    fn replacing(&mut self) -> Result<()> {
        let table = self.copy("replacing", "ReplacingMergeTree")?;
        let (weir, _redis) = self.weir(&table, "")?;
        let rate = self.rate(self.traffic(&table, &weir, UPDATE_SHARE), &weir)?;
        self.report.read("rows/s into a ReplacingMergeTree, without on_conflict", rate);
        let slowdown = self.query_slowdown(&table, " FINAL")?;
        self.report.read("its query with FINAL / never updated", slowdown);
        self.server.remove(&table.name)
    }

    fn upserts(&mut self, direct: f64, soak: Duration) -> Result<()> {
        let table = self.copy("upserted", "MergeTree")?;
        let (weir, _redis) = self.weir(&table, REPLACE)?;
        let rate = self.rate(self.traffic(&table, &weir, UPDATE_SHARE), &weir)?;
        self.report.read("rows/s with on_conflict", rate);
        self.report.targets.push(Target::new(
            "rate with on_conflict / direct",
            Bound::AtLeast(20.0),
            rate / direct,
        ));
        let load = self.traffic(&table, &weir, UPDATE_SHARE);
        self.soak(Load { length: soak, pace: Some(SOAK_ROWS_PER_SECOND), ..load }, &weir)?;
        let slowdown = self.query_slowdown(&table, "")?;
        self.report.targets.push(Target::new(
            "query after the upserts / never updated",
            Bound::AtMost(1.2),
            slowdown,
        ));
        self.server.remove(&table.name)
    }

    fn soak(&mut self, load: Load<'_>, weir: &Weir) -> Result<()> {
        let mut queue = Vec::<f64>::new();
        let rate = thread::scope(|scope| {
            let sending = scope.spawn(|| self.rate(load, weir));
            while !sending.is_finished() {
                queue.push(
                    self.server
                        .query("SELECT countIf(NOT is_done) FROM system.mutations")?
                        .parse()?,
                );
                thread::sleep(POLL);
            }
            sending.join().expect("it has printed why")
        })?;
        let (first, second) = queue.split_at(queue.len() / 2);
        let [first, second] = [first, second].map(|half| half.iter().copied().fold(0.0, f64::max));
        self.report.read("rows/s in the long run", rate);
        self.report.read("most unfinished mutations in its first half", first);
        self.report.targets.push(Target::new(
            "most unfinished mutations in its second half",
            Bound::AtMost(first),
            second,
        ));
        Ok(())
    }

    /// Beside a copy of the same rows, once it is clear that each key has one.
    fn query_slowdown(&self, table: &Table, modifier: &str) -> Result<f64> {
        let (source, fresh) =
            (format!("{}{modifier}", table.name), self.create("fresh", "MergeTree")?);
        let keys = table.next_id.load(Ordering::Relaxed);
        let found = self.server.query(&format!("SELECT count(), sum(id) FROM {source}"))?;
        ensure!(
            found == format!("{keys}\t{}", keys * (keys - 1) / 2),
            "{source} has {found} for {keys} keys"
        );
        self.server.query(&format!("INSERT INTO {fresh} SELECT * FROM {source}"))?;
        self.await_merges()?;
        let mut times = [Vec::new(), Vec::new()];
        for run in 0..2 * QUERIES {
            let (from, started) = ([&source, &fresh][run % 2], Instant::now());
            self.server.query(&format!(
                "SELECT account, count(), sum(amount) FROM {from} GROUP BY account FORMAT Null"
            ))?;
            times[run % 2].push(started.elapsed().as_secs_f64());
        }
        let [updated, untouched] = times.map(median);
        self.server.remove(&fresh).map(|()| updated / untouched)
    }
}
