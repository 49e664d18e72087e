//! Three replicas, ZooKeeper, Redis, two weirs and a sender.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use weir_testbed::{Redis, Relay, Replica, Shard, Weir, clickhouse_section, wait_until};

use crate::common::{KEYED, SELECT_ROWS, Tally, WEIR, await_drained, gauge, insert, rows_counted};
use crate::sender::Sender;

/// ClickHouse's default is 10 s.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(3);
/// weir's default is 60 s.
const INSERT_TIMEOUT: &str = "insert_timeout = \"8s\"\n";
const FETCH_TIME_MAX: Duration = Duration::from_secs(20);
const LOG_LINES_SHOWN: usize = 12;

const PACE: &str = "[batch]\nmax_delay = \"300ms\"\n";

/// The server forgets a block within a second or two, so before a retry comes. In production it
/// takes 8 s, and the retry 30 s.
const FORGETFUL: &str = "replicated_deduplication_window = 1, cleanup_delay_period = 1, \
                         cleanup_delay_period_random_add = 0";

pub struct Setup {
    /// With none, the sender writes to the replicas itself.
    pub weirs: usize,
    pub key: &'static str,
    /// Whether one address leads to a random replica, or each has its own.
    pub one_address: bool,
    pub keeper_timeout: Duration,
    pub table_settings: &'static str,
}

impl Default for Setup {
    fn default() -> Self {
        let (keeper_timeout, table_settings) = (KEEPER_TIMEOUT, FORGETFUL);
        Self { weirs: 2, key: KEYED, one_address: true, keeper_timeout, table_settings }
    }
}

pub struct Drill {
    pub sender: Sender,
    pub weirs: Vec<Weir>,
    pub redis: Redis,
    /// Each weir's way to the replicas' native ports.
    pub native_fronts: Vec<Relay>,
    pub http_front: Relay,
    pub shard: Shard,
}

impl Drill {
    /// Returns once rows flow.
    pub fn start(setup: &Setup) -> Self {
        let (shard, redis) = (Shard::start(setup.keeper_timeout), Redis::start());
        let settings = setup.table_settings;
        for replica in &shard.replicas {
            replica.query(&format!(
                "CREATE TABLE t (id UInt64, s String) \
                 ENGINE = ReplicatedMergeTree('/t', '{{replica}}') ORDER BY id SETTINGS {settings}"
            ));
        }
        let front = |port: fn(&Replica) -> u16| Relay::to(&shard.replicas.each_ref().map(port));
        let http_front = front(Replica::http_port);
        let native_fronts = Vec::from_iter((0..setup.weirs).map(|_| front(Replica::native_port)));
        let weirs = Vec::from_iter(native_fronts.iter().map(|native| {
            let replicas = match setup.one_address {
                true => clickhouse_section(&[(http_front.port(), native.port())]),
                false => shard.weir_config(),
            };
            let sections = [&replicas, INSERT_TIMEOUT, &redis.weir_config(), PACE, setup.key];
            Weir::start(WEIR, &sections.concat())
        }));
        // Each weir picks its replica while none is behind.
        for (id, weir) in (0..).zip(&weirs) {
            insert(weir, [id]);
            weir.flush();
            shard.replicas.iter().for_each(await_fetched);
        }
        let ports = match setup.weirs {
            0 => vec![http_front.port()],
            _ => weirs.iter().map(Weir::http_port).collect(),
        };
        let sender = Sender::start(ports, weirs.len() as u64);
        let drill = Self { sender, weirs, redis, native_fronts, http_front, shard };
        drill.await_flow();
        drill
    }

    /// Waits until all replicas are writable, and rows arrive by every way with none left waiting.
    pub fn await_flow(&self) {
        let writable = "SELECT is_readonly OR is_session_expired FROM system.replicas";
        let next = format!("SELECT count() > 0 FROM t WHERE id >= {}", self.sender.ids().end);
        for replica in &self.shard.replicas {
            await_answer(replica, writable, "0");
            await_answer(replica, &next, "1");
        }
        self.weirs.iter().for_each(await_delivery);
    }

    /// Ends the traffic. Returns its ids, once they have left weir.
    pub fn settle(&self) -> Range<u64> {
        let ids = self.sender.finish();
        self.weirs.iter().for_each(await_drained);
        ids
    }

    /// Ends the traffic, and asserts that each replica has every acknowledged row once.
    pub fn assert_exactly_once(&self) {
        let ids = self.settle();
        for replica in &self.shard.replicas {
            assert_eq!(tally(replica, ids.clone()), Tally::default(), "on {}", replica.name);
        }
        for weir in &self.weirs {
            assert_eq!(rows_counted(weir, "dead_lettered"), 0);
        }
    }
}

impl Drop for Drill {
    fn drop(&mut self) {
        for replica in self.shard.replicas.iter().filter(|_| thread::panicking()) {
            let log = replica.log();
            let errors = Vec::from_iter(log.lines().filter(|line| line.contains("<Error>")));
            let last = &errors[errors.len().saturating_sub(LOG_LINES_SHOWN)..];
            eprintln!("The last errors of {}:\n{}", replica.name, last.join("\n"));
        }
    }
}

/// Waits until a weir has stored more rows, and has none in trouble.
fn await_delivery(weir: &Weir) {
    let before = rows_counted(weir, "stored");
    wait_until("weir to deliver", || {
        rows_counted(weir, "stored") > before && gauge(weir, "delivery_trouble") == 0
    });
}

/// The replica's rows, once it has fetched all that it can. One look can miss an entry that is
/// just moving from the log to the queue, so rows count as missing only if they stay so.
pub fn tally(replica: &Replica, ids: Range<u64>) -> Tally {
    let deadline = Instant::now() + FETCH_TIME_MAX;
    loop {
        await_fetched(replica);
        let tally = Tally::of(&replica.query(SELECT_ROWS), ids.clone());
        if tally.missing.is_empty() || Instant::now() > deadline {
            return tally;
        }
    }
}

fn await_fetched(replica: &Replica) {
    let behind = "SELECT is_readonly OR inserts_in_queue > 0 OR log_pointer <= log_max_index \
                  FROM system.replicas";
    await_answer(replica, behind, "0");
}

#[track_caller]
pub fn await_answer(replica: &Replica, sql: &str, answer: &str) {
    wait_until(&format!("{} to answer {answer} to {sql}", replica.name), || {
        thread::sleep(Duration::from_millis(50));
        replica.try_query(sql).is_ok_and(|output| output == answer)
    });
}
