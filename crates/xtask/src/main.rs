//! Project chores: test servers, the test run and the demo.

mod setup;
mod shell;

use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;

/// Chores of the weir project.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Install ClickHouse and Redis for the tests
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
        Chore::Setup => setup::all(),
        Chore::Test { arguments } => {
            setup::all()?;
            shell::run(shell::cargo().args(["test", "--workspace"]).args(arguments))
        }
    }
}
