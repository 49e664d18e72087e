//! Sessions with a real ClickHouse, over its native protocol.

mod catalog;
mod connection;
mod dry_run;
mod link;
mod session;
mod sql;

pub use self::connection::Connection;
pub use self::link::Link;
pub use self::session::{Account, NativeDialer};
