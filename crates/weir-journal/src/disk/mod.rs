//! One directory of files, with no more guarantees than POSIX gives.

mod directory;
mod memory;
mod memory_state;

use std::io;
use std::sync::Arc;

pub use self::directory::Directory;
pub use self::memory::MemoryDisk;
use crate::error::{Error, SYNC};

/// A flat directory. Creations, renames and removals survive a power cut only after [`Disk::sync`].
pub trait Disk: Send + Sync {
    /// Takes the directory for one journal, which does all its work through the returned handle.
    fn acquire(&self) -> io::Result<Arc<dyn Disk>>;
    /// Whether calls can block. If not, the journal runs them inline and so deterministically.
    fn blocks(&self) -> bool;
    /// A number that clients cannot guess.
    fn random(&self) -> u64;
    /// The name of a file as messages show it.
    fn path(&self, name: &str) -> String;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Creates an empty file, in place of any other of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// An open file. Changes survive a power cut only after [`DiskFile::sync`].
pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fills all of `buffer`, or fails.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Writes all of `bytes`. After an error, a part of them may have been written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// An acquired [`Disk`] whose errors name the file.
#[derive(Clone)]
pub(crate) struct Folder(Arc<dyn Disk>);

impl Folder {
    pub fn acquire(disk: &dyn Disk) -> Result<Self, Error> {
        disk.acquire().map(Self).map_err(|cause| Error::io(&disk.path(""), "lock", cause))
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.0
    }

    pub fn list(&self) -> Result<Vec<String>, Error> {
        self.named("", "list", self.0.list())
    }

    pub fn create(&self, name: &str) -> Result<File, Error> {
        let inner = self.named(name, "create", self.0.create(name))?;
        Ok(File { inner, path: self.0.path(name) })
    }

    /// Opens a file that has to exist.
    pub fn open(&self, name: &str) -> Result<File, Error> {
        match self.0.open(name) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Err(self.missing(name)),
            opened => {
                Ok(File { inner: self.named(name, "open", opened)?, path: self.0.path(name) })
            }
        }
    }

    pub fn missing(&self, name: &str) -> Error {
        Error::damaged(&self.0.path(name), 0, "the file is missing")
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<(), Error> {
        self.named(from, "rename", self.0.rename(from, to))
    }

    /// Removes a file if it exists.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        match self.0.remove(name) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => self.named(name, "remove", removed),
        }
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.named("", SYNC, self.0.sync())
    }

    fn named<T>(&self, name: &str, action: &'static str, done: io::Result<T>) -> Result<T, Error> {
        done.map_err(|cause| Error::io(&self.0.path(name), action, cause))
    }
}

/// A [`DiskFile`] whose errors name it.
pub(crate) struct File {
    inner: Box<dyn DiskFile>,
    pub path: String,
}

impl File {
    const COPY_BYTES: u64 = 1 << 20;

    pub fn size(&self) -> Result<u64, Error> {
        self.named("measure", self.inner.size())
    }

    pub fn read(&self, offset: u64, bytes: usize) -> Result<Vec<u8>, Error> {
        let mut buffer = vec![0; bytes];
        self.read_into(offset, &mut buffer).map(|()| buffer)
    }

    pub fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        self.named("read", self.inner.read_at(offset, buffer))
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        self.named("write", self.inner.write_at(offset, bytes))
    }

    /// Writes a range of this file to the same place in `target`, which may be this file.
    pub fn copy(&self, range: std::ops::Range<u64>, target: &File) -> Result<(), Error> {
        for offset in range.clone().step_by(Self::COPY_BYTES as usize) {
            let bytes = (range.end - offset).min(Self::COPY_BYTES);
            target.write(offset, &self.read(offset, bytes as usize)?)?;
        }
        Ok(())
    }

    pub fn truncate(&self, size: u64) -> Result<(), Error> {
        self.named("truncate", self.inner.truncate(size))
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.named(SYNC, self.inner.sync())
    }

    fn named<T>(&self, action: &'static str, done: io::Result<T>) -> Result<T, Error> {
        done.map_err(|cause| Error::io(&self.path, action, cause))
    }
}
