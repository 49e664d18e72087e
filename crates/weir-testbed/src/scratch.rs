//! A server's temporary directory.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::watchdog::Watchdog;

/// A directory that is removed when dropped, or else when this process ends.
pub(crate) struct Scratch {
    directory: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub(crate) fn new(server: &str) -> Self {
        let directory = TempDir::with_prefix(format!("weir-test-{server}-"))
            .expect("cannot create a temporary directory");
        // The pause lets the server's own watchdog stop it from creating more files.
        let _watchdog = Watchdog::arm(r#"sleep 1; rm -rf -- "$1""#, directory.path());
        Self { directory, _watchdog }
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, content).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        path
    }

    /// All that the server has printed, over all its runs.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    pub(crate) fn log_path(&self) -> PathBuf {
        self.path().join("output.log")
    }
}
