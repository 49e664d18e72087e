//! The Connect worker and its REST interface.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use weir_testbed::Port;
use weir_testbed::http::Request;

use super::broker::loopback;
use super::java::{Java, Jvm};
use super::wait::wait_for;

/// Kafka's default is a minute. Committed offsets tell a scenario that a connector has caught up.
pub const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

/// A standalone worker. Its connectors end with it, and their offsets stay with the broker.
pub struct Worker {
    jvm: RefCell<Option<Jvm>>,
    java: Java,
    broker: String,
    rest: Port,
}

impl Worker {
    pub fn start(java: Java, broker: String) -> Result<Self> {
        let worker = Self { jvm: RefCell::new(None), java, broker, rest: Port::reserve() };
        worker.kill_and_restart(COMMIT_INTERVAL)?;
        Ok(worker)
    }

    /// Ends the worker with SIGKILL, and starts one that commits offsets this often.
    pub fn kill_and_restart(&self, commit_interval: Duration) -> Result<()> {
        self.jvm.take();
        let (rest, commit_ms) = (loopback(&self.rest), commit_interval.as_millis().to_string());
        let values = [("broker", &*self.broker), ("rest", &rest), ("commit_ms", &commit_ms)];
        self.java.configure("worker.properties", &values)?;
        let mut jvm = self.java.spawn("Worker", &["worker.properties"])?;
        wait_for("the worker to start", || {
            ensure!(jvm.child.try_wait()?.is_none(), "it ended: see {}", jvm.log.display());
            Ok(self.call("GET", "/health", &Value::Null).is_ok())
        })?;
        self.jvm.replace(Some(jvm));
        Ok(())
    }

    /// Sends `body` unless it is null. An empty reply reads as null.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = Request::new(method, path).header("Content-Type", "application/json");
        let reply = request.body(body).send(self.rest.number())?;
        ensure!(reply.status < 300, "{method} {path} gave {}: {}", reply.status, reply.text());
        Ok(if reply.body.is_empty() { Value::Null } else { serde_json::from_slice(&reply.body)? })
    }
}
