//! A running connector, and the table that it fills.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use weir_testbed::{ClickHouse, Weir};

use super::case::dead_letter_topic;
use super::feed::{Contents, Feed};
use super::wait::wait_for;

/// The connector is deleted when this is dropped.
pub struct Pipeline<'a> {
    pub feed: &'a Feed<'a>,
    pub server: &'a ClickHouse,
    /// Where the connector sends, from the next [`submit`](Self::submit) on.
    pub port: u16,
    weir: Option<&'a Weir>,
    name: String,
}

/// A record of the dead-letter topic.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct DeadLetter {
    pub value: String,
    /// ClickHouse's, if the connector gave up because of a reply.
    pub code: Option<u32>,
}

impl<'a> Pipeline<'a> {
    /// Not yet started.
    pub fn direct(feed: &'a Feed) -> Self {
        let (server, name) = (&feed.rig.direct, format!("{}_direct", feed.name));
        Self { feed, server, weir: None, name, port: server.http_port() }
    }

    /// Not yet started.
    pub fn through(weir: &'a Weir, feed: &'a Feed) -> Self {
        let (server, name) = (&feed.rig.behind_weir, format!("{}_weir", feed.name));
        Self { feed, server, weir: Some(weir), name, port: weir.http_port() }
    }

    /// Creates the connector, or updates it. Between the two sides only its name and port differ.
    pub fn submit(&self) -> Result<()> {
        let mut config = self.feed.case.config(&self.feed.name);
        config["port"] = json!(self.port.to_string());
        self.call("PUT", "/config", &config).map(drop)
    }

    /// Waits until every task has its partitions.
    pub fn await_tasks(&self) -> Result<()> {
        self.watch("its partitions", || Ok(self.members()? == self.feed.case.tasks))
    }

    /// Waits until all offsets are committed and weir has delivered.
    pub fn catch_up(&self) -> Result<()> {
        self.watch("its offsets", || Ok(self.lag()? == 0))?;
        self.weir.inspect(|weir| weir.flush());
        Ok(())
    }

    /// Waits until the table has as many rows as are expected, whatever is committed.
    pub fn await_rows(&self) -> Result<()> {
        let rows = self.feed.expected_rows();
        self.watch("its rows", || Ok(self.feed.table.rows(self.server) >= rows))
    }

    /// Waits for `condition`, and fails if a task does.
    pub fn watch(&self, what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
        wait_for(&format!("{} ({}): {what}", self.name, self.feed.case), || {
            if let Some(causes) = self.failure()? {
                bail!("a task failed:\n{causes}");
            }
            condition()
        })
    }

    /// The exceptions that ended a task, if one has failed.
    pub fn failure(&self) -> Result<Option<String>> {
        Ok(self.tasks()?.iter().find(|task| task["state"] == "FAILED").map(|task| {
            let trace = task["trace"].as_str().unwrap_or_default();
            trace.lines().filter(|line| !line.starts_with('\t')).collect::<Vec<_>>().join("\n")
        }))
    }

    pub fn restart_failed_tasks(&self) -> Result<()> {
        self.call("POST", "/restart?includeTasks=true&onlyFailed=true", &Value::Null)?;
        wait_for("the tasks to restart", || Ok(self.failure()?.is_none()))
    }

    /// The tasks keep their partitions, and read nothing.
    pub fn pause(&self) -> Result<()> {
        self.call("PUT", "/pause", &Value::Null)?;
        self.watch("a pause", || Ok(self.tasks()?.iter().all(|task| task["state"] == "PAUSED")))
    }

    /// The tasks commit their offsets and end.
    pub fn stop(&self) -> Result<()> {
        self.call("PUT", "/stop", &Value::Null)?;
        self.watch("a stop", || Ok(self.tasks()?.is_empty() && self.members()? == 0))
    }

    pub fn resume(&self) -> Result<()> {
        self.call("PUT", "/resume", &Value::Null).map(drop)
    }

    /// Has the connector read the topic again from its start.
    pub fn rewind(&self) -> Result<()> {
        self.stop()?;
        self.call("DELETE", "/offsets", &Value::Null)?;
        ensure!(self.lag()? > 0, "{} was not rewound", self.name);
        self.resume()
    }

    pub fn lag(&self) -> Result<u64> {
        self.feed.rig.broker.lag(&self.group(), &self.feed.name)
    }

    pub fn contents(&self) -> Contents {
        Contents::of(self.server, &self.feed.table)
    }

    /// Fails unless the table and its view hold each expected row once, and nothing else.
    pub fn ensure_exact(&self) -> Result<Contents> {
        let (found, expected, case) = (self.contents(), self.feed.expected(), &self.feed.case);
        ensure!(found == expected, "{} ({case}) has {found:?}, not {expected:?}", self.name);
        Ok(found)
    }

    /// Sorted.
    pub fn dead_letters(&self) -> Result<Vec<DeadLetter>> {
        let records = self.feed.rig.broker.read(&dead_letter_topic(&self.feed.name))?;
        let is_own = |record: &&Value| record["__connect.errors.connector.name"] == self.name;
        let mut letters: Vec<_> = records.iter().filter(is_own).map(dead_letter).collect();
        letters.sort();
        Ok(letters)
    }

    fn tasks(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.call("GET", "/status", &Value::Null)?["tasks"].take())?)
    }

    fn members(&self) -> Result<u64> {
        self.feed.rig.broker.members(&self.group())
    }

    fn group(&self) -> String {
        format!("connect-{}", self.name)
    }

    fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        self.feed.rig.worker.call(method, &format!("/connectors/{}{path}", self.name), body)
    }
}

impl Drop for Pipeline<'_> {
    fn drop(&mut self) {
        let _ = self.call("DELETE", "", &Value::Null);
    }
}

fn dead_letter(record: &Value) -> DeadLetter {
    let text = |name: &str| record[name].as_str().unwrap_or_default();
    let after_code = text("__connect.errors.exception.stacktrace").split_once("Code: ");
    let code = after_code.and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    DeadLetter { value: text("value").to_owned(), code }
}
