//! An HTTP/1.1 client that sends exactly what it is told to, broken requests included.

mod connection;
pub mod lz4;
mod reply;
mod request;

pub use self::connection::Connection;
pub use self::reply::{Reply, ServerError};
pub use self::request::Request;
