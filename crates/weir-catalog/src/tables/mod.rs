//! The tables that have a journal, each with its delivery task.

mod on_shards;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::anyhow;
use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedRwLockReadGuard, watch};
use tokio::task::JoinSet;
use weir_config::{Config, TableSettings};
use weir_delivery::{Dependencies, Fatal, OpenError};
use weir_filter::Store;
use weir_upstream::TableName;
use weir_views::ServerReports;

use crate::data_dir::DataDir;
use crate::disk_reserve::DiskReserve;
use crate::routing::{JournalShards, KnownShard, Routing, follow};
use crate::table_handle::TableHandle;

/// How long a first start waits to learn which tables stand for others.
const ROUTES_WAIT_MAX: Duration = Duration::from_secs(1);

pub struct Tables {
    me: Weak<Self>,
    pub(crate) config: Arc<Config>,
    pub routing: Routing,
    dependencies: Dependencies,
    handles: DashMap<TableName, Arc<TableHandle>>,
    /// By the table and the shard's id.
    on_shards: DashMap<(TableName, u64), Arc<TableHandle>>,
    /// By the journal's id.
    adopted: DashMap<u64, Arc<TableHandle>>,
    /// The table of the journal that is being adopted.
    pub(crate) adopting: watch::Sender<Option<TableName>>,
    /// Also held while a table is opened, so that none is opened twice.
    workers: Mutex<JoinSet<()>>,
    fatal: watch::Sender<Option<Fatal>>,
    /// Whether a table is paused as it is opened.
    pausing: AtomicBool,
    /// Told of each table that is opened.
    pub(crate) opened: Notify,
    pub disk_reserve: DiskReserve,
}

impl Tables {
    /// Recovers every table that has a directory or a key.
    pub async fn open(
        config: Arc<Config>,
        dependencies: Dependencies,
    ) -> anyhow::Result<Arc<Self>> {
        let data = DataDir::new(&config.data_dir);
        let (routing, pausing) =
            (Routing::open(&config, dependencies.cluster.clone())?, data.is_paused()?.into());
        let (handles, on_shards, adopted, adopting, workers, fatal, opened) = Default::default();
        let disk_reserve = DiskReserve::new(config.data_dir.clone());
        let tables = Arc::new_cyclic(|me| Self {
            me: me.clone(),
            config,
            routing,
            dependencies,
            handles,
            on_shards,
            adopted,
            adopting,
            workers,
            fatal,
            pausing,
            opened,
            disk_reserve,
        });
        let on_shards = tables.recover_shards()?;
        for name in data.tables()? {
            tables.host(&name).await?;
        }
        for (name, shard) in on_shards {
            tables.host_on(&name, &shard).await?;
        }
        data.remove_unfinished()?;
        for (journal_id, _) in data.adoptions()? {
            tokio::task::block_in_place(|| tables.open_adopted(journal_id))?;
        }
        tokio::spawn(follow(tables.clone()));
        tokio::spawn(tables.clone().tend_shards());
        if tables.config.keyed().iter().any(|name| tables.lacks_journal(name)) {
            let _ = tokio::time::timeout(ROUTES_WAIT_MAX, tables.routing.recent(None)).await;
        }
        tables.host_keyed().await?;
        Ok(tables)
    }

    fn lacks_journal(&self, name: &TableName) -> bool {
        self.get(name).is_none() && !self.routing.is_alias(name)
    }

    /// Opens each table with a key, so that its filter is loaded before rows come.
    pub async fn host_keyed(self: &Arc<Self>) -> anyhow::Result<()> {
        for name in self.config.keyed().iter().filter(|name| self.lacks_journal(name)) {
            self.host(name).await?;
        }
        Ok(())
    }

    /// A table's own journal, which is for the configured replicas.
    pub fn get(&self, name: &TableName) -> Option<Arc<TableHandle>> {
        self.handles.get(name).map(|handle| handle.clone())
    }

