//! The HTTP front end.
//!
//! It reads a request as ClickHouse would, hands it to `weir-ingest`, and either acknowledges it in
//! ClickHouse's own shape or streams it to a replica. It knows nothing of delivery.

mod caller;
mod content;
mod dial;
mod forward;
mod front_end;
mod insert;
mod parameters;
mod replay;
mod reply;
mod request;
mod serve;
mod sessions;
mod statement;
mod stream;
mod upload;
mod upstream;

pub use front_end::FrontEnd;
