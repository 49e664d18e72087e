//! Running other programs.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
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

/// Runs the command and returns its standard output. All that it prints is shown only if it fails.
pub(crate) fn quietly(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command.output().with_context(|| format!("cannot start {program:?}"))?;
    let [out, err] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() {
        return Ok(out);
    }
    Err(anyhow!("{program:?} ended with {}\n{out}{err}", output.status))
}
