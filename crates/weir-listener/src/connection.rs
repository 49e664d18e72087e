//! An accepted connection.

use std::net::IpAddr;

use weir_catalog::Refusal;
use weir_net::Stream;

/// A connection that has been let in.
pub struct Guest {
    pub stream: Stream,
    pub peer: IpAddr,
    /// It is one too many, and is only to be told so.
    pub surplus: bool,
}

pub fn too_many_connections() -> Refusal {
    let why = "[limits] max_connections is reached; try again";
    Refusal::new(weir_wire::Code::TOO_MANY_SIMULTANEOUS_QUERIES, why)
}
