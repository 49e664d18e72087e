//! The weir that a chore runs.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::shell;

#[derive(clap::Args)]
pub struct WeirBinary {
    /// Run this weir in place of a release build of the checkout
    #[arg(long, value_name = "PATH")]
    weir: Option<PathBuf>,
}

impl WeirBinary {
    /// The file that was named, or else a fresh build.
    pub fn path(self) -> Result<PathBuf> {
        let binary = self.weir.map_or_else(build_weir, Ok)?;
        ensure!(binary.is_file(), "there is no file {}", binary.display());
        Ok(binary)
    }
}

/// Asks cargo where the binary is, since its target directory can be configured.
fn build_weir() -> Result<PathBuf> {
    let build = shell::cargo()
        .args(["build", "--release", "--package", "weir"])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(build.status.success(), "cannot build weir");
    let messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter();
    let mut executables = (messages.map_while(Result::ok))
        .filter_map(|message: serde_json::Value| message["executable"].as_str().map(PathBuf::from));
    executables.next().context("cargo built no executable")
}
