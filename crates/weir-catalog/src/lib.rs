//! What weir knows of ClickHouse and of its own tables: the open tables and their data directory,
//! the routes to shards, the lineage of views, the health of the replicas, and cached authorization.
//!
//! It knows nothing of the front ends. A client appears only as an [`authorization::Caller`].

mod adoption;
pub mod authorization;
pub mod cache;
mod changes;
mod clock;
mod data_dir;
mod disk_reserve;
mod health;
mod key;
mod lineage;
mod membership;
mod refusal;
mod routing;
mod table_handle;
mod tables;

pub use adoption::{adopt_orphans, tend_adoptions};
pub use changes::Changes;
pub use clock::now_ms;
pub use data_dir::{DataDir, Purpose};
pub use disk_reserve::{DiskReserve, has_reserve};
pub use health::{Health, claim_namespace, watch_redis, watch_replicas};
pub use key::{Destination, check_key};
pub use lineage::{Lineage, LineageCache};
pub use membership::Membership;
pub use refusal::{HttpRefusal, Refusal};
pub use routing::{Bypass, KnownShard, Router, Routing, ShardingRule, bypass};
pub use table_handle::TableHandle;
pub use tables::Tables;