    /// In the order of their names, which is the order in which gates are taken.
    pub fn all(&self) -> Vec<Arc<TableHandle>> {
        let mut all: Vec<_> = self.handles.iter().map(|handle| handle.clone()).collect();
        all.sort_by(|a, b| a.table.name().cmp(b.table.name()));
        all
    }

    /// As [`Self::all`], and then the journals for shards and the adopted ones, which bear the
    /// names of tables too.
    pub fn every_journal(&self) -> Vec<Arc<TableHandle>> {
        self.with_other_journals(self.all())
    }

    /// The same in any order, for the loops that run every second or more often.
    pub(crate) fn unsorted_journals(&self) -> Vec<Arc<TableHandle>> {
        self.with_other_journals(self.handles.iter().map(|handle| handle.clone()).collect())
    }

    fn with_other_journals(&self, own: Vec<Arc<TableHandle>>) -> Vec<Arc<TableHandle>> {
        let adopted = self.adopted.iter().map(|handle| handle.clone());
        own.into_iter().chain(self.on_shards()).chain(adopted).collect()
    }

    /// A table whose rows are on their way from Redis to an adopted journal.
    pub fn adopting(&self) -> Option<TableName> {
        self.adopting.borrow().clone()
    }

    /// The journals of the tables that `concerns` picks, once none of them is being adopted.
    pub async fn journals(&self, concerns: impl Fn(&TableName) -> bool) -> Vec<Arc<TableHandle>> {
        let _ = self
            .adopting
            .subscribe()
            .wait_for(|table| !table.as_ref().is_some_and(&concerns))
            .await;
        self.every_journal().into_iter().filter(|handle| concerns(handle.table.name())).collect()
    }

    /// Of all that are open or being opened. It blocks.
    pub(crate) fn journal_ids(&self) -> HashSet<u64> {
        let _none_opens = self.workers.lock();
        self.unsorted_journals().iter().map(|handle| handle.table.journal_id()).collect()
    }

    pub(crate) fn data_dir(&self) -> DataDir {
        DataDir::new(&self.config.data_dir)
    }

    /// Whether a journal that this table gains now is to be paused.
    pub(crate) fn would_pause(&self, name: &TableName) -> bool {
        self.get(name).map_or(self.all_are_paused(), |own| own.table.is_paused())
    }

    pub fn has_room_for(&self, name: &TableName) -> bool {
        self.handles.contains_key(name) || self.handles.len() < self.config.limits.max_tables
    }

    pub fn is_paused(&self, name: &TableName) -> bool {
        self.get(name).is_some_and(|handle| handle.table.is_paused())
    }

    pub fn all_are_paused(&self) -> bool {
        self.pausing.load(Ordering::Relaxed)
    }

    /// Says whether tables that are opened from now on start paused, also after a restart. It
    /// blocks.
    pub fn pause_new(&self, pausing: bool) -> std::io::Result<()> {
        let _none_opens = self.workers.lock();
        self.data_dir().mark_paused(pausing)?;
        self.pausing.store(pausing, Ordering::Relaxed);
        Ok(())
    }

    /// Tables that are opened from now on get the new settings. It blocks.
    pub fn change_settings(&self, change: impl FnOnce(&TableSettings)) {
        let _none_opens = self.workers.lock();
        change(&self.config.tables);
    }

    /// Has a journal follow its table's settings.
    pub async fn reconfigure(&self, handle: &TableHandle) {
        let (old, new) = (handle.table.policy(), self.config.table(handle.table.name()));
        // Without a key, an INSERT may have passed through, and still be running.
        let around = if old.key().is_none() { old.insert_life } else { Duration::ZERO };
        handle.table.reconfigure(new.policy.clone(), around).await;
    }

    pub fn shared_store(&self) -> Option<&Store> {
        self.dependencies.shared_store.as_ref()
    }

