//! `weir bench`, against ClickHouse itself and through weir.

mod failures;
mod traffic;

use std::process::Command;

use serde_json::Value;
use weir_testbed::ClickHouse;

use crate::common::WEIR;

struct Run {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

/// `flags` are separated by spaces.
fn command(url: &str, flags: &str) -> Command {
    let mut command = Command::new(WEIR);
    command.args(["bench", url]).args(flags.split_whitespace()).env_remove("CLICKHOUSE_PASSWORD");
    command
}

fn bench(url: &str, flags: &str) -> Run {
    command(url, flags).output().unwrap().into()
}

/// The report of a run whose check has passed.
#[track_caller]
fn passes(url: &str, flags: &str) -> Value {
    let run = bench(url, &format!("{flags} --json"));
    assert_eq!(run.status, Some(0), "{url} {flags}\n{}{}", run.stdout, run.stderr);
    assert_eq!(run.report()["check"]["passed"], true);
    run.report()
}

/// The shared server, with a new database.
fn server_with(database: &str) -> &'static ClickHouse {
    let server = ClickHouse::shared();
    server.query(&format!("CREATE DATABASE {database}"));
    server
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        Self { status: output.status.code(), stdout: stdout.unwrap(), stderr: stderr.unwrap() }
    }
}

impl Run {
    fn report(&self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }

    #[track_caller]
    fn assert_failed(&self, status: i32, complaint: &str) {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        assert!(self.stderr.contains(complaint), "no {complaint:?} in: {}", self.stderr);
    }
}
