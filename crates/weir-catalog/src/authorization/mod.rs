//! Finds out whether a client may insert into a table, and how its rows can be batched.
//!
//! weir interprets no credentials. It asks ClickHouse in the client's name, through a [`Caller`],
//! and caches what the server consents to.

mod account;
mod authorizer;
mod caller;
mod columns;
mod context;
mod defaults;
mod fallback;
mod flow;
mod insert_head;
mod permit;
mod plan;
mod profile;
mod row_rights;
mod schema;
mod verdict;
mod watch;

pub use self::authorizer::{Authorizer, identity, permit_key};
pub use self::caller::{Caller, EXTERNAL, External, Manners, TOKEN_SETTING, lists, stand_in};
pub use self::defaults::same_layout;
pub use self::fallback::{FallbackReason, Obstacle};
pub use self::insert_head::{insert_head, own_settings};
pub use self::permit::{Application, Permit};
pub use self::plan::Plan;
pub use self::profile::{AGGREGATE_SHAPING, Profile};
pub use self::schema::{DefaultClause, Schema};
pub use self::watch::Watches;
