//! The `weir` binary between a real client's requests and a real ClickHouse, seen from outside.
//! Each test reads its proof from ClickHouse, past weir.

mod common;
mod crash;
mod dedup;
mod parts;
mod sink;
mod sorting;
