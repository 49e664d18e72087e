//! Project chores: test servers, the test run, the demo and real clients.

mod bench;
mod binary;
mod clients;
mod demo;
mod dist;
mod interop;
mod matrix;
mod scale;
mod setup;
mod setup_tools;
mod setup_valkey;
mod shell;
mod test;

use std::env;
use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;

/// Chores of the weir project.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Play the Kafka sink's traffic into three replicas, directly and through weir, and compare
    Demo(demo::Options),
    /// Build the release archive in target/dist
    Dist(dist::Options),
    /// Run real clients against weir
    Interop(interop::Options),
    /// Measure weir beside the other ways to put small INSERTs into ClickHouse
    Bench(bench::Options),
    /// Measure the filter with tens of millions of keys
    Scale(scale::Options),
    /// Run the suites that use ClickHouse on each of its versions, and print a summary
    Matrix(matrix::Options),
    /// Install the servers and programs that the tests need
    Setup,
    /// Install what the tests need, then run them all
    Test {
        /// Passed on to `cargo test --workspace`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Demo(options) => demo::run(options),
        Chore::Dist(options) => dist::run(options),
        Chore::Interop(options) => interop::run(options),
        Chore::Bench(options) => bench::run(options),
        Chore::Scale(options) => scale::run(options),
        Chore::Matrix(options) => matrix::run(options),
        Chore::Setup => setup::all(),
        // clap drops a leading `--`, which cargo needs.
        Chore::Test { .. } => test::run(&Vec::from_iter(env::args_os().skip(2))),
    }
}
