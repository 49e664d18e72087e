//! The downstream side that all three listeners share: accepting, TLS, the `allow` list, the limit
//! on connections, and HTTP/1.1 on one connection. It knows nothing of what a request means.

mod accept;
mod connection;
mod http;
mod reply;
mod timed_stream;

pub use accept::Listener;
pub use connection::{Connection, too_many_connections};
pub use http::{EXCESS_TIME_MAX, serve_http};
pub use reply::{Body, PLAIN_TEXT, full, text_reply};
pub use timed_stream::TimedStream;
