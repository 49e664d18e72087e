//! Files of a kind that a table seldom has, and that each heartbeat asks about.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A file that another process has put there shows after this time.
const EMPTY_LIFE: Duration = Duration::from_secs(10);

/// Spares listing a directory that was just found without any. Its clones share that knowledge.
#[derive(Clone, Default)]
pub(crate) struct RareFiles {
    found_empty: Arc<Mutex<Option<Instant>>>,
}

impl RareFiles {
    pub fn list<T>(&self, list: impl FnOnce() -> io::Result<Vec<T>>) -> io::Result<Vec<T>> {
        // Held throughout, so that a file which the listing misses is noted after it.
        let mut found_empty = self.found_empty.lock();
        if found_empty.is_some_and(|when| when.elapsed() < EMPTY_LIFE) {
            return Ok(Vec::new());
        }
        let files = list()?;
        *found_empty = files.is_empty().then(Instant::now);
        Ok(files)
    }

    /// A write that fails may have left its file all the same.
    pub fn add(&self, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let written = write();
        *self.found_empty.lock() = None;
        written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_empty_directory_is_listed_again_after_a_write_or_a_while() {
        let files = RareFiles::default();
        let list = |found: &[u8]| files.list(|| Ok(found.to_vec())).unwrap();
        assert!(list(&[]).is_empty() && list(&[1]).is_empty());
        assert!(files.clone().add(|| Err(io::ErrorKind::StorageFull.into())).is_err());
        assert_eq!([list(&[1]), list(&[2]), list(&[])], [vec![1], vec![2], vec![]]);
        tokio::time::advance(EMPTY_LIFE).await;
        assert_eq!(list(&[3]), [3]);
    }
}
