//! Installs the servers that the tests and the demo start. A second run does nothing.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result, bail};
use weir_testbed::installed;

use crate::shell::run;

const REQUIREMENTS: [&str; 2] = ["chdb-core==26.11.1", "clickhouse-driver[lz4,zstd]"];

/// Installs ClickHouse and Redis.
pub fn all() -> Result<()> {
    clickhouse()?;
    redis()
}

/// Installs chdb-core, and the Python client of the native protocol, in a virtual environment.
pub fn clickhouse() -> Result<()> {
    let _lock = lock()?;
    let wanted = REQUIREMENTS.join("\n");
    let python = installed::venv().join("bin/python");
    let stamp = fs::read_to_string(installed::venv_stamp());
    // The interpreter is a link, which dangles once the machine's Python has moved.
    if stamp.is_ok_and(|stamp| stamp == wanted) && python.exists() {
        return Ok(());
    }
    eprintln!("Installing ClickHouse (chdb-core, about 900 MB) in {}", installed::venv().display());
    run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(installed::venv()))
        .context("Python 3 with venv is needed (Debian: apt-get install python3-venv)")?;
    run(Command::new(python)
        .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"])
        .args(REQUIREMENTS))?;
    Ok(fs::write(installed::venv_stamp(), wanted)?)
}

fn redis() -> Result<()> {
    let _lock = lock()?;
    if installed::redis_server().is_some() {
        return Ok(());
    }
    if installed::on_path("apt-get").is_some() && is_root() {
        match redis_from_debian() {
            Ok(()) => return Ok(()),
            Err(error) => eprintln!("{error:#}"),
        }
    }
    if installed::on_path("micromamba").is_some() {
        return redis_from_conda_forge();
    }
    bail!(
        "redis-server is not on PATH. Install it (`sudo apt-get install redis-server`, \
         `brew install redis`), or install micromamba, and run this again."
    )
}

fn redis_from_debian() -> Result<()> {
    eprintln!("Installing redis-server with apt-get");
    run(Command::new("apt-get").args(["update", "-qq"]))?;
    run(Command::new("apt-get")
        .args(["install", "-qq", "--no-install-recommends", "redis-server"])
        .env("DEBIAN_FRONTEND", "noninteractive"))
}

fn redis_from_conda_forge() -> Result<()> {
    let prefix = installed::redis_prefix();
    eprintln!("Installing redis-server in {}", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(&prefix).context("cannot remove an unfinished installation")?;
    }
    run(Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .arg("redis-server"))
}

fn is_root() -> bool {
    let id = Command::new("id").arg("-u").output();
    id.is_ok_and(|id| id.stdout.trim_ascii() == b"0")
}

/// Makes a concurrent run wait, where it would otherwise clear a half-made installation.
fn lock() -> Result<File> {
    fs::create_dir_all(installed::root())?;
    let file = File::create(installed::root().join("setup.lock"))?;
    file.lock()?;
    Ok(file)
}
