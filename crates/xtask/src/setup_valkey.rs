//! Installs Valkey, which Debian 12 has only among its backports.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use weir_testbed::installed;

use crate::shell::run;

/// Does nothing if it is there.
pub fn install() -> Result<()> {
    if installed::valkey_server().is_some() {
        return Ok(());
    }
    ensure!(
        installed::on_path("micromamba").is_some(),
        "valkey-server is not on PATH. Install it (`sudo apt-get install valkey-server`, \
         `brew install valkey`), or install micromamba, and run this again."
    );
    let prefix = installed::valkey_prefix();
    eprintln!("Installing valkey-server in {}", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(&prefix).context("cannot remove an unfinished installation")?;
    }
    run(Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .arg("valkey-server"))
}
