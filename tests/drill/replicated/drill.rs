//! Three replicas, ZooKeeper, Redis, two weirs and a sender.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use weir_testbed::{Redis, Relay, Shard, Weir, wait_until};

use super::keeper::{await_answer, await_writable};
use super::tables::*;
use crate::common::{KEYED, WEIR, await_drained, gauge, rows_counted};
use crate::sender::Sender;

/// The sink's 30 s, scaled down so far that a stalled commit outlasts it.
const DIRECT_TIMEOUT: Duration = Duration::from_secs(1);
const LOG_LINES_SHOWN: usize = 12;

const PACE: &str = "[batch]\nmax_delay = \"300ms\"\n";

/// The server forgets a block within a second or two, so before a retry comes. In production it
/// takes 8 s, and the retry 30 s.
const FORGETFUL: &str = "replicated_deduplication_window = 1, cleanup_delay_period = 1, \
                         max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0";
/// ClickHouse's default, under which weir leaves the quorum to the server.
pub const USUAL_WINDOW: &str = "replicated_deduplication_window = 1000";

pub struct Setup {
    /// With none, the sender writes to the replicas itself.
    pub weirs: usize,
    pub key: &'static str,
    /// Whether one address leads to the replicas in turn, or each has its own.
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
    pub shard: Shard,
}

impl Drill {
    /// Returns once rows flow.
    pub fn start(setup: &Setup) -> Self {
        let engine = format!("{PLAIN} SETTINGS {}", setup.table_settings);
        let (shard, redis) = (start_shard(setup.keeper_timeout, &engine), Redis::start());
        let native_ports = shard.replicas.each_ref().map(|replica| replica.native_port());
        let native_fronts = Vec::from_iter((0..setup.weirs).map(|_| Relay::to(&native_ports)));
        let weirs = Vec::from_iter(native_fronts.iter().map(|native| {
            let replicas = match setup.one_address {
                true => Shard::weir_config_for(&[(shard.http_front.port(), native.port())]),
                false => shard.weir_config_with_each_address(),
            };
            let sections = [&replicas, INSERT_TIMEOUT, &redis.weir_config(), PACE, setup.key];
            Weir::start(WEIR, &sections.concat())
        }));
        // Each weir picks its replica while none is behind.
        for (id, weir) in (0..).zip(&weirs) {
            insert(weir, [id]);
            weir.flush();
            shard.sync(TABLE);
        }
        let sender = match setup.weirs {
            0 => Sender::with_timeout(vec![shard.http_front.port()], 0, DIRECT_TIMEOUT),
            _ => Sender::start(weirs.iter().map(Weir::http_port).collect(), weirs.len() as u64),
        };
        let drill = Self { sender, weirs, redis, native_fronts, shard };
        drill.await_flow();
        drill
    }

    /// Waits until all replicas are writable, rows arrive by every way with none left waiting, and
    /// the view is exact on each replica.
    pub fn await_flow(&self) {
        let next = format!("SELECT count() > 0 FROM t WHERE id >= {}", self.sender.ids().end);
        for replica in &self.shard.replicas {
            await_writable(replica);
            await_answer(replica, &next, "1");
        }
        self.weirs.iter().for_each(await_delivery);
        // Between two INSERTs, the view equals the table.
        let is_exact =
            "SELECT (SELECT count(), sum(id) FROM t) = (SELECT sum(rows), sum(id_sum) FROM totals)";
        for replica in self.shard.replicas.iter().filter(|_| !self.weirs.is_empty()) {
            await_answer(replica, is_exact, "1");
        }
    }

    /// Ends the traffic. Returns its ids, once they have left weir with none as a dead letter.
    pub fn settle(&self) -> Range<u64> {
        let ids = self.sender.finish();
        for weir in &self.weirs {
            await_drained(weir);
            assert_eq!(rows_counted(weir, "dead_lettered"), 0);
        }
        ids
    }

    /// Ends the traffic, and asserts that each replica's table and view have every acknowledged
    /// row once.
    #[track_caller]
    pub fn assert_exact(&self) {
        assert_exact(&self.shard.replicas, self.settle());
    }
}

impl Drop for Drill {
    fn drop(&mut self) {
        for replica in self.shard.replicas.iter().filter(|_| thread::panicking()) {
            let log = replica.log();
            // weir keeps asking for the system tables whose grant is optional.
            let is_news = |line: &&str| line.contains("<Error>") && !line.contains(" ON system.");
            let errors = Vec::from_iter(log.lines().filter(is_news));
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
