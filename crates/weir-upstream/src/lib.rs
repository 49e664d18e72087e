//! Connections to ClickHouse, its replicas, the table catalog and key lookups.
//!
//! [`Session`] is one connection, reduced to the questions that weir asks. [`Cluster`] pools
//! sessions by server, and [`Replicas`] holds one table's pin and surveys its replicas. Both rest
//! on [`Dialer`] alone, so a simulator can stand in for the servers.

mod blocking;
pub mod change_log;
mod cluster;
mod defaults;
mod delete;
mod error;
mod native;
mod part;
mod quote;
mod replicas;
mod row_policy;
mod session;
mod survey;
mod table;
mod text;
mod topology;

pub use blocking::blocking;
pub use cluster::{Cluster, PooledSession, Server};
pub use defaults::{carried, cast_column, restore_states, with_defaults};
pub use delete::{Delete, DeleteMethod, Mutations};
pub use error::{Error, OLDEST_SERVER};
pub use native::{Account, Connection, Link, NativeDialer};
pub use part::{Part, PartName};
pub use quote::{quote_name, quote_text};
pub use replicas::{Pinned, Replicas, Store};
pub use row_policy::has_row_policy;
pub use session::{
    ClientContext, Computation, Current, Dialer, DryRun, Insert, KEEPER_RETRY_PAUSE, KeyRange,
    Lookup, ReplicaStatus, Session, Statement,
};
pub use survey::{PinState, Survey};
pub use table::{ColumnDefault, ColumnInfo, TableInfo, TableName, Target, View};
pub use text::{number, select_text, texts};
pub use topology::{Feed, Route, Shard, Sharding, Topology, TopologyRows};
