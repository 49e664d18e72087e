//! Measure weir beside the other ways to put small INSERTs into ClickHouse.

mod acks;
mod chart;
mod compare;
mod connections;
mod corrections;
mod discard;
mod duplicates;
mod generator;
mod measured;
mod memory;
mod number;
mod process;
mod replay;
mod report;
mod rig;
mod scenario;
mod server;
mod shards;
mod tables;
mod targets;
mod trial;
mod upserts;

use anyhow::Result;

use self::generator::Generator;
use self::report::Report;
use crate::binary::WeirBinary;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    compare: compare::Options,
    /// Print the results as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    weir: WeirBinary,
}

#[derive(clap::Subcommand)]
enum Command {
    /// weir's resident memory during a long run at 10,000 rows a second
    Memory {
        #[arg(long, value_name = "N", default_value_t = 30)]
        #[arg(value_parser = clap::value_parser!(u64).range(2..=10_080))]
        minutes: u64,
    },
    /// weir's resident memory with ten times the backlog, the tables and the connections
    Scaling,
    /// A replay in which every row is a duplicate, alone and beside another table's new rows
    Duplicates,
    /// The CPU that many tables take, during a trickle and at rest
    Tables {
        #[arg(long, value_name = "N", default_value_t = 500)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..=5000))]
        count: u32,
    },
    /// Reply times with 2,000 connections
    Connections,
    /// The INSERTs a second that `weir serve --discard` takes
    Discard,
    /// How weir starts on a full journal
    Replay {
        #[arg(long, value_name = "N", default_value_t = 1000)]
        #[arg(value_parser = clap::value_parser!(u64).range(1..=3000))]
        megabytes: u64,
    },
    /// New rows and the report while one row in a thousand is a correction
    Corrections {
        /// The rows of the corrected day
        #[arg(long, value_name = "N", default_value_t = 20)]
        #[arg(value_parser = clap::value_parser!(u64).range(1..=200))]
        millions: u64,
        /// Of each run
        #[arg(long, value_name = "N", default_value_t = 30)]
        #[arg(value_parser = clap::value_parser!(u64).range(1..=600))]
        seconds: u64,
    },
    /// `on_conflict` while one row in ten is an update, beside FINAL and beside direct DELETEs
    Upserts(upserts::Options),
    /// Each `ack`, beside direct INSERTs and `async_insert`
    Acks(acks::Options),
    /// A Distributed table on two shards of two replicas, directly and through weir
    Shards(shards::Options),
    /// Only run a ClickHouse, until Ctrl-C, so that another proxy can be pointed at it
    Server,
}

pub fn run(options: Options) -> Result<()> {
    let generator = || options.weir.path().map(Generator::new);
    let report: Report = match options.command {
        None => compare::run(&options.compare, &generator()?)?,
        Some(Command::Memory { minutes }) => memory::steady(&generator()?, minutes)?,
        Some(Command::Scaling) => memory::scaling(&generator()?)?,
        Some(Command::Duplicates) => duplicates::run(&generator()?)?,
        Some(Command::Tables { count }) => tables::run(&generator()?, count)?,
        Some(Command::Connections) => connections::run(&generator()?)?,
        Some(Command::Discard) => discard::run(&generator()?)?,
        Some(Command::Replay { megabytes }) => replay::run(&generator()?, megabytes)?,
        Some(Command::Corrections { millions, seconds }) => {
            corrections::run(&generator()?, millions, seconds)?
        }
        Some(Command::Upserts(own)) => upserts::run(&own, &generator()?.binary)?,
        Some(Command::Acks(own)) => acks::run(&own, &generator()?)?,
        Some(Command::Shards(own)) => shards::run(&own, &generator()?)?,
        Some(Command::Server) => return server::serve(),
    };
    if options.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        print!("{report}");
    }
    Ok(())
}