    /// The bytes that batches, and that copies of the filter's slices, have taken.
    pub fn memory(&self) -> (usize, usize) {
        let store = self.shared_store().unwrap_or(&self.dependencies.local_store);
        (self.dependencies.budget.used(), store.mirror_bytes())
    }

    /// The table, opened if need be, and a read lock on its gate.
    pub async fn enter(
        self: &Arc<Self>,
        name: &TableName,
    ) -> anyhow::Result<(Arc<TableHandle>, OwnedRwLockReadGuard<()>)> {
        loop {
            let handle = self.host(name).await?;
            let gate = handle.gate.clone().read_owned().await;
            // It may have been retired while the gate was closed.
            if self.get(name).is_some_and(|now| Arc::ptr_eq(&now, &handle)) {
                return Ok((handle, gate));
            }
        }
    }

    /// Closes a table and deletes its logs, unless it has rows or is taking some. It blocks.
    pub fn retire(&self, handle: &TableHandle) -> std::io::Result<()> {
        let mut workers = self.workers.lock();
        while workers.try_join_next().is_some() {}
        let gate = handle.gate.try_write();
        if gate.is_err() || !handle.is_idle() || handle.has_copied_files() {
            return Ok(());
        }
        let name = handle.table.name();
        match &handle.shard {
            Some(shard) => drop(self.on_shards.remove(&(name.clone(), shard.id))),
            None => drop(self.handles.remove(name)),
        }
        handle.table.stop();
        self.directory(handle.shard.as_deref(), None).remove_logs(name)
    }

    /// The table, opened if need be. Without its gate, it may be retired at any time.
    pub async fn host(self: &Arc<Self>, name: &TableName) -> anyhow::Result<Arc<TableHandle>> {
        if let Some(handle) = self.get(name) {
            return Ok(handle);
        }
        let (tables, name) = (self.clone(), name.clone());
        tokio::task::spawn_blocking(move || tables.start(name)).await?
    }

    fn start(&self, name: TableName) -> anyhow::Result<Arc<TableHandle>> {
        let mut workers = self.workers.lock();
        if let Some(handle) = self.get(&name) {
            return Ok(handle);
        }
        self.open_in(&mut workers, name, None, None, self.all_are_paused())
    }

    /// Opens a journal whose directory is in place. It blocks.
    pub(crate) fn open_adopted(&self, journal_id: u64) -> anyhow::Result<Arc<TableHandle>> {
        let data = self.data_dir().adopted(journal_id);
        let name = data.sole_table()?;
        let shard = data
            .shard_address(&name)?
            .map(|address| self.routing.shards.adopt(address, &self.routing.last()));
        self.open_in(&mut self.workers.lock(), name, shard, Some(journal_id), false)
    }

    /// Deletes the directory of a journal whose worker has ended, or sets it aside. A table's own
    /// journal is replaced by an empty one. It blocks.
    pub(crate) fn discard(&self, handle: &TableHandle, keeps: bool) -> anyhow::Result<()> {
        let (mut workers, data) = (self.workers.lock(), self.data_dir());
        while workers.try_join_next().is_some() {}
        let (name, id) = (handle.table.name(), handle.table.journal_id());
        if handle.is_adopted {
            data.discard(data.adopted(id).path(), id, keeps)?;
            self.adopted.remove(&id);
            return Ok(());
        }
        data.discard(&self.directory(handle.shard.as_deref(), None).table(name), id, keeps)?;
        self.open_in(
            &mut workers,
            name.clone(),
            handle.shard.clone(),
            None,
            handle.table.is_paused(),
        )
        .map(drop)
    }

    fn directory(&self, shard: Option<&KnownShard>, adopted: Option<u64>) -> DataDir {
        match (adopted, shard) {
            (Some(journal_id), _) => self.data_dir().adopted(journal_id),
            (None, Some(shard)) => self.data_dir().shard(shard.id),
            (None, None) => self.data_dir(),
        }
    }

