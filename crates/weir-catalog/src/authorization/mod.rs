//! Finds out whether a client may insert into a table, and how its rows can be batched.
//!
//! weir interprets no credentials. It asks ClickHouse in the client's name, through a [`Caller`],
//! and caches what the server consents to.

mod account;
mod account_cache;
mod authorizer;
mod cached;
mod caller;
mod columns;
mod context;
mod defaults;
mod fallback;
mod front;
mod insert_head;
mod plan;
mod profile;
mod row_rights;
mod schema;
mod verdict;
mod view_graph;
mod watch;

pub use self::authorizer::{Authorizer, authorization_key, identity};
pub use self::cached::{Authorization, InsertRequest};
pub use self::caller::{
    Blob, Caller, EXTERNAL, External, LARGE_PARSE_TIME_MAX, ResponseTemplate, Sink, Spooled,
    TOKEN_SETTING, lists, stand_in,
};
pub use self::defaults::same_layout;
pub use self::fallback::{Fallback, FallbackReason};
pub use self::front::Front;
pub use self::insert_head::{insert_head, own_settings};
pub use self::plan::Plan;
pub use self::profile::{AGGREGATE_SHAPING, Profile, shapes_results};
pub use self::schema::{DefaultClause, Schema};
pub use self::watch::Watches;
