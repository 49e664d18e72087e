//! The decoders against a real ClickHouse.

mod differential;
mod edge_cases;
mod generate;
mod native_encoding;
mod older_servers;
mod oracle;
mod pieces;
mod robustness;
mod scalars;
mod settings;
