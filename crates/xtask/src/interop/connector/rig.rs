//! The servers that all scenarios share.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use weir_testbed::{ClickHouse, Redis, installed};

use super::broker::Broker;
use super::java::Java;
use super::worker::Worker;

pub const CONNECTOR_CLASS: &str = "com.clickhouse.kafka.connect.ClickHouseSinkConnector";
pub const USER: &str = "connect";
pub const PASSWORD: &str = "connect-secret";

/// Each side has a ClickHouse of its own, so that its connector needs no other database name.
pub struct Rig {
    pub worker: Worker,
    pub direct: ClickHouse,
    pub behind_weir: ClickHouse,
    pub redis: Redis,
    pub broker: Broker,
    /// Holds the JVMs' files. Their logs stay after the run.
    pub directory: PathBuf,
    pub weir_binary: PathBuf,
}

impl Rig {
    pub fn start(jar: &Path, weir_binary: PathBuf) -> Result<Self> {
        let name = jar.file_stem().context("the jar has no name")?;
        let directory = installed::workspace_root().join("target/interop").join(name);
        if directory.exists() {
            fs::remove_dir_all(&directory)?;
        }
        fs::create_dir_all(directory.join("plugins"))?;
        fs::copy(jar, directory.join("plugins/connector.jar"))?;

        eprintln!("Starting Kafka, Connect, ClickHouse and Redis in {}", directory.display());
        let java = Java::prepare(&directory)?;
        let broker = Broker::start(&java)?;
        let worker = Worker::start(java, broker.address())?;
        let plugins = worker.call("GET", "/connector-plugins", &Value::Null)?.to_string();
        ensure!(plugins.contains(CONNECTOR_CLASS), "{} lacks {CONNECTOR_CLASS}", jar.display());

        // The Java clients read only LZ4, and since 26.9 a server's default is ZSTD. The server
        // behind weir keeps that default.
        let lz4 = "<network_compression_method>LZ4</network_compression_method>";
        let direct = clickhouse(&broker, "direct", lz4);
        let behind_weir = clickhouse(&broker, "weir", "");
        let redis = Redis::start();
        Ok(Self { worker, direct, behind_weir, redis, broker, directory, weir_binary })
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.directory.join("data"));
    }
}

fn clickhouse(broker: &Broker, name: &str, settings: &str) -> ClickHouse {
    let port = broker.zookeeper_port();
    ClickHouse::builder()
        .profiles_xml(&format!("<{USER}>{settings}</{USER}>"))
        .users_xml(&format!(
            "<{USER}><password>{PASSWORD}</password><profile>{USER}</profile></{USER}>"
        ))
        .server_xml(&format!(
            "<zookeeper><node><host>127.0.0.1</host><port>{port}</port></node></zookeeper>\
             <keeper_map_path_prefix>/{name}</keeper_map_path_prefix>"
        ))
        .start()
}
