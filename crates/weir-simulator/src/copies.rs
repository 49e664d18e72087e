//! The copies of the journals, as `copies.lua` keeps them, and the loss of a machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::Mutex;
use weir_delivery::{Change, Contents, CopyError, CopyStore, Restart, Room, Tenure, restore};
use weir_journal::Seq;
use weir_upstream::TableName;

use crate::host::Host;
use crate::random::{any, one_in};
use crate::safeguard::Safeguard;
use crate::time::{Time, pause};
use crate::world::{Shared, World};

/// One host's journal in Redis.
#[derive(Default)]
pub(crate) struct Stored {
    copy: Option<Copy>,
    /// The last epoch, and the journal's end when it began.
    adopted: (u64, Seq),
}

#[derive(Clone)]
struct Copy {
    tenure: Tenure,
    /// The life of the process that may write.
    writer: u64,
    version: u64,
    is_whole: bool,
    /// Each with the number of its first record.
    logs: [(Seq, Vec<Bytes>); 3],
    files: BTreeMap<String, Bytes>,
}

impl Copy {
    fn contents(&self) -> Contents {
        let logs =
            self.logs.each_ref().map(|(first, records)| *first..first + records.len() as Seq);
        let (version, is_whole, files) = (self.version, self.is_whole, self.files.keys().cloned());
        Contents { version, is_whole, logs, files: files.collect() }
    }

    fn apply(&mut self, change: &Change) -> Result<(), CopyError> {
        let ends = self.contents().logs.map(|log| log.end);
        let mut logs = change.logs.iter().zip(ends);
        let has_gap =
            logs.any(|(log, end)| !log.records.is_empty() && log.first > end.max(log.released));
        if self.version < change.base || has_gap {
            return Err(CopyError::Lost);
        }
        for ((first, records), log) in self.logs.iter_mut().zip(&change.logs) {
            records.drain(..records.len().min(log.released.saturating_sub(*first) as usize));
            *first = log.released.max(*first);
            let known = (*first + records.len() as Seq).saturating_sub(log.first);
            records.extend(log.records.iter().skip(known as usize).cloned());
        }
        for (name, content) in &change.files {
            match content {
                Some(content) => self.files.insert(name.clone(), content.clone()),
                None => self.files.remove(name),
            };
        }
        (self.version, self.is_whole) = (change.version, self.is_whole || change.is_checkpoint);
        Ok(())
    }
}

/// Redis, as one life of a host reaches it.
pub(crate) struct Store {
    /// `None` answers at once, and never fails.
    pub world: Option<(Shared, usize)>,
    pub stored: Arc<Mutex<Stored>>,
    pub life: u64,
    pub removed: Option<Safeguard>,
}

impl Store {
    /// The request and the reply each take time, and either can be lost.
    async fn call<T>(
        &self,
        tenure: Tenure,
        work: impl FnOnce(&mut Stored) -> Result<T, CopyError>,
    ) -> Result<T, CopyError> {
        self.hop().await?;
        let outcome = match &mut *self.stored.lock() {
            Stored { adopted: (epoch, end), .. } if *epoch > tenure.epoch => {
                Err(CopyError::Adopted { end: *end })
            }
            stored => work(stored),
        };
        self.hop().await?;
        outcome
    }

    async fn hop(&self) -> Result<(), CopyError> {
        let Some((world, host)) = &self.world else { return Ok(()) };
        pause(world.with(|world| world.tempt_redis(*host))).await;
        let (lives, is_down) = world.with(|world| {
            (world.hosts[*host].lives(self.life), world.now < world.redis_down_until)
        });
        if !lives {
            std::future::pending::<()>().await;
        }
        if is_down { Err(CopyError::Unavailable("Redis is down".into())) } else { Ok(()) }
    }

    fn own<'a>(&self, stored: &'a mut Stored) -> Result<&'a mut Copy, CopyError> {
        stored.copy.as_mut().filter(|copy| copy.writer == self.life).ok_or(CopyError::Lost)
    }
}

