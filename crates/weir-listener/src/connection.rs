//! An accepted connection.

use std::net::IpAddr;

use weir_catalog::Refusal;
use weir_net::Stream;

/// A connection that has passed the `allow` list and its TLS handshake.
pub struct Connection {
    pub stream: Stream,
    pub peer: IpAddr,
    /// It is past `max_connections`, and only gets the error that says so.
    pub is_excess: bool,
}

pub fn too_many_connections() -> Refusal {
    let why = "[limits] max_connections is reached; try again";
    Refusal::new(weir_wire::Code::TOO_MANY_SIMULTANEOUS_QUERIES, why)
}
