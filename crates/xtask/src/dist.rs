//! Builds the release archive: the binary, its licence, the manual and the deployment files.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use weir_testbed::installed;

use crate::binary::WeirBinary;
use crate::shell;

/// What the archive takes from the checkout. The manual links to all of it.
const CONTENTS: [&str; 8] = [
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "README.md",
    "SECURITY.md",
    "deploy",
    "docs",
    "proto",
];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    weir: WeirBinary,
}

/// Prints the path of the archive.
pub fn run(options: Options) -> Result<()> {
    let binary = options.weir.path()?;
    let name = format!("weir-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let root = installed::workspace_root();
    let directory = root.join("target/dist");
    fs::create_dir_all(&directory).context("cannot create target/dist")?;
    let staging = tempfile::tempdir_in(&directory).context("cannot write to target/dist")?;
    fs::copy(&binary, staging.path().join("weir")).context("cannot copy the binary")?;

    let archive = directory.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--file"])
        .arg(&archive);
    tar.arg(format!("--transform=s,^,{name}/,"));
    tar.arg("--directory").arg(staging.path()).arg("weir");
    shell::run(tar.arg("--directory").arg(root).args(CONTENTS))?;
    println!("{}", archive.display());
    Ok(())
}