#[async_trait]
impl CopyStore for Store {
    async fn take(
        &self,
        tenure: Tenure,
        _: &TableName,
        restart: Option<Restart>,
    ) -> Result<Option<Contents>, CopyError> {
        let take = |stored: &mut Stored| {
            if let Some(Restart { version, end }) = restart {
                let version = version.max(stored.copy.as_ref().map_or(0, |copy| copy.version + 1));
                let (writer, (logs, files)) = (self.life, Default::default());
                stored.copy = Some(Copy { tenure, writer, version, is_whole: false, logs, files });
                stored.adopted = (tenure.epoch, end);
            }
            let copy = stored.copy.as_mut().filter(|copy| copy.is_whole || restart.is_some());
            Ok(copy.filter(|copy| copy.tenure == tenure).map(|copy| {
                copy.writer = self.life;
                copy.contents()
            }))
        };
        self.call(tenure, take).await
    }

    async fn write(&self, tenure: Tenure, change: &Change) -> Result<(), CopyError> {
        let mut change = change.clone();
        if self.removed == Some(Safeguard::NoCheckpoint) {
            (change.logs[0].released, change.logs[1]) = Default::default();
        }
        match self.call(tenure, |stored| self.own(stored)?.apply(&change)).await {
            Err(CopyError::Adopted { .. }) if self.removed == Some(Safeguard::NoFence) => Ok(()),
            written => written,
        }
    }

    async fn remove(&self, tenure: Tenure) -> Result<(), CopyError> {
        self.call(tenure, |stored| Ok(stored.copy.take())).await.map(drop)
    }

    async fn read_log(
        &self,
        tenure: Tenure,
        log: usize,
        from: Seq,
    ) -> Result<Vec<Bytes>, CopyError> {
        let read = |stored: &mut Stored| {
            let (first, records) = &self.own(stored)?.logs[log];
            Ok(records[(from - first) as usize..].to_vec())
        };
        self.call(tenure, read).await
    }

    async fn read_file(&self, tenure: Tenure, name: &str) -> Result<Bytes, CopyError> {
        self.call(tenure, |stored| Ok(self.own(stored)?.files[name].clone())).await
    }

    async fn holds(&self, journal_id: u64, seq: Seq) -> Result<bool, CopyError> {
        self.hop().await?;
        let holds = |host: &Host| {
            let stored = host.stored.lock();
            let copy = stored.copy.as_ref().filter(|copy| copy.tenure.journal_id == journal_id);
            copy.is_some_and(|copy| copy.logs[0].0 <= seq || !copy.logs[1].1.is_empty())
        };
        Ok(self.world.iter().any(|(world, _)| world.with(|world| world.hosts.iter().any(holds))))
    }

    fn room(&self) -> Room {
        Room { bytes: u64::MAX / 2, ..Room::default() }
    }
}

impl World {
    /// Gives a fault its chance between an instance and Redis. Returns how long the packet takes.
    fn tempt_redis(&mut self, host: usize) -> Time {
        if one_in(60) {
            self.strike(host, fastrand::usize(..self.scenario.replicas));
        }
        any(&[0, 0, 0, 1, 20])
    }

    /// An heir takes the host's place, with nothing but what Redis has. The former owner is gone,
    /// or wakes at `wakes` and goes on as if nothing had happened.
    pub fn adopt(&mut self, number: usize, wakes: Option<Time>) {
        let (host, removed) = (&mut self.hosts[number], self.scenario.removed);
        let mut stored = host.stored.lock();
        // The loss of both the disk and the copy is outside the guarantees.
        let Some(copy) = stored.copy.as_mut().filter(|copy| copy.is_whole) else { return };
        (copy.tenure.epoch, copy.writer) = (copy.tenure.epoch + 1, u64::MAX);
        if removed == Some(Safeguard::NoCopy) {
            copy.logs[0].1.pop();
        }
        let (tenure, contents) = (copy.tenure, copy.contents());
        stored.adopted = (tenure.epoch, contents.logs[0].end);
        drop(stored);
        host.replace_machine(wakes);
        let store = Store { world: None, stored: host.stored.clone(), life: u64::MAX, removed };
        let disk = |name: &str| host.open(name);
        let restoring = tokio::task::unconstrained(restore(&store, tenure, &contents, &disk));
        restoring.now_or_never().expect("nothing waits").expect("the disks are new");
        self.note(format_args!("an heir adopts weir{number}'s journal: {contents:?}"));
    }

    /// Not while a former owner lives, whom nothing else would tell of the adoption.
    pub fn lose_copies(&mut self) {
        for host in self.hosts.iter().filter(|host| host.former.is_none()) {
            *host.stored.lock() = Stored::default();
        }
    }
}
