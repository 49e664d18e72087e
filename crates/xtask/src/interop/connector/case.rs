//! One configuration of the connector.

use std::fmt;

use serde_json::{Value, json};
use weir_testbed::Client;

use super::records::Encoding;
use super::rig::{CONNECTOR_CLASS, PASSWORD, USER};

pub const CLIENTS: [Client; 2] = [Client::V1, Client::V2];

#[derive(Clone)]
pub struct Case {
    pub client: Client,
    pub encoding: Encoding,
    pub tasks: u64,
    settings: Vec<(&'static str, String)>,
}

impl Case {
    /// One task, and the connector's defaults.
    pub fn new(client: Client, encoding: Encoding) -> Self {
        Self { client, encoding, tasks: 1, settings: Vec::new() }
    }

    pub fn tasks(self, tasks: u64) -> Self {
        Self { tasks, ..self }
    }

    pub fn set(mut self, name: &'static str, value: impl ToString) -> Self {
        self.settings.push((name, value.to_string()));
        self
    }

    pub fn exactly_once(self) -> Self {
        self.set("exactlyOnce", true)
    }

    /// Records that fail go to the dead-letter topic, and the task goes on.
    pub fn tolerant(self) -> Self {
        self.set("errors.tolerance", "all")
    }

    pub fn records_per_poll(self, count: usize) -> Self {
        self.set("consumer.override.max.poll.records", count)
    }

    /// All but the port, for the topic and the database that are called `name`.
    pub fn config(&self, name: &str) -> Value {
        let mut config = json!({
            "connector.class": CONNECTOR_CLASS,
            "tasks.max": self.tasks.to_string(),
            "topics": name,
            "topic2TableMap": format!("{name}=events"),
            "hostname": "127.0.0.1",
            "ssl": "false",
            "database": name,
            "username": USER,
            "password": PASSWORD,
            "client_version": format!("{:?}", self.client),
            "zkPath": format!("/{name}"),
            "errors.deadletterqueue.topic.name": dead_letter_topic(name),
            "errors.deadletterqueue.context.headers.enable": "true",
        });
        for (name, value) in self.encoding.settings() {
            config[name] = json!(value);
        }
        for (name, value) in &self.settings {
            config[name] = json!(value);
        }
        config
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}, {}", self.client, self.encoding.name())?;
        self.settings.iter().try_for_each(|(name, value)| {
            write!(formatter, ", {}={value}", name.trim_start_matches("consumer.override."))
        })
    }
}

pub fn dead_letter_topic(topic: &str) -> String {
    format!("{topic}_dead")
}
