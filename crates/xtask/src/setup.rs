//! Installs the servers that the tests and the demo start. A second run does nothing.

use std::fs;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use weir_testbed::{Version, installed};

use crate::setup_tools;
use crate::shell::run;

/// The Python client of the native protocol, which is installed beside ClickHouse 26.11.
const DRIVER: &str = "clickhouse-driver[lz4,zstd]";

/// Installs all that the tests need.
pub fn all() -> Result<()> {
    clickhouse()?;
    redis()?;
    lock().and_then(|_lock| crate::setup_valkey::install())?;
    debian_packages()?;
    replicas()?;
    let _lock = lock()?;
    setup_tools::install()
}

/// Installs the single-node server, and the Python client.
pub fn clickhouse() -> Result<()> {
    server(Version::V26_11)?;
    server(Version::of_single_node())
}

/// Installs what a `Shard` needs.
pub fn replicas() -> Result<()> {
    replicas_of(Version::of_replicas())
}

pub fn replicas_of(version: Version) -> Result<()> {
    server(version)?;
    install_missing(&zookeeper_packages())
}

/// Installs one version of ClickHouse in a virtual environment of its own.
pub fn server(version: Version) -> Result<()> {
    let _lock = lock()?;
    let mut requirements = vec![version.requirement()];
    requirements.extend((!version.is_full_server()).then_some(DRIVER));
    let (wanted, venv) = (requirements.join("\n"), version.venv());
    let python = venv.join("bin/python");
    // The interpreter is a link, which dangles once the machine's Python has moved.
    if fs::read_to_string(version.stamp()).is_ok_and(|stamp| stamp == wanted) && python.exists() {
        return Ok(());
    }
    eprintln!("Installing ClickHouse {version} (up to 900 MB) in {}", venv.display());
    run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(venv))
        .context("Python 3 with venv is needed (Debian: apt-get install python3-venv)")?;
    run(Command::new(python)
        .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"])
        // A full server is only the wheel's library, which needs no other package.
        .args(version.is_full_server().then_some("--no-deps"))
        .args(requirements))?;
    Ok(fs::write(version.stamp(), wanted)?)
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
    let found = [
        ("clickhouse-client", installed::on_path("clickhouse-client")),
        ("curl", installed::on_path("curl")),
        ("gcc", installed::on_path("gcc")),
        ("haproxy", installed::haproxy()),
        ("openssl", installed::on_path("openssl")),
        ("spin", installed::on_path("spin")),
    ];
    let tools =
        setup_tools::PACKAGES.map(|(program, package)| (package, installed::on_path(program)));
    install_missing(&[&found[..], &tools, &zookeeper_packages()].concat())
}

fn zookeeper_packages() -> [(&'static str, Option<PathBuf>); 2] {
    [
        ("default-jre-headless", installed::on_path("java")),
        ("libzookeeper-java", installed::zookeeper_jar()),
    ]
}

/// Each of Debian's packages comes with the file that shows it to be installed, if that was found.
fn install_missing(packages: &[(&str, Option<PathBuf>)]) -> Result<()> {
    let _lock = lock()?;
    let missing = packages.iter().filter(|(_, path)| path.is_none());
    let missing: Vec<&str> = missing.map(|&(package, _)| package).collect();
    if missing.is_empty() {
        return Ok(());
    }
    ensure!(
        installed::on_path("apt-get").is_some() && is_root(),
        "Packages of Debian 12 are missing. Run this, and then the same command again:\n  \
         sudo apt-get install --no-install-recommends {}",
        missing.join(" ")
    );
    apt_install(&missing)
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
