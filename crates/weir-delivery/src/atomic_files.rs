//! A directory of small files, each of which is there whole or not at all.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_columns::{DecodeError, Put};
use weir_journal::Disk;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) const UNFINISHED: &str = "unfinished.tmp";

/// All writers of a directory use that one name, so they take turns. Its path picks the lock.
static WRITING: [Mutex<()>; 256] = [const { Mutex::new(()) }; 256];

#[derive(Clone)]
pub(crate) struct AtomicFiles(pub Arc<dyn Disk>);

impl AtomicFiles {
    /// Durable on return. After an error the whole file is written anew, so no failed fsync is
    /// ever trusted.
    pub fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let lock = xxh3_64(self.0.path(UNFINISHED).as_bytes()) as usize % WRITING.len();
        let _writing = WRITING[lock].lock();
        let file = self.0.create(UNFINISHED)?;
        file.write_at(0, bytes)?;
        file.sync()?;
        self.rename(UNFINISHED, name)
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)?;
        self.0.sync()
    }

    /// Durable on return. The file need not exist.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        match self.0.remove(name) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => self.0.sync(),
        }
    }

    pub fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        let file = self.0.open(name)?;
        let mut bytes = vec![0; usize::try_from(file.size()?).map_err(io::Error::other)?];
        file.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    /// The names that end in `suffix`, without it, in order.
    pub fn list(&self, suffix: &str) -> io::Result<Vec<String>> {
        let names = self.0.list()?;
        let mut stems: Vec<_> =
            names.iter().filter_map(|name| name.strip_suffix(suffix)).map(str::to_owned).collect();
        stems.sort();
        Ok(stems)
    }
}

/// A file's content, followed by its checksum.
pub(crate) fn with_checksum(mut content: Vec<u8>) -> Vec<u8> {
    content.put_u64(xxh3_64(&content));
    content
}

/// The content of a file that [`with_checksum`] made.
pub(crate) fn checked(bytes: &[u8]) -> Result<&[u8], DecodeError> {
    let (content, checksum) = bytes.split_last_chunk().ok_or(DecodeError::Incomplete)?;
    match xxh3_64(content) == u64::from_le_bytes(*checksum) {
        true => Ok(content),
        false => Err(DecodeError::invalid("the checksum does not match")),
    }
}

#[cfg(test)]
mod tests {
    use weir_journal::Directory;

    use super::*;

    #[test]
    fn two_writers_of_one_directory_keep_their_own_bytes() {
        let root = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for name in ["paused", "copied"] {
                let files = AtomicFiles(Arc::new(Directory::create(root.path()).unwrap()));
                scope.spawn(move || {
                    for _ in 0..50 {
                        files.put(name, name.as_bytes()).unwrap();
                        assert_eq!(files.get(name).unwrap(), name.as_bytes());
                    }
                });
            }
        });
    }
}
