//! Where `cargo xtask setup` puts the servers, and where tests look for them.

use std::env;
use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn workspace_root() -> &'static Path {
    let mut ancestors = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    ancestors.nth(2).expect("crates are two levels deep")
}

/// The directory that holds all that is installed.
pub fn root() -> PathBuf {
    workspace_root().join("target/testbed")
}

/// The virtual environment with chdb-core and clickhouse-driver.
pub fn venv() -> PathBuf {
    root().join("venv")
}

/// Lists the requirements of the virtual environment. It is written last, so an interrupted
/// installation has none.
pub fn venv_stamp() -> PathBuf {
    venv().join("installed.txt")
}

/// The conda environment with Redis, on a machine that has it no other way.
pub fn redis_prefix() -> PathBuf {
    root().join("redis")
}

/// The interpreter of the virtual environment.
///
/// # Panics
/// If it is not installed.
pub fn python() -> PathBuf {
    assert!(venv_stamp().is_file(), "ClickHouse is not installed: run `cargo xtask setup`");
    venv().join("bin/python")
}

/// Redis from `PATH`, or else from [`redis_prefix`].
pub fn redis_server() -> Option<PathBuf> {
    let private = redis_prefix().join("bin/redis-server");
    on_path("redis-server").or(private.is_file().then_some(private))
}

/// The conda environment with Valkey, on a machine that has it no other way.
pub fn valkey_prefix() -> PathBuf {
    root().join("valkey")
}

/// Valkey from `PATH`, or else from [`valkey_prefix`].
pub fn valkey_server() -> Option<PathBuf> {
    let private = valkey_prefix().join("bin/valkey-server");
    on_path("valkey-server").or(private.is_file().then_some(private))
}

/// Where Debian's `clickhouse-server` package is unpacked. Installing it would add a service.
pub fn replica_prefix() -> PathBuf {
    root().join("clickhouse-server")
}

/// Debian's ClickHouse server, from [`replica_prefix`] or else from the system.
pub fn replica_server() -> Option<PathBuf> {
    let candidates = [replica_prefix(), "/".into()];
    let mut programs = candidates.iter().map(|prefix| prefix.join("usr/sbin/clickhouse-server"));
    programs.find(|program| program.is_file())
}

/// Debian's ZooKeeper, whose manifest names the libraries that it needs.
pub fn zookeeper_jar() -> Option<PathBuf> {
    Some(PathBuf::from("/usr/share/java/zookeeper.jar")).filter(|jar| jar.is_file())
}

/// The first file of this name in a directory of `PATH`.
pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
}

/// Debian's HAProxy.
pub fn haproxy() -> Option<PathBuf> {
    on_path("haproxy").or(Some("/usr/sbin/haproxy".into()).filter(|path: &PathBuf| path.is_file()))
}
