//! Other people's clients, unchanged, against weir.

mod connector;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    suite: Suite,
}

#[derive(clap::Subcommand)]
enum Suite {
    /// Run clickhouse-kafka-connect on a real broker and worker, directly and through weir
    Connector(connector::Options),
}

pub fn run(options: Options) -> Result<()> {
    match options.suite {
        Suite::Connector(options) => connector::run(options),
    }
}
