//! A table, with a weir and a Redis of its own.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Redis, Weir, wait_until};

use super::rows::{DEFINITION, Rows};

pub const HORIZON_MINUTES: u64 = 14 * 24 * 60;
/// As many as weir warms in one go, and as many keys as make it warm a past slice.
const MINUTES_PER_STEP: u64 = 8;
const KEYS_TO_WARM: u64 = 1000;
const STALL_MAX: Duration = Duration::from_secs(600);

/// The fingerprints in warm slices.
const COUNT_WARM: &str = "local total = 0 \
    for _, key in ipairs(redis.call('KEYS', '*:slice:*')) do \
    if redis.call('GETRANGE', key, 1, 1) == 'w' then \
    total = total + (redis.call('STRLEN', key) - 24) / 8 end end return total";

pub struct Site<'a> {
    /// Of its database.
    pub name: &'static str,
    pub server: &'a ClickHouse,
    pub weir: Weir,
    pub redis: Redis,
    idle_redis_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Memory {
    pub fingerprints: u64,
    /// The growth of `used_memory`.
    pub redis_bytes: u64,
    pub weir_bytes: u64,
}

impl<'a> Site<'a> {
    pub fn start(name: &'static str, server: &'a ClickHouse, binary: &Path) -> Self {
        server.query(&format!("CREATE DATABASE {name}"));
        // Merging the history would only burden the machine.
        server.query(&format!(
            "CREATE TABLE {name}.t {DEFINITION} \
             SETTINGS max_bytes_to_merge_at_max_space_in_pool = 8000000"
        ));
        let redis = Redis::start();
        let table = format!(
            "[tables.'{name}.t']\nkey = ['settle_ms', 'id', 'rev']\ntime = 'settle_ms'\n\
             horizon = '{HORIZON_MINUTES}m'\nmax_delay = '10m'\n"
        );
        let weir = Weir::start(binary, &(server.weir_config() + &redis.weir_config() + &table));
        Self { name, server, weir, idle_redis_bytes: used_memory(&redis), redis }
    }

    /// Writes the history past weir, and has weir warm its slices by resending a little of each.
    pub fn fill(&self, rows: &Rows, minutes: u64) -> Result<()> {
        let per_minute = rows.rate * 60;
        for from in (0..minutes).step_by(MINUTES_PER_STEP as usize) {
            let step = from..minutes.min(from + MINUTES_PER_STEP);
            eprintln!(
                "Filling {}: {} of {} keys",
                self.name,
                step.end * per_minute,
                minutes * per_minute
            );
            for minute in step.clone() {
                let history = rows.history(minute * per_minute..(minute + 1) * per_minute);
                self.server.query(&format!("INSERT INTO {}.t {history}", self.name));
            }
            for first in step.map(|minute| minute * per_minute) {
                self.send(&self.native(&rows.history(first..first + KEYS_TO_WARM)))?;
            }
            self.drain();
        }
        self.await_warm(rows, minutes * per_minute)
    }

    /// weir warms only between rounds, so one duplicate after another keeps them coming.
    fn await_warm(&self, rows: &Rows, keys: u64) -> Result<()> {
        let duplicate = self.native(&rows.history(0..1));
        let (mut warm, mut since) = (0, Instant::now());
        while warm < keys {
            self.deliver(&duplicate)?;
            sleep(Duration::from_millis(300));
            let now_warm = self.fingerprints();
            if now_warm > warm {
                (warm, since) = (now_warm, Instant::now());
            }
            ensure!(since.elapsed() < STALL_MAX, "warming has stalled:\n{}", self.weir.log());
        }
        Ok(())
    }

    /// Keeps rounds coming until weir has warmed this slice ahead of the clock.
    pub fn await_slice(&self, rows: &Rows, slice: u64) -> Result<()> {
        let key = format!("weir:{{t:{}.t}}:slice:{slice}", self.name);
        let (duplicate, since) = (self.native(&rows.history(0..1)), Instant::now());
        while self.redis.command(&["GETRANGE", &key, "1", "1"]) != "w" {
            self.deliver(&duplicate)?;
            sleep(Duration::from_millis(300));
            ensure!(since.elapsed() < STALL_MAX, "{key} stays cold:\n{}", self.weir.log());
        }
        Ok(())
    }

    pub fn native(&self, query: &str) -> Vec<u8> {
        self.server.query_bytes(&format!("{query} FORMAT Native"))
    }

    pub fn send(&self, block: &[u8]) -> Result<()> {
        let insert = format!("INSERT INTO {}.t FORMAT Native", self.name);
        self.weir.send(&Request::post("/").param("query", &insert).body(block)).into_result()?;
        Ok(())
    }

    /// Gives the block a round of its own, as each second of a stream gets.
    pub fn deliver(&self, block: &[u8]) -> Result<()> {
        self.send(block).map(|()| self.drain())
    }

    pub fn drain(&self) {
        wait_until("a flush", || self.weir.admin(&Request::post("/flush")).status == 200);
    }

    pub fn rows(&self) -> u64 {
        self.server.query_u64(&format!("SELECT count() FROM {}.t", self.name))
    }

    pub fn memory(&self) -> Memory {
        Memory {
            redis_bytes: used_memory(&self.redis) - self.idle_redis_bytes,
            fingerprints: self.fingerprints(),
            weir_bytes: self.weir.memory(),
        }
    }

    fn fingerprints(&self) -> u64 {
        self.redis.command(&["EVAL", COUNT_WARM, "0"]).parse().expect("not a count")
    }
}

fn used_memory(redis: &Redis) -> u64 {
    redis.info("used_memory").parse().expect("INFO has no used_memory")
}
