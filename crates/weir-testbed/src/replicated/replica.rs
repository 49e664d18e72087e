//! One server of a shard.

use std::ops::Deref;
use std::time::Duration;

use crate::clickhouse::{ClickHouse, Version};
use crate::port::Port;
use crate::relay::Relay;
use crate::wait::wait_until;

/// A full server with the macros `{shard}` and `{replica}`, which logs at the level `information`. It
/// has the users and the methods of a [`ClickHouse`].
pub struct Replica {
    pub name: &'static str,
    /// Carries this replica's connections to ZooKeeper.
    pub keeper_link: Relay,
    server: ClickHouse,
    _interserver: Port,
}

impl Replica {
    pub(super) fn start(
        name: &'static str,
        shard: usize,
        keeper_port: u16,
        keeper_timeout: Duration,
        version: Version,
    ) -> Self {
        let (_interserver, keeper_link) = (Port::reserve(), Relay::to(&[keeper_port]));
        let config = include_str!("replica.xml")
            .replace("{name}", name)
            .replace("{number}", &shard.to_string())
            .replace("{interserver_port}", &_interserver.number().to_string())
            .replace("{keeper_port}", &keeper_link.port().to_string())
            .replace("{operation_ms}", &keeper_timeout.as_millis().to_string())
            .replace("{session_ms}", &(keeper_timeout * 3).as_millis().to_string());
        let server = ClickHouse::builder().version(version).server_xml(&config);
        Self { name, keeper_link, server: server.start(), _interserver }
    }

    /// Waits until the table is writable here, and has fetched all committed parts.
    #[track_caller]
    pub fn sync(&self, table: &str) {
        let sql = format!("SYSTEM SYNC REPLICA {table} LIGHTWEIGHT");
        wait_until(&format!("{} to run {sql}", self.name), || self.try_query(&sql).is_ok());
    }

    /// How often it has given up a session with Keeper, by its own log.
    pub fn sessions_lost(&self) -> usize {
        self.log().matches("finalization_started: false").count()
    }

    /// The directory in Keeper of a replicated table, named as `database.table`.
    #[track_caller]
    pub fn keeper_path(&self, table: &str) -> String {
        let path = self.query(&format!(
            "SELECT zookeeper_path FROM system.replicas WHERE database || '.' || table = '{table}'"
        ));
        assert!(!path.is_empty(), "{} has no replicated table {table}", self.name);
        path
    }
}

impl Deref for Replica {
    type Target = ClickHouse;

    fn deref(&self) -> &ClickHouse {
        &self.server
    }
}
