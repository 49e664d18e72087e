//! Real ClickHouse, Redis and weir processes for tests and the demo.
//!
//! Everything blocks, and nothing here uses another crate of the workspace: a fault in weir's
//! codecs cannot cancel out against the same fault in the code that checks them. A server that
//! cannot be started is a panic, since no test can go on without it.

mod authority;
mod clickhouse;
pub mod deployment;
pub mod events;
mod group;
pub mod http;
pub mod installed;
pub mod manual;
pub mod payments;
mod port;
mod process;
pub mod redis;
mod relay;
mod replicated;
mod scratch;
mod sink;
mod terminator;
pub mod traffic;
mod wait;
mod watchdog;
mod weir;

pub use authority::{Authority, Issued};
pub use clickhouse::{ClickHouse, ClickHouseBuilder, Version};
pub use http::ServerError;
pub use port::Port;
pub use redis::Redis;
pub use relay::{HeldReply, HeldRequest, Relay, Trap};
pub use replicated::{
    CommitTrap, HeldCommit, Layout, Replica, Shard, Sharded, ZooKeeper, define_cluster,
    unreplicated_servers,
};
pub use sink::{Client, Sink, SinkError};
pub use terminator::Terminator;
pub use wait::wait_until;
pub use weir::{Weir, clickhouse_section};
