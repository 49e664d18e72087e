//! Installs the browser for the status page's test, and the programs that validate `deploy/`.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use weir_testbed::installed;

use crate::shell::run;

/// Each program, with Debian's package of it.
pub const PACKAGES: [(&str, &str); 3] = [
    ("chromium-headless-shell", "chromium-headless-shell"),
    ("docker-compose", "docker-compose"),
    ("systemd-analyze", "systemd"),
];

/// The virtual environment and apt's lists of packages must be there.
pub fn install() -> Result<()> {
    if !installed::venv().join("bin/kubernetes-validate").is_file() {
        run(Command::new(weir_testbed::Version::V26_11.python())
            .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"])
            .args(["--no-compile", "kubernetes-validate==1.37.0"]))?;
    }
    promtool()
}

/// Takes the one program out of Debian's `prometheus`, which would add a service if installed.
fn promtool() -> Result<()> {
    let program = installed::root().join("promtool");
    if program.is_file() {
        return Ok(());
    }
    let staging = program.with_extension("partial");
    fs::create_dir_all(&staging)?;
    let unpack = "apt-get download -qq prometheus && dpkg-deb --extract ./*.deb .";
    run(Command::new("sh").args(["-c", unpack]).current_dir(&staging))
        .context("Debian 12's prometheus is needed: try `sudo apt-get update` first")?;
    fs::rename(staging.join("usr/bin/promtool"), program)?;
    Ok(fs::remove_dir_all(staging)?)
}
