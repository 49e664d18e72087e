//! Makes a table's directory from a copy.

use std::io;
use std::sync::Arc;

use weir_journal::{Disk, DiskJournal, Journal, Seq};
use weir_upstream::blocking;

use super::files::is_copied;
use super::store::{Contents, CopyStore, LOGS, Tenure};
use super::tenure::TenureFile;
use crate::atomic_files::AtomicFiles;
use crate::open::{FILE_DIRECTORIES, STATE_DIRECTORY};

/// `disk` makes an empty directory of the table by name. After an error all of them are to be
/// deleted.
pub async fn restore(
    store: &dyn CopyStore,
    tenure: Tenure,
    contents: &Contents,
    disk: &(dyn Fn(&str) -> io::Result<Arc<dyn Disk>> + Sync),
) -> io::Result<()> {
    for (number, (directory, range)) in LOGS.into_iter().zip(&contents.logs).enumerate() {
        let log = blocking(|| {
            DiskJournal::resume(disk(directory)?, tenure.journal_id, range.start)
                .map_err(io::Error::other)
        })?;
        let mut next = range.start;
        while next < range.end {
            let records = store.read_log(tenure, number, next).await.map_err(io::Error::other)?;
            next += records.len() as Seq;
            log.append_all(records).await.map_err(io::Error::other)?;
        }
        log.close().await;
    }
    for path in &contents.files {
        let is_known = |(directory, name): &(&str, &str)| {
            FILE_DIRECTORIES.contains(directory) && is_copied(name)
        };
        let unknown = || io::Error::other(format!("the copy holds an unknown file, {path:?}"));
        let (directory, name) = path.split_once('/').filter(is_known).ok_or_else(unknown)?;
        let content = store.read_file(tenure, path).await.map_err(io::Error::other)?;
        blocking(|| AtomicFiles(disk(directory)?).put(name, &content))?;
    }
    blocking(|| TenureFile::new(disk(STATE_DIRECTORY)?).write(Some(tenure)))
}
