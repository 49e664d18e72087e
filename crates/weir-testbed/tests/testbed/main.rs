//! The testbed against the real servers, so that a failure elsewhere is not its fault.

mod servers;
mod shard;
mod traffic;
