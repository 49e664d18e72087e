//! Sessions with a real ClickHouse, over its native protocol.

mod catalog;
mod connection;
mod dry_run;
mod link;
mod session;
mod sql;

pub use connection::Connection;
pub use link::Link;
pub use session::{Account, NativeDialer};
pub use sql::{quote_name, quote_text};
