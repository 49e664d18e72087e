//! Reads the reports on views that delivery leaves in the data directory, whether or not weir runs.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use weir_catalog::DataDir;
use weir_delivery::{VIEWS_DIRECTORY, dirty_partitions};
use weir_journal::Directory;
use weir_upstream::TableName;

/// The partitions whose views may have missed rows. `*` stands for any.
pub fn read(data_dir: &Path, table: &TableName) -> anyhow::Result<Vec<String>> {
    let path = DataDir::new(data_dir).table(table).join(VIEWS_DIRECTORY);
    let partitions = match path.try_exists() {
        Ok(true) => Directory::create(&path).and_then(|disk| dirty_partitions(Arc::new(disk))),
        Err(error) if error.kind() != std::io::ErrorKind::NotADirectory => Err(error),
        _ => Ok(Vec::new()),
    };
    partitions.with_context(|| format!("cannot read {}", path.display()))
}
