//! Other people's clients, unchanged, against weir.

mod connector;

use anyhow::Result;

use crate::clients;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    suite: Option<Suite>,
}

#[derive(clap::Subcommand)]
enum Suite {
    /// Run the client libraries of every language whose toolchain is present (the default)
    Clients(clients::Options),
    /// Run clickhouse-kafka-connect on a real broker and worker, directly and through weir
    Connector(connector::Options),
}

pub fn run(options: Options) -> Result<()> {
    match options.suite.unwrap_or_else(|| Suite::Clients(clients::Options::default())) {
        Suite::Clients(options) => clients::run(options),
        Suite::Connector(options) => connector::run(options),
    }
}
