//! The tables that have a journal, each with its delivery task.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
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

use crate::data_dir::DataDir;
use crate::disk_reserve::DiskReserve;
use crate::table_handle::TableHandle;

pub struct Tables {
    config: Arc<Config>,
    dependencies: Dependencies,
    handles: DashMap<TableName, Arc<TableHandle>>,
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
        let (mut names, pausing) = (data.tables()?, data.is_paused()?.into());
        names.extend(config.keyed().iter().cloned());
        let (handles, adopted, adopting, workers, fatal, opened) = Default::default();
        let disk_reserve = DiskReserve::new(config.data_dir.clone());
        let tables = Arc::new(Self {
            config,
            dependencies,
            handles,
            adopted,
            adopting,
            workers,
            fatal,
            pausing,
            opened,
            disk_reserve,
        });
        for name in &names {
            tables.host(name).await?;
        }
        data.remove_unfinished()?;
        for (journal_id, _) in data.adoptions()? {
            tokio::task::block_in_place(|| tables.open_adopted(journal_id))?;
        }
        Ok(tables)
    }

    pub fn get(&self, name: &TableName) -> Option<Arc<TableHandle>> {
        self.handles.get(name).map(|handle| handle.clone())
    }

    /// In the order of their names, which is the order in which gates are taken.
    pub fn all(&self) -> Vec<Arc<TableHandle>> {
        let mut all: Vec<_> = self.handles.iter().map(|handle| handle.clone()).collect();
        all.sort_by(|a, b| a.table.name().cmp(b.table.name()));
        all
    }

    /// As [`Self::all`], and then the adopted journals, which bear the names of tables too.
    pub fn with_adopted(&self) -> Vec<Arc<TableHandle>> {
        self.all().into_iter().chain(self.adopted.iter().map(|handle| handle.clone())).collect()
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
        self.with_adopted().into_iter().filter(|handle| concerns(handle.table.name())).collect()
    }

    /// Of all that are open or being opened. It blocks.
    pub(crate) fn journal_ids(&self) -> HashSet<u64> {
        let _none_opens = self.workers.lock();
        self.with_adopted().iter().map(|handle| handle.table.journal_id()).collect()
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
    pub fn replace_settings(&self, new: &TableSettings) {
        let _none_opens = self.workers.lock();
        self.config.tables.replace(new);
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
        self.handles.remove(handle.table.name());
        handle.table.stop();
        self.data_dir().remove_logs(handle.table.name())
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
        self.open_in(&mut workers, name, None, self.all_are_paused())
    }

    /// Opens a journal whose directory is in place. It blocks.
    pub(crate) fn open_adopted(&self, journal_id: u64) -> anyhow::Result<Arc<TableHandle>> {
        let name = self.data_dir().adopted(journal_id).sole_table()?;
        self.open_in(&mut self.workers.lock(), name, Some(journal_id), false)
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
        data.discard(&data.table(name), id, keeps)?;
        self.open_in(&mut workers, name.clone(), None, handle.table.is_paused()).map(drop)
    }

    fn open_in(
        &self,
        workers: &mut JoinSet<()>,
        name: TableName,
        adopted: Option<u64>,
        pauses: bool,
    ) -> anyhow::Result<Arc<TableHandle>> {
        let data = adopted.map_or(self.data_dir(), |id| self.data_dir().adopted(id));
        let (root, disk) = (data.table(&name), |part: &str| data.disk(&name, part));
        let policy = self.config.table(&name).policy.clone();
        let (table, worker) = weir_delivery::open(name.clone(), policy, &self.dependencies, &disk)
            .map_err(|error| match &error {
                OpenError::Journal { cause: weir_journal::Error::Damaged { .. }, directory } => anyhow!(
                    "{error}. Restore the file, or run `weir journal salvage {}`, which keeps every \
                     readable record and says which are lost.",
                    root.join(directory).display()
                ),
                _ => anyhow!("{}: {error}", root.display()),
            })?;
        let handle = Arc::new(TableHandle::new(table, adopted.is_some()));
        // Listed first, so that a pause of the table either finds it or is found.
        adopted.map(|id| self.adopted.insert(id, handle.clone()));
        if (pauses || (handle.is_adopted && self.would_pause(&name))) && !handle.table.is_paused() {
            handle.table.pause()?;
        }
        if handle.table.is_paused() {
            tracing::warn!(table = %name, "delivery is paused");
        }
        if !handle.is_adopted {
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
        self.with_adopted().iter().for_each(|handle| handle.table.stop());
        let workers = std::mem::take(&mut *self.workers.lock());
        let _ = tokio::time::timeout(patience, workers.join_all()).await;
    }
}
