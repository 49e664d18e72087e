//! The `weir` binary between a real client's requests and a real ClickHouse, seen from outside.
//! Each test reads its proof from ClickHouse, past weir.

mod access;
mod bench;
mod commands;
mod common;
mod crash;
mod dedup;
mod differential;
mod files;
mod fleet;
#[expect(unused_imports, reason = "shared with the tests of weir-formats")]
#[path = "../../crates/weir-formats/tests/formats/generate/mod.rs"]
mod generate;
mod generated;
mod ingest;
mod inputs;
mod keys;
mod limits;
mod listeners;
mod native;
mod operate;
mod parts;
mod reports;
mod shards;
mod sink;
mod sorting;
mod sources;
mod statements;
mod twins;
mod types;
mod unkeyed;
mod unsure;
mod upserts;