    fn dependencies(&self, table: &TableName, own: Option<Arc<KnownShard>>) -> Dependencies {
        let mut dependencies = self.dependencies.clone();
        if let Some(KnownShard { cluster, .. }) = own.as_deref() {
            let (keys, user) = (self.config.keys(), self.config.clickhouse.account.user.clone());
            dependencies.reports = Arc::new(ServerReports::new(cluster.clone(), keys, user));
            dependencies.cluster = cluster.clone();
        }
        dependencies.shards =
            Some(Arc::new(JournalShards { tables: self.me.clone(), table: table.clone(), own }));
        dependencies
    }

    fn open_in(
        &self,
        workers: &mut JoinSet<()>,
        name: TableName,
        shard: Option<Arc<KnownShard>>,
        adopted: Option<u64>,
        pauses: bool,
    ) -> anyhow::Result<Arc<TableHandle>> {
        let (data, dependencies) =
            (self.directory(shard.as_deref(), adopted), self.dependencies(&name, shard.clone()));
        if let Some(address) =
            shard.as_ref().filter(|_| adopted.is_none()).map(|shard| shard.address())
            && data.shard_address(&name)?.as_ref() != Some(&address)
        {
            data.mark_shard(&name, &address)?;
        }
        let (root, disk) = (data.table(&name), |part: &str| data.disk(&name, part));
        let policy = self.config.table(&name).policy.clone();
        let (table, worker) = weir_delivery::open(name.clone(), policy, &dependencies, &disk)
            .map_err(|error| match &error {
                OpenError::Journal { cause: weir_journal::Error::Damaged { .. }, directory } => anyhow!(
                    "{error}. Restore the file, or run `weir journal salvage {}`, which keeps every \
                     readable record and says which are lost.",
                    root.join(directory).display()
                ),
                _ => anyhow!("{}: {error}", root.display()),
            })?;
        let handle = Arc::new(TableHandle::new(table, shard.clone(), adopted.is_some()));
        // Listed first, so that a pause of the table either finds it or is found.
        match (adopted, &shard) {
            (Some(id), _) => drop(self.adopted.insert(id, handle.clone())),
            (None, Some(shard)) => {
                drop(self.on_shards.insert((name.clone(), shard.id), handle.clone()))
            }
            (None, None) => {}
        }
        if (pauses || (!handle.is_own() && self.would_pause(&name))) && !handle.table.is_paused() {
            handle.table.pause()?;
        }
        if handle.table.is_paused() {
            tracing::warn!(table = %name, "delivery is paused");
        }
        if handle.is_own() {
            self.handles.insert(name, handle.clone());
        }
        let (fatal, ended) = (self.fatal.clone(), handle.ended.clone());
        let running = tokio::spawn(worker.run());
        workers.spawn(async move {
            // A panic is a bug, after which the worker's state is not to be trusted.
            match running.await.map_err(|error| Fatal(error.to_string())).flatten() {
                Ok(()) => ended.cancel(),
                Err(error) => drop(fatal.send_replace(Some(error))),
            }
        });
        self.opened.notify_one();
        Ok(handle)
    }

    /// Ends the process: its storage can no longer be trusted.
    pub fn fail(&self, error: Fatal) {
        self.fatal.send_replace(Some(error));
    }

    pub fn has_failed(&self) -> bool {
        self.fatal.borrow().is_some()
    }

    pub async fn failure(&self) -> Fatal {
        let mut fatal = self.fatal.subscribe();
        loop {
            if let Some(error) = fatal.borrow_and_update().clone() {
                return error;
            }
            let _ = fatal.changed().await;
        }
    }

    /// Lets each worker finish its round. One that takes too long is left as a crash would leave
    /// it.
    pub async fn stop(&self, patience: Duration) {
        self.every_journal().iter().for_each(|handle| handle.table.stop());
        let workers = std::mem::take(&mut *self.workers.lock());
        let _ = tokio::time::timeout(patience, workers.join_all()).await;
    }
}
