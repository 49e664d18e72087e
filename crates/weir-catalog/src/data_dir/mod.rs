//! The data directory: `tables/<database>.<table>/`, with both names escaped.

mod adopted;
mod marks;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use weir_delivery::{
    DEAD_LETTERS_DIRECTORY, DeadLetters, LOG_DIRECTORIES, STATE_DIRECTORY, ShardAddress,
};
use weir_journal::{Directory, Disk};
use weir_upstream::TableName;

pub use self::marks::Purpose;
pub(crate) use self::marks::{INSTANCE, ROUTES};

/// How long a process that is just going away gets to let go.
const LOCK_WAIT: Duration = Duration::from_secs(2);
/// What file systems allow.
const NAME_BYTES_MAX: usize = 255;
const NAME_BYTES_KEPT: usize = 150;
const NAME_FILE: &str = "name";
/// `shards/<id>/`, each of which is laid out as a data directory.
const SHARDS: &str = "shards";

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
        if let Err(error) = self.make_private() {
            tracing::warn!("others may be able to read {path}: {error}");
        }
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

    pub(crate) fn shard(&self, id: u64) -> Self {
        Self(self.0.join(SHARDS).join(format!("{id:016x}")))
    }

    /// Each with its id.
    pub fn shards(&self) -> io::Result<Vec<(u64, Self)>> {
        let mut shards = self.numbered(SHARDS)?;
        shards.retain(|(_, shard)| shard.0.join("tables").is_dir());
        Ok(shards)
    }

    /// The shard that the table's journal in this directory is for.
    pub fn shard_address(&self, table: &TableName) -> io::Result<Option<ShardAddress>> {
        if !self.table(table).join(STATE_DIRECTORY).is_dir() {
            return Ok(None);
        }
        ShardAddress::read(self.disk(table, STATE_DIRECTORY)?)
    }

    pub(crate) fn mark_shard(&self, table: &TableName, address: &ShardAddress) -> io::Result<()> {
        address.write(self.disk(table, STATE_DIRECTORY)?)
    }

    /// The directories in `parent` that are named by an id.
    fn numbered(&self, parent: &str) -> io::Result<Vec<(u64, Self)>> {
        let id = |path: &PathBuf| u64::from_str_radix(path.file_name()?.to_str()?, 16).ok();
        Ok(self
            .entries(parent)?
            .into_iter()
            .filter_map(|path| Some((id(&path)?, Self(path))))
            .collect())
    }

    fn entries(&self, parent: &str) -> io::Result<Vec<PathBuf>> {
        match std::fs::read_dir(self.0.join(parent)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.path())).collect(),
        }
    }

    pub fn table(&self, table: &TableName) -> PathBuf {
        let mut name = escaped(table);
        if name.len() > NAME_BYTES_MAX {
            let digest = blake3::hash(name.as_bytes()).to_hex();
            name = format!("{}~{}", &name[..NAME_BYTES_KEPT], &digest[..32]);
        }
        self.0.join("tables").join(name)
    }

    /// Creates a table's directory. One whose name had to be cut holds the whole in a file.
    pub fn create_table(&self, table: &TableName) -> io::Result<PathBuf> {
        let (root, name) = (self.table(table), escaped(table));
        if name.len() > NAME_BYTES_MAX && read_name(&root).as_ref() != Some(&name) {
            let directory = Directory::create(&root)?;
            let file = directory.create(NAME_FILE)?;
            file.write_at(0, format!("1\n{name}\n").as_bytes())?;
            file.sync()?;
            directory.sync()?;
        }
        Ok(root)
    }

    /// Opens one of a table's directories, and creates it if need be.
    pub(crate) fn disk(&self, table: &TableName, part: &str) -> io::Result<Arc<dyn Disk>> {
        Ok(Arc::new(Directory::create(&self.create_table(table)?.join(part))?))
    }

    /// `None` if the table has no directory for them.
    pub fn dead_letters(&self, table: &TableName) -> io::Result<Option<DeadLetters>> {
        let path = self.table(table).join(DEAD_LETTERS_DIRECTORY);
        path.is_dir().then(|| Ok(DeadLetters::new(Arc::new(Directory::create(&path)?)))).transpose()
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
        if std::fs::read_dir(&root)?.flatten().all(|entry| entry.file_name() == NAME_FILE) {
            std::fs::remove_dir_all(&root)?;
        }
        Ok(())
    }

    /// The tables that have a directory, in order.
    pub fn tables(&self) -> io::Result<Vec<TableName>> {
        self.scan(|path| tracing::warn!(path = %path.display(), "not a table's directory"))
    }

    /// As [`Self::tables`], and hands any other entry to `stranger`.
    pub fn scan(&self, stranger: impl Fn(&Path)) -> io::Result<Vec<TableName>> {
        let mut tables = Vec::new();
        for entry in std::fs::read_dir(self.0.join("tables"))? {
            let entry = entry?;
            let own = || entry.file_name().to_string_lossy().into_owned();
            let name = read_name(&entry.path()).unwrap_or_else(own);
            let table =
                name.split_once('.').map(|(a, b)| TableName::new(&unescape(a), &unescape(b)));
            match table.filter(|table| self.table(table) == entry.path()) {
                Some(table) => tables.push(table),
                None => stranger(&entry.path()),
            }
        }
        tables.sort();
        Ok(tables)
    }
}

fn read_name(root: &Path) -> Option<String> {
    let content = std::fs::read_to_string(root.join(NAME_FILE)).ok()?;
    Some(content.strip_prefix("1\n")?.strip_suffix('\n')?.to_owned())
}

fn escaped(table: &TableName) -> String {
    format!("{}.{}", escape(&table.database), escape(&table.name))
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
        let tables = [
            TableName::new("..", "../x y+%41\n"),
            TableName::new("a.b", "é=&"),
            TableName::new("b", &"é".repeat(200)),
        ];
        for table in &tables {
            assert_eq!(data.table(table).parent().unwrap(), root.path().join("tables"));
            std::fs::create_dir_all(data.create_table(table).unwrap()).unwrap();
        }
        assert_eq!(data.tables().unwrap(), tables);
    }
}
