//! The view gaps that delivery keeps in the data directory, whether or not weir runs.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use weir_catalog::DataDir;
use weir_config::Config;
use weir_delivery::{VIEWS_DIRECTORY, clear_markers, dirty_partitions};
use weir_journal::{Directory, Disk};
use weir_upstream::TableName;

use crate::sites::Site;

/// The partitions whose views may be wrong, each with the reason if it takes an operator. `*` stands
/// for any.
pub fn read(config: &Config, site: &Site) -> anyhow::Result<Vec<(String, Option<String>)>> {
    let now_ms = u64::try_from(jiff::Timestamp::now().as_millisecond()).unwrap_or(0);
    let mut all = in_each(config, site, |disk| dirty_partitions(disk, now_ms))?.concat();
    all.sort();
    all.dedup();
    Ok(all)
}

pub fn clear(
    config: &Config,
    site: &Site,
    is_repaired: impl Fn(&str) -> bool,
) -> anyhow::Result<()> {
    in_each(config, site, |disk| clear_markers(disk, &is_repaired)).map(drop)
}

fn in_each<T>(
    config: &Config,
    site: &Site,
    work: impl Fn(Arc<dyn Disk>) -> io::Result<T>,
) -> anyhow::Result<Vec<T>> {
    let unusable = |path: &Path| format!("cannot use {}", path.display());
    let directories = directories(config, site).with_context(|| unusable(&config.data_dir))?;
    let done = directories.iter().map(|path| {
        Directory::create(path)
            .and_then(|disk| work(Arc::new(disk)))
            .with_context(|| unusable(path))
    });
    done.collect()
}

/// Of each journal that writes to the site: the table's own, a shard's, an adopted one, and those
/// of the `Null` tables that are looked up in it.
fn directories(config: &Config, site: &Site) -> io::Result<Vec<PathBuf>> {
    let (root, mut found) = (DataDir::new(&config.data_dir), Vec::new());
    match config.data_dir.join("tables").try_exists() {
        Ok(true) => {}
        Err(error) if error.kind() != io::ErrorKind::NotADirectory => return Err(error),
        _ => return Ok(found),
    }
    let feeds = |name: &&TableName| {
        config.table(name).policy.key().is_some_and(|key| key.lookup.as_ref() == Some(&site.table))
    };
    let (keyed, others) = (config.keyed(), [root.shards()?, root.adoptions()?].concat());
    for data in others.into_iter().map(|(_, data)| data).chain([root]) {
        for table in keyed.iter().filter(feeds).chain([&site.table]) {
            let path = data.table(table).join(VIEWS_DIRECTORY);
            let is_for_site = || {
                io::Result::Ok(match (data.shard_address(table)?, &site.address) {
                    (Some(own), Some(site)) => {
                        own.replicas.iter().any(|replica| site.replicas.contains(replica))
                    }
                    (own, _) => own.is_none() && site.is_configured,
                })
            };
            if path.try_exists()? && is_for_site()? {
                found.push(path);
            }
        }
    }
    Ok(found)
}
