//! The native front end.
//!
//! Each client gets a connection of its own to ClickHouse, opened with its own credentials. weir
//! decodes what the client sends, and copies the results of reads back without decoding them.

mod backend;
mod client;
mod front_end;
mod insert;
mod opening;
mod relay;
mod session;
mod states;

pub use front_end::FrontEnd;
