//! Project chores: test servers, the test run, the demo and real clients.

mod bench;
mod binary;
mod clients;
mod demo;
mod interop;
mod scale;
mod setup;
mod setup_tools;
mod setup_valkey;
mod shell;

use std::env;
use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;

/// Chores of the weir project.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Play the Kafka sink's traffic into ClickHouse, directly and through weir, and compare
    Demo(demo::Options),
    /// Run real clients against weir
    Interop(interop::Options),
    /// Measure weir beside the other ways to put small INSERTs into ClickHouse
    Bench(bench::Options),
    /// Measure the filter with tens of millions of keys
    Scale(scale::Options),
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
        Chore::Interop(options) => interop::run(options),
        Chore::Bench(options) => bench::run(options),
        Chore::Scale(options) => scale::run(options),
        Chore::Setup => setup::all(),
        Chore::Test { .. } => {
            setup::all()?;
            // clap drops a leading `--`, which cargo needs.
            let arguments = env::args_os().skip(2);
            // Most tests wait for servers, so more of them fit than a small machine has cores.
            let threads = env::var_os("RUST_TEST_THREADS").unwrap_or("4".into());
            let mut cargo = shell::cargo();
            shell::run(
                cargo
                    .env("RUST_TEST_THREADS", threads)
                    .args(["test", "--workspace"])
                    .args(arguments),
            )
        }
    }
}
