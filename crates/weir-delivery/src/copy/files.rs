//! The small files of a table's directory, and which of them have changed since they were copied.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use weir_journal::{Disk, DiskFile};

use super::tenure;
use crate::atomic_files::{AtomicFiles, UNFINISHED};

/// `None` while there is no copy.
type Changed = Arc<Mutex<Option<BTreeSet<String>>>>;

/// Files are named as `directory/name`.
#[derive(Default)]
pub(crate) struct CopiedFiles {
    directories: Vec<(&'static str, AtomicFiles)>,
    changed: Changed,
}

impl CopiedFiles {
    /// Adds a directory of [`AtomicFiles`], which is to be changed through the result.
    pub fn watch(&mut self, directory: &'static str, disk: Arc<dyn Disk>) -> Arc<dyn Disk> {
        self.directories.push((directory, AtomicFiles(disk.clone())));
        Arc::new(Watched { directory, disk, changed: self.changed.clone() })
    }

    pub(super) fn stop_watching(&self) {
        *self.changed.lock() = None;
    }

    pub(super) fn note_changed(&self, names: impl IntoIterator<Item = String>) {
        self.changed.lock().get_or_insert_default().extend(names);
    }

    pub(super) fn take_changed(&self) -> BTreeSet<String> {
        self.changed.lock().replace(BTreeSet::new()).unwrap_or_default()
    }

    pub(super) fn list(&self) -> io::Result<BTreeSet<String>> {
        let mut all = BTreeSet::new();
        for (directory, files) in &self.directories {
            let names = files.0.list()?.into_iter().filter(|name| is_copied(name));
            all.extend(names.map(|name| format!("{directory}/{name}")));
        }
        Ok(all)
    }

    /// `None` if there is no such file.
    pub(super) fn read(&self, path: &str) -> io::Result<Option<Bytes>> {
        let (directory, name) = path.split_once('/').unwrap_or_default();
        let found = self.directories.iter().find(|(known, _)| *known == directory);
        match found.filter(|_| is_copied(name)).map(|(_, files)| files.get(name)).transpose() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => Ok(read?.map(Bytes::from)),
        }
    }
}

/// A name that comes from Redis must not lead out of its directory.
pub(super) fn is_copied(name: &str) -> bool {
    ![UNFINISHED, tenure::NAME, "", ".", ".."].contains(&name) && !name.contains('/')
}

struct Watched {
    directory: &'static str,
    disk: Arc<dyn Disk>,
    changed: Changed,
}

impl Watched {
    fn note(&self, name: &str) {
        if let Some(changed) = self.changed.lock().as_mut().filter(|_| is_copied(name)) {
            changed.insert(format!("{}/{name}", self.directory));
        }
    }
}

impl Disk for Watched {
    fn acquire(&self) -> io::Result<Arc<dyn Disk>> {
        let (directory, disk) = (self.directory, self.disk.acquire()?);
        Ok(Arc::new(Self { directory, disk, changed: self.changed.clone() }))
    }

    fn blocks(&self) -> bool {
        self.disk.blocks()
    }

    fn random(&self) -> u64 {
        self.disk.random()
    }

    fn path(&self, name: &str) -> String {
        self.disk.path(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.disk.list()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.disk.create(name)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.disk.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let renamed = self.disk.rename(from, to);
        self.note(from);
        self.note(to);
        renamed
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let removed = self.disk.remove(name);
        self.note(name);
        removed
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.sync()
    }
}
