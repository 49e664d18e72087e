//! Full servers that are put together into clusters of several shards.

use std::thread;
use std::time::Duration;

use super::replica::Replica;
use super::room::Room;
use super::zookeeper::ZooKeeper;
use crate::clickhouse::{ClickHouse, Version};
use crate::wait::wait_until;

const NAMES: [&str; 4] = ["s1", "s2", "s3", "s4"];

/// A shard's weight, and the places of its servers.
pub type Layout<'a> = &'a [(u32, &'a [usize])];

/// Three servers that do not replicate, named `s1` to `s3`.
pub fn unreplicated_servers() -> [ClickHouse; 3] {
    let start = |name: &str| {
        let names = format!(
            "<display_name>{name}</display_name><macros><replica>{name}</replica></macros>"
        );
        ClickHouse::builder().version(Version::of_replicas()).server_xml(&names).start()
    };
    thread::scope(|scope| {
        [0, 1, 2]
            .map(|at| scope.spawn(move || start(NAMES[at])))
            .map(|it| it.join().expect("no server"))
    })
}

/// Defines a cluster on all of `servers`, or changes it.
pub fn define_cluster(servers: &[&ClickHouse], name: &str, layout: Layout<'_>) {
    let shard = |(weight, places): &(u32, &[usize])| {
        let replica = |at: &usize| {
            format!(
                "<replica><host>127.0.0.1</host><port>{}</port></replica>",
                servers[*at].native_port()
            )
        };
        let replicas = String::from_iter(places.iter().map(replica));
        format!(
            "<shard><weight>{weight}</weight><internal_replication>true</internal_replication>{replicas}</shard>"
        )
    };
    let shards = String::from_iter(layout.iter().map(shard));
    for server in servers {
        server.reconfigure(
            name,
            &format!("<remote_servers><{name}>{shards}</{name}></remote_servers>"),
        );
    }
}

/// The cluster `main`: two shards of two replicas, `s1` and `s2`, then `s3` and `s4`.
pub struct Sharded {
    pub replicas: [Replica; 4],
    pub zookeeper: ZooKeeper,
    _room: Room,
}

impl Sharded {
    /// `keeper_timeout` is as for a [`Shard`](super::Shard).
    pub fn start(keeper_timeout: Duration) -> Self {
        let (_room, zookeeper) = (Room::wait(), ZooKeeper::start());
        let port = zookeeper.port();
        let replicas = thread::scope(|scope| {
            let start = |at: usize| {
                scope.spawn(move || {
                    Replica::start(
                        NAMES[at],
                        1 + at / 2,
                        port,
                        keeper_timeout,
                        crate::Version::of_replicas(),
                    )
                })
            };
            [0, 1, 2, 3].map(start).map(|start| start.join().expect("no replica"))
        });
        define_cluster(
            &replicas.each_ref().map(|replica| &**replica),
            "main",
            &[(1, &[0, 1]), (1, &[2, 3])],
        );
        Self { replicas, zookeeper, _room }
    }

    /// The start of a replicated engine of this family, for a table of this name.
    pub fn engine(family: &str, table: &str) -> String {
        format!("Replicated{family}('/tables/{{shard}}/{table}', '{{replica}}')")
    }

    /// Runs a statement on every replica as `default`.
    #[track_caller]
    pub fn on_each(&self, sql: &str) {
        for replica in &self.replicas {
            replica.query(sql);
        }
    }

    /// Waits until every replica has fetched all parts of all tables.
    pub fn sync(&self) {
        for replica in &self.replicas {
            let list = "SELECT database || '.' || table FROM system.replicas";
            wait_until("a replica to answer", || replica.try_query(list).is_ok());
            replica.query(list).lines().for_each(|table| replica.sync(table));
        }
    }
}
