//! The ClickHouse under test: the testbed's server or replicas, or one that already runs on this
//! machine.

use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use weir_testbed::events::SCHEMA;
use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Shard, Version, clickhouse_section};

use super::generator::{Totals, http_url};
use super::process::Process;
use crate::setup;

/// How long a table may gain no row before the rest count as lost.
const PATIENCE: Duration = Duration::from_secs(90);
/// Each look costs ClickHouse about a millisecond of CPU, which counts against the path.
const POLL: Duration = Duration::from_millis(25);
const KEEPER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Ports {
    pub http: u16,
    pub native: u16,
}

impl Ports {
    pub fn of(server: &ClickHouse) -> Self {
        Self { http: server.http_port(), native: server.native_port() }
    }

    pub fn url(self, is_native: bool) -> String {
        if is_native { format!("tcp://127.0.0.1:{}", self.native) } else { http_url(self.http) }
    }
}

impl FromStr for Ports {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (http, native) = text.split_once(',').context("expected two ports, as in 8123,9000")?;
        Ok(Self { http: http.parse()?, native: native.parse()? })
    }
}

/// It works in a database of its own, which goes when it is dropped.
pub struct Server {
    /// Of the first replica.
    pub ports: Ports,
    pub database: String,
    pub own: Option<ClickHouse>,
    pub shard: Option<Shard>,
}

impl Server {
    pub fn open(given: Option<Ports>) -> Result<Self> {
        setup::redis()?;
        let (own, ports) = match given {
            Some(ports) => (None, ports),
            None => start().map(|(server, ports)| (Some(server), ports))?,
        };
        let database = database();
        query(ports, &format!("CREATE DATABASE {database}"))?;
        Ok(Self { ports, database, own, shard: None })
    }

    pub fn replicated() -> Result<Self> {
        let version = Version::of_benchmarks();
        ensure!(version.is_full_server(), "ClickHouse {version} cannot replicate here");
        setup::redis()?;
        setup::replicas_of(version)?;
        let (shard, database) = (Shard::of_version(version, KEEPER_TIMEOUT), database());
        shard.create_database(&database);
        Ok(Self { ports: Ports::of(&shard.replicas[0]), database, own: None, shard: Some(shard) })
    }

    pub fn replicas(&self) -> Vec<Ports> {
        match &self.shard {
            Some(shard) => shard.replicas.iter().map(|replica| Ports::of(replica)).collect(),
            None => vec![self.ports],
        }
    }

    /// The replicas, and ZooKeeper.
    pub fn processes(&self) -> Result<Vec<Process>> {
        let keeper = self.shard.as_ref().map(|shard| shard.zookeeper.port());
        let ports = self.replicas().into_iter().map(|ports| ports.http).chain(keeper);
        ports.map(Process::listening_on).collect()
    }

    pub fn query(&self, sql: &str) -> Result<String> {
        query(self.ports, sql)
    }

    /// The `[clickhouse]` section of weir's configuration.
    pub fn weir_config(&self) -> String {
        let ports = Vec::from_iter(self.replicas().iter().map(|ports| (ports.http, ports.native)));
        let section = clickhouse_section(&ports);
        format!("{section}password = {}\n", serde_json::Value::from(password()))
    }

    /// Makes an empty events table, and returns its full name.
    pub fn create(&self, name: &str) -> Result<String> {
        let table = format!("{}.{name}", self.database);
        let engine = if self.shard.is_some() { "ENGINE = Replicated" } else { "ENGINE = " };
        let schema = SCHEMA.replace("ENGINE = ", engine);
        self.query(&schema.replace("TABLE events", &format!("TABLE {table}")))?;
        Ok(table)
    }

    /// Also ends the table's merges, which would count against the next measurement.
    pub fn remove(&self, table: &str) -> Result<()> {
        self.query(&format!("DROP TABLE {table} SYNC")).map(drop)
    }

    /// Waits until every replica has this many.
    pub fn await_rows(&self, table: &str, rows: u64) -> Result<()> {
        self.replicas().into_iter().try_for_each(|replica| await_rows(replica, table, rows))
    }

    pub fn check(&self, table: &str, expected: Totals) -> Result<()> {
        let found = self.query(&format!(
            "SELECT count(), uniqExact(settle_ms, id, rev), toUInt64(sum(amount) * 100) FROM {table}"
        ))?;
        let expected = format!("{}\t{}\t{}", expected.rows, expected.keys, expected.cents);
        ensure!(found == expected, "rows, keys and cents of {table}: {found}, and not {expected}");
        Ok(())
    }

    /// A server can take the setting and still insert at once. One that has the feature shows the
    /// row in its queue.
    pub fn has_async_insert(&self) -> Result<bool> {
        let table = self.create("probe")?;
        let inserted = self.query(&format!(
            "INSERT INTO {table} (id) SETTINGS async_insert = 1, wait_for_async_insert = 0, \
             async_insert_use_adaptive_busy_timeout = 0, async_insert_busy_timeout_ms = 2000 \
             VALUES ('probe')"
        ));
        let queued = self.query(&format!(
            "SELECT count() FROM system.asynchronous_inserts WHERE database = '{}'",
            self.database
        ));
        if inserted.is_ok() {
            self.await_rows(&table, 1)?;
        }
        self.remove(&table)?;
        Ok(queued.is_ok_and(|count| count != "0"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.own.is_none()
            && self.shard.is_none()
            && let Err(error) = self.query(&format!("DROP DATABASE {}", self.database))
        {
            eprintln!("{error:#}");
        }
    }
}

/// Ctrl-C ends this process, and the testbed then removes the server and its data.
pub fn serve() -> Result<()> {
    let (server, Ports { http, native }) = start()?;
    println!(
        "ClickHouse runs at {}. Point the other proxy there, and run:\n\n  \
         cargo xtask bench --clickhouse {http},{native} --proxy NAME=http://127.0.0.1:PORT",
        server.http_url()
    );
    loop {
        thread::park();
    }
}

fn start() -> Result<(ClickHouse, Ports)> {
    setup::server(Version::of_benchmarks())?;
    let server = ClickHouse::builder().version(Version::of_benchmarks()).start();
    let ports = Ports::of(&server);
    Ok((server, ports))
}

fn database() -> String {
    format!("weir_bench_{}", std::process::id())
}

fn await_rows(replica: Ports, table: &str, rows: u64) -> Result<()> {
    let (mut last, mut last_changed) = (0, Instant::now());
    loop {
        let found: u64 = query(replica, &format!("SELECT count() FROM {table}"))?.parse()?;
        if found >= rows {
            return Ok(());
        }
        if found != last {
            (last, last_changed) = (found, Instant::now());
        }
        ensure!(last_changed.elapsed() < PATIENCE, "{found} of {rows} rows reached {table}");
        thread::sleep(POLL);
    }
}

/// `weir bench` reads the same variable.
fn password() -> String {
    env::var("CLICKHOUSE_PASSWORD").unwrap_or_default()
}

fn query(ports: Ports, sql: &str) -> Result<String> {
    let request = Request::post("/").param("wait_end_of_query", "1");
    let reply = request.basic_auth("default", &password()).body(sql).send(ports.http);
    let reply =
        reply.with_context(|| format!("no reply from ClickHouse on port {}", ports.http))?;
    Ok(reply.into_result().with_context(|| sql.to_owned())?.text().trim().to_owned())
}
