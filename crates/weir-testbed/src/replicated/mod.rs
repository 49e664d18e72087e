//! Servers that really replicate: Debian's ClickHouse 18.16 and ZooKeeper.

mod replica;
mod zookeeper;

use std::thread;
use std::time::Duration;

pub use replica::Replica;
pub use zookeeper::ZooKeeper;

/// One shard of three replicas, named `r1` to `r3`.
pub struct Shard {
    pub replicas: [Replica; 3],
    pub zookeeper: ZooKeeper,
}

impl Shard {
    /// A replica gives up on a request to ZooKeeper after `keeper_timeout`, and ZooKeeper on a
    /// silent replica after three times that.
    pub fn start(keeper_timeout: Duration) -> Self {
        let zookeeper = ZooKeeper::start();
        let port = zookeeper.port();
        let replicas = thread::scope(|scope| {
            let start = |name| scope.spawn(move || Replica::start(name, port, keeper_timeout));
            ["r1", "r2", "r3"].map(start).map(|start| start.join().expect("no replica"))
        });
        Self { replicas, zookeeper }
    }

    /// The `[clickhouse]` section of weir's configuration, with an address for each replica.
    pub fn weir_config(&self) -> String {
        let ports = |replica: &Replica| (replica.http_port(), replica.native_port());
        crate::weir::clickhouse_section(&self.replicas.each_ref().map(ports))
    }
}
