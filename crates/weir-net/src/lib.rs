//! Connections with and without TLS.

mod acceptor;
mod connector;
mod material;
mod stream;

pub use acceptor::Acceptor;
pub use connector::{Connector, Endpoint};
pub use material::{Identity, TlsError};
pub use stream::Stream;
