//! The journals that a table has for its shards.
//!
//! The table's own journal stands for them all: it has the gate that DDL closes, the pause and the
//! dead letters.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedRwLockReadGuard;
use tokio::task::block_in_place;
use weir_upstream::TableName;

use super::Tables;
use crate::health::watch_shard;
use crate::routing::KnownShard;
use crate::table_handle::TableHandle;

const TEND_INTERVAL: Duration = Duration::from_millis(500);

impl Tables {
    /// By table and shard.
    pub fn on_shards(&self) -> Vec<Arc<TableHandle>> {
        let mut all = Vec::from_iter(self.on_shards.iter().map(|handle| handle.clone()));
        let place = |shard: &Arc<KnownShard>| (shard.address().number, shard.id);
        all.sort_by_cached_key(|handle| {
            (handle.table.name().clone(), handle.shard.as_ref().map(place))
        });
        all
    }

    /// The journals on disk, which are yet to be opened.
    pub(super) fn recover_shards(&self) -> anyhow::Result<Vec<(TableName, Arc<KnownShard>)>> {
        let mut found = Vec::new();
        for (id, data) in self.data_dir().shards()? {
            for name in data.tables()? {
                let address = data.shard_address(&name)?;
                found.extend(
                    address.map(|address| (name, self.routing.shards.recover(id, address))),
                );
            }
        }
        self.routing.shards.follow(&self.routing.last());
        Ok(found)
    }

    pub(crate) async fn host_on(
        self: &Arc<Self>,
        name: &TableName,
        shard: &Arc<KnownShard>,
    ) -> anyhow::Result<Arc<TableHandle>> {
        if let Some(handle) = self.get_on(name, shard) {
            return Ok(handle);
        }
        self.host(name).await?;
        let (tables, name, shard) = (self.clone(), name.clone(), shard.clone());
        let start = move || {
            let mut workers = tables.workers.lock();
            let open = tables.get_on(&name, &shard);
            open.map_or_else(|| tables.open_in(&mut workers, name, Some(shard), None, false), Ok)
        };
        tokio::task::spawn_blocking(start).await?
    }

    fn get_on(&self, name: &TableName, shard: &KnownShard) -> Option<Arc<TableHandle>> {
        self.on_shards.get(&(name.clone(), shard.id)).map(|handle| handle.clone())
    }

    /// As [`Self::enter`], for a caller that has entered the table.
    pub async fn enter_on(
        self: &Arc<Self>,
        name: &TableName,
        shard: &Arc<KnownShard>,
    ) -> anyhow::Result<(Arc<TableHandle>, OwnedRwLockReadGuard<()>)> {
        loop {
            let handle = self.host_on(name, shard).await?;
            let gate = handle.gate.clone().read_owned().await;
            if self.get_on(name, shard).is_some_and(|now| Arc::ptr_eq(&now, &handle)) {
                return Ok((handle, gate));
            }
        }
    }

    /// Moves the dead letters of the shards' journals to their tables' own.
    pub async fn gather_letters(self: &Arc<Self>) -> anyhow::Result<()> {
        for handle in self.on_shards() {
            let mut gathered = handle.letters_gathered.lock().await;
            let made = Some(handle.table.row_counts().dead_lettered);
            if *gathered != made {
                self.host(handle.table.name()).await?.table.take_letters(&handle.table).await?;
                *gathered = made;
            }
        }
        Ok(())
    }

    /// Runs until the process ends.
    pub(super) async fn tend_shards(self: Arc<Self>) {
        let mut watched = HashSet::new();
        loop {
            tokio::time::sleep(TEND_INTERVAL).await;
            let journals = self.on_shards();
            for shard in journals.iter().filter_map(|handle| handle.shard.clone()) {
                if watched.insert(shard.id) {
                    tokio::spawn(watch_shard(shard, self.clone()));
                }
            }
            if let Err(error) = self.tidy(&journals).await {
                tracing::debug!("the journals of shards are not tidied yet: {error:#}");
            }
        }
    }

    /// Closes the empty journals to which no route leads.
    async fn tidy(self: &Arc<Self>, journals: &[Arc<TableHandle>]) -> anyhow::Result<()> {
        self.gather_letters().await?;
        let topology = self.routing.last();
        for handle in journals.iter().filter(|handle| handle.is_idle()) {
            let has_left = handle.shard.as_ref().is_some_and(|shard| shard.has_left());
            let name = handle.table.name();
            let is_routed = topology.shardings(name).next().is_some()
                || self.config.table(name).policy.key().is_some();
            if (has_left || !is_routed) && block_in_place(|| handle.table.view_status()).groups == 0
            {
                block_in_place(|| self.retire(handle))?;
            }
        }
        Ok(())
    }
}
