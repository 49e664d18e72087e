//! The downstream side that all three listeners share: accepting, TLS, the `allow` list, the limit
//! on connections, and HTTP/1.1 on one connection. It knows nothing of what a request means.

mod accept;
mod connection;
mod http;
mod paced;
mod reply;

pub use accept::Door;
pub use connection::{Guest, too_many_connections};
pub use http::{SURPLUS_TIME_MAX, serve_http};
pub use paced::Paced;
pub use reply::{Body, PLAIN_TEXT, full, text_reply};
