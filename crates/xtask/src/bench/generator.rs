//! Runs `weir bench` as the load. The caller waits for the rows and checks them, so that the check
//! is not measured.

use std::ops::Add;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

pub struct Generator {
    pub binary: PathBuf,
}

/// The part of `weir bench --json` that is used here.
#[derive(Deserialize)]
pub struct Sent {
    started_unix_ms: u64,
    pub inserts: u64,
    pub retries: u64,
    pub rows_per_second: f64,
    pub inserts_per_second: f64,
    pub latency_ms: Latencies,
    pub expected: Totals,
}

#[derive(Deserialize)]
pub struct Latencies {
    pub p50: f64,
    pub p99: f64,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Totals {
    pub rows: u64,
    pub keys: u64,
    pub cents: u64,
}

impl Generator {
    pub fn new(binary: PathBuf) -> Self {
        Self { binary }
    }

    /// `flags` are separated by spaces.
    pub fn send(&self, url: &str, table: &str, flags: &str) -> Result<Sent> {
        let output = Command::new(&self.binary)
            .args(["bench", url, "--table", table, "--append", "--no-check", "--json"])
            .args(flags.split_whitespace())
            .stderr(Stdio::piped())
            .output()
            .with_context(|| format!("cannot start {}", self.binary.display()))?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

impl Sent {
    /// Since the first INSERT.
    pub fn elapsed(&self) -> Result<Duration> {
        Ok((UNIX_EPOCH + Duration::from_millis(self.started_unix_ms)).elapsed()?)
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (rows, keys) = (self.rows + other.rows, self.keys + other.keys);
        Self { rows, keys, cents: self.cents + other.cents }
    }
}

pub fn http_url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}
