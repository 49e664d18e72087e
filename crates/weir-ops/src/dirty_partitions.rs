//! The view gaps that delivery keeps in the data directory, whether or not weir runs.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use weir_catalog::DataDir;
use weir_delivery::{VIEWS_DIRECTORY, clear_markers, dirty_partitions};
use weir_journal::{Directory, Disk};
use weir_upstream::TableName;

/// The partitions whose views may be wrong, each with the reason if it takes an operator. `*` stands
/// for any.
pub fn read(data_dir: &Path, table: &TableName) -> anyhow::Result<Vec<(String, Option<String>)>> {
    let now_ms = u64::try_from(jiff::Timestamp::now().as_millisecond()).unwrap_or(0);
    with_directory(data_dir, table, |disk| dirty_partitions(disk, now_ms))
}

pub fn clear(
    data_dir: &Path,
    table: &TableName,
    is_repaired: impl Fn(&str) -> bool,
) -> anyhow::Result<()> {
    with_directory(data_dir, table, |disk| clear_markers(disk, is_repaired))
}

fn with_directory<T: Default>(
    data_dir: &Path,
    table: &TableName,
    work: impl FnOnce(Arc<dyn Disk>) -> io::Result<T>,
) -> anyhow::Result<T> {
    let path = DataDir::new(data_dir).table(table).join(VIEWS_DIRECTORY);
    let done = match path.try_exists() {
        Ok(true) => Directory::create(&path).and_then(|disk| work(Arc::new(disk))),
        Err(error) if error.kind() != io::ErrorKind::NotADirectory => Err(error),
        _ => Ok(T::default()),
    };
    done.with_context(|| format!("cannot use {}", path.display()))
}
