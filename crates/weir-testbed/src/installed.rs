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

/// The conda environment with Redis, on a machine that has it no other way.
pub fn redis_prefix() -> PathBuf {
    root().join("redis")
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
