//! The Kafka broker, driven through the commands of `Broker.java`.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{ChildStdin, ChildStdout};

use anyhow::{Context, Result};
use serde_json::Value;
use weir_testbed::Port;

use super::java::{Java, Jvm};

pub struct Broker {
    pipes: RefCell<(BufWriter<ChildStdin>, BufReader<ChildStdout>)>,
    jvm: Jvm,
    kafka: Port,
    zookeeper: Port,
    _controller: Port,
}

impl Broker {
    /// Starts the broker and waits until it serves consumer groups.
    pub fn start(java: &Java) -> Result<Self> {
        let [kafka, _controller, zookeeper] = [(); 3].map(|()| Port::reserve());
        let (address, controller) = (loopback(&kafka), loopback(&_controller));
        java.configure("broker.properties", &[("broker", &address), ("controller", &controller)])?;
        let arguments = ["broker.properties", &address, &zookeeper.number().to_string()];
        let mut jvm = java.spawn("Broker", &arguments)?;
        let commands = BufWriter::new(jvm.child.stdin.take().context("no pipe to the broker")?);
        let answers = BufReader::new(jvm.child.stdout.take().context("no pipe from the broker")?);
        let pipes = RefCell::new((commands, answers));
        let broker = Self { pipes, jvm, kafka, zookeeper, _controller };
        broker.members("nobody")?;
        Ok(broker)
    }

    pub fn address(&self) -> String {
        loopback(&self.kafka)
    }

    pub fn zookeeper_port(&self) -> u16 {
        self.zookeeper.number()
    }

    pub fn create_topic(&self, topic: &str, partitions: usize) -> Result<()> {
        self.ask(&format!("create {topic} {partitions}"), &[]).map(drop)
    }

    /// Deals the records, none with a line end, to the partitions in turn from partition 0.
    pub fn produce(&self, topic: &str, records: &[String]) -> Result<()> {
        self.ask(&format!("produce {topic} {}", records.len()), records).map(drop)
    }

    /// How many consumers share the group's partitions, or 0 while they are being divided.
    pub fn members(&self, group: &str) -> Result<u64> {
        self.ask(&format!("members {group}"), &[])?.as_u64().context("not a count")
    }

    /// How many records of the topic lie beyond the group's committed offsets.
    pub fn lag(&self, group: &str, topic: &str) -> Result<u64> {
        self.ask(&format!("lag {group} {topic}"), &[])?.as_u64().context("not a count")
    }

    /// Every record of the topic, as an object of its headers and its `value`.
    pub fn read(&self, topic: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.ask(&format!("read {topic}"), &[])?)?)
    }

    fn ask(&self, command: &str, lines: &[String]) -> Result<Value> {
        let (commands, answers) = &mut *self.pipes.borrow_mut();
        let mut exchange = || -> Result<Value> {
            writeln!(commands, "{command}")?;
            lines.iter().try_for_each(|line| writeln!(commands, "{line}"))?;
            commands.flush()?;
            let mut answer = String::new();
            answers.read_line(&mut answer)?;
            Ok(serde_json::from_str(&answer)?)
        };
        let log = self.jvm.log.display();
        exchange().with_context(|| format!("the broker did not answer `{command}`: see {log}"))
    }
}

pub fn loopback(port: &Port) -> String {
    format!("127.0.0.1:{}", port.number())
}
