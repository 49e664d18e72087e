//! The data directory: `tables/<database>.<table>/`, with both names escaped.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use weir_delivery::LOG_DIRECTORIES;
use weir_journal::Directory;
use weir_upstream::TableName;

/// How long a process that is just going away gets to let go.
const LOCK_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct DataDir(PathBuf);

impl DataDir {
    pub fn new(path: &Path) -> Self {
        Self(path.to_owned())
    }

    /// Creates the directory, and keeps other processes out for as long as the result lives.
    pub fn lock(&self) -> anyhow::Result<File> {
        let path = self.0.display();
        Directory::create(&self.0.join("tables"))
            .with_context(|| format!("cannot create {path}"))?;
        let (handle, started) = (File::open(&self.0)?, Instant::now());
        loop {
            match handle.try_lock() {
                Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_WAIT => {
                    std::thread::sleep(LOCK_WAIT / 100);
                }
                Err(TryLockError::WouldBlock) => bail!("another weir is using {path}"),
                locked => return locked.map(|()| handle).context(format!("cannot lock {path}")),
            }
        }
    }

    pub fn table(&self, table: &TableName) -> PathBuf {
        self.0.join("tables").join(format!("{}.{}", escape(&table.database), escape(&table.name)))
    }

    /// Deletes a table's directory, but for dead letters and reports on views that it holds.
    pub fn remove_logs(&self, table: &TableName) -> io::Result<()> {
        let (root, trash) = (self.table(table), self.0.join("trash"));
        for log in LOG_DIRECTORIES {
            // Moved away first, durably, since a half-deleted log would look damaged.
            let _ = std::fs::remove_dir_all(&trash);
            std::fs::rename(root.join(log), &trash)?;
            File::open(&root)?.sync_all()?;
        }
        std::fs::remove_dir_all(&trash)?;
        // These fail for a directory that is not empty.
        std::fs::read_dir(&root)?
            .flatten()
            .for_each(|entry| drop(std::fs::remove_dir(entry.path())));
        let _ = std::fs::remove_dir(&root);
        Ok(())
    }

    /// The tables that have a directory, in order.
    pub fn tables(&self) -> io::Result<Vec<TableName>> {
        let mut tables = Vec::new();
        for entry in std::fs::read_dir(self.0.join("tables"))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let table =
                name.split_once('.').map(|(a, b)| TableName::new(&unescape(a), &unescape(b)));
            match table.filter(|table| self.table(table) == entry.path()) {
                Some(table) => tables.push(table),
                None => tracing::warn!(path = %entry.path().display(), "not a table's directory"),
            }
        }
        tables.sort();
        Ok(tables)
    }
}

/// Every byte but a letter, a digit or `_` becomes `%XX`.
fn escape(name: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    name.bytes()
        .map(|b| if plain(b) { char::from(b).into() } else { format!("%{b:02X}") })
        .collect()
}

fn unescape(name: &str) -> String {
    form_urlencoded::parse(name.as_bytes()).next().map(|(name, _)| name.into()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_stays_inside_the_directory_and_is_found_again() {
        let root = tempfile::tempdir().unwrap();
        let data = DataDir::new(root.path());
        let tables = [TableName::new("..", "../x y+%41\n"), TableName::new("a.b", "é=&")];
        for table in &tables {
            assert_eq!(data.table(table).parent().unwrap(), root.path().join("tables"));
            std::fs::create_dir_all(data.table(table)).unwrap();
        }
        assert_eq!(data.tables().unwrap(), tables);
    }
}
