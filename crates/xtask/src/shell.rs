//! Running other programs.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use weir_testbed::installed;

/// The cargo that started this program, at the root of the checkout.
pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(installed::workspace_root());
    command
}

/// Runs the command on this terminal, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
