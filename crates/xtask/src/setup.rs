//! Installs the servers that the tests and the demo start. A second run does nothing.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use weir_testbed::installed;

use crate::setup_tools;
use crate::shell::run;

const REQUIREMENTS: [&str; 2] = ["chdb-core==26.11.1", "clickhouse-driver[lz4,zstd]"];

/// Installs all that the tests need.
pub fn all() -> Result<()> {
    clickhouse()?;
    redis()?;
    lock().and_then(|_lock| crate::setup_valkey::install())?;
    debian_packages()?;
    replica_server()?;
    let _lock = lock()?;
    setup_tools::install()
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

pub fn redis() -> Result<()> {
    let _lock = lock()?;
    if installed::redis_server().is_some() {
        return Ok(());
    }
    if installed::on_path("apt-get").is_some() && is_root() {
        match apt_install(&["redis-server"]) {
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

/// Installs ZooKeeper's library, Java, clients, and spin with the compiler that it runs. Only
/// HAProxy has a service, and that listens on no port.
fn debian_packages() -> Result<()> {
    let _lock = lock()?;
    let found = [
        ("clickhouse-client", installed::on_path("clickhouse-client")),
        ("curl", installed::on_path("curl")),
        ("default-jre-headless", installed::on_path("java")),
        ("gcc", installed::on_path("gcc")),
        ("haproxy", installed::haproxy()),
        ("libzookeeper-java", installed::zookeeper_jar()),
        ("openssl", installed::on_path("openssl")),
        ("spin", installed::on_path("spin")),
    ];
    let tools = setup_tools::PACKAGES.map(|(program, of)| (of, installed::on_path(program)));
    let missing = found.iter().chain(&tools).filter(|(_, path)| path.is_none());
    let missing: Vec<&str> = missing.map(|&(package, _)| package).collect();
    if missing.is_empty() {
        return Ok(());
    }
    ensure!(
        installed::on_path("apt-get").is_some() && is_root(),
        "The tests need packages of Debian 12. Run this, and then the same command again:\n  \
         sudo apt-get install --no-install-recommends {}",
        missing.join(" ")
    );
    apt_install(&missing)
}

/// Unpacks the server that replicates, which needs no root and leaves no service behind. Its
/// libraries came with `clickhouse-client`.
fn replica_server() -> Result<()> {
    let _lock = lock()?;
    if installed::replica_server().is_some() {
        return Ok(());
    }
    let prefix = installed::replica_prefix();
    eprintln!("Unpacking Debian's clickhouse-server in {}", prefix.display());
    let staging = prefix.with_extension("partial");
    if staging.exists() {
        fs::remove_dir_all(&staging).context("cannot remove an unfinished installation")?;
    }
    fs::create_dir(&staging)?;
    if is_root() {
        run(Command::new("apt-get").args(["update", "-qq"]))?;
    }
    let unpack = "apt-get download -qq clickhouse-server && dpkg-deb --extract ./*.deb .";
    run(Command::new("sh").args(["-c", unpack]).current_dir(&staging))
        .context("Debian 12's clickhouse-server is needed: try `sudo apt-get update` first")?;
    Ok(fs::rename(staging, prefix)?)
}

fn apt_install(packages: &[&str]) -> Result<()> {
    eprintln!("Installing {} with apt-get", packages.join(", "));
    run(Command::new("apt-get").args(["update", "-qq"]))?;
    run(Command::new("apt-get")
        .args(["install", "-qq", "--no-install-recommends"])
        .args(packages)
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
