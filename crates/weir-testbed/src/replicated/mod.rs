//! Three full servers and ZooKeeper, set up as Aiven sets up a service.

mod commit;
mod replica;
mod room;
mod sharded;
mod zookeeper;

use std::thread;
use std::time::Duration;

pub use self::commit::{CommitTrap, HeldCommit};
pub use self::replica::Replica;
use self::room::Room;
pub use self::sharded::{Layout, Sharded, define_cluster, unreplicated_servers};
pub use self::zookeeper::ZooKeeper;
use crate::clickhouse::Version;
use crate::manual;
use crate::relay::Relay;
use crate::weir::clickhouse_section;

/// One shard of three replicas, named `r1` to `r3`, of [`Version::of_replicas`].
///
/// The database `default` has the engine `Replicated`, so DDL on one replica reaches all, and
/// `ReplicatedMergeTree` takes no arguments. System tables need a grant. Beside the users of a
/// [`ClickHouse`](crate::ClickHouse) there is `weir`, who may do nothing until
/// [`grant_weir`](Self::grant_weir).
pub struct Shard {
    /// The one address of the HTTP ports, which gives each connection to the next replica.
    pub http_front: Relay,
    /// The same for the native ports.
    pub native_front: Relay,
    pub replicas: [Replica; 3],
    pub zookeeper: ZooKeeper,
    _room: Room,
}

impl Shard {
    /// The password of the account `weir`.
    pub const WEIR_PASSWORD: &str = "weir-secret";

    /// A replica gives up on a request to ZooKeeper after `keeper_timeout`, and ZooKeeper on a
    /// silent replica after three times that. This waits while the process has a shard for each core.
    pub fn start(keeper_timeout: Duration) -> Self {
        Self::of_version(Version::of_replicas(), keeper_timeout)
    }

    /// As [`start`](Self::start), with a version that is a full server.
    pub fn of_version(version: Version, keeper_timeout: Duration) -> Self {
        let _room = Room::wait();
        let zookeeper = ZooKeeper::start();
        let port = zookeeper.port();
        let replicas = thread::scope(|scope| {
            let start =
                |name| scope.spawn(move || Replica::start(name, 1, port, keeper_timeout, version));
            ["r1", "r2", "r3"].map(start).map(|start| start.join().expect("no replica"))
        });
        let http_front = Relay::to(&replicas.each_ref().map(|replica| replica.http_port()));
        let native_front = Relay::to(&replicas.each_ref().map(|replica| replica.native_port()));
        let shard = Self { http_front, native_front, replicas, zookeeper, _room };
        shard.on_each(&format!("CREATE USER weir IDENTIFIED BY '{}'", Self::WEIR_PASSWORD));
        shard.create_database("default");
        shard
    }

    /// Makes an empty `Replicated` database, in place of one that is not replicated.
    pub fn create_database(&self, name: &str) {
        let engine = format!("Replicated('/databases/{name}', '{{shard}}', '{{replica}}')");
        for replica in &self.replicas {
            for sql in [
                format!("DROP DATABASE IF EXISTS {name} SYNC"),
                format!("CREATE DATABASE {name} ENGINE = {engine}"),
            ] {
                // The server refuses a request whose own database is missing.
                replica.insert(&sql, &[("database", "system")], &[]).expect(&sql);
            }
        }
        self.on_each(&format!("SYSTEM SYNC DATABASE REPLICA {name}"));
    }

    /// Runs a statement on one replica as `default`. DDL returns once all replicas have run it.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.replicas[0].query(sql)
    }

    /// Runs a statement on every replica as `default`, and returns their outputs.
    #[track_caller]
    pub fn on_each(&self, sql: &str) -> [String; 3] {
        let [first, second, third] = &self.replicas;
        [first.query(sql), second.query(sql), third.query(sql)]
    }

    /// Gives `weir` exactly the manual's least grants for a table, named as `database.table`.
    pub fn grant_weir(&self, table: &str) {
        for grant in manual::least_grants(table) {
            self.on_each(&grant);
        }
    }

    /// Runs [`Replica::sync`] on every replica.
    #[track_caller]
    pub fn sync(&self, table: &str) {
        self.replicas.iter().for_each(|replica| replica.sync(table));
    }

    /// As [`sync`](Self::sync), for every table of a database, also the inner tables of views.
    #[track_caller]
    pub fn sync_database(&self, name: &str) {
        let tables =
            self.query(&format!("SELECT table FROM system.replicas WHERE database = '{name}'"));
        tables.lines().for_each(|table| self.sync(&format!("{name}.`{table}`")));
    }

    /// Catches the next part of the table that any replica commits. See [`CommitTrap::set`].
    #[track_caller]
    pub fn trap_commit(&self, table: &str) -> CommitTrap<'_> {
        CommitTrap::set(&self.replicas, table)
    }

    /// The `[clickhouse]` section of weir's configuration, with the one address and weir's account.
    pub fn weir_config(&self) -> String {
        Self::weir_config_for(&[(self.http_front.port(), self.native_front.port())])
    }

    /// As [`weir_config`](Self::weir_config), with an address for each replica.
    pub fn weir_config_with_each_address(&self) -> String {
        let ports = |replica: &Replica| (replica.http_port(), replica.native_port());
        Self::weir_config_for(&self.replicas.each_ref().map(ports))
    }

    /// As [`weir_config`](Self::weir_config), for pairs of an HTTP and a native port.
    pub fn weir_config_for(ports: &[(u16, u16)]) -> String {
        let (section, password) = (clickhouse_section(ports), Self::WEIR_PASSWORD);
        format!("{section}user = \"weir\"\npassword = {password:?}\n")
    }
}
