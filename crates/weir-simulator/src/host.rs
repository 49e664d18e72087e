//! A machine that runs one instance of weir, and starts it again whenever it ends.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use weir_delivery::{DeadLetters, Table};
use weir_journal::{Disk, MemoryDisk};

use crate::copies::Stored;
use crate::random::{any, one_in};
use crate::row::cells;
use crate::time::Time;

pub(crate) const DIRECTORIES: [&str; 6] =
    ["journal", "held", "outbox", "repeats", "views", "dead-letters"];
/// Outside the journals a broken disk is no reason to exit, so the machine dies of it instead.
const BROKEN_DISK_LIFE: Time = 5000;

pub(crate) struct Host {
    pub disks: [MemoryDisk; DIRECTORIES.len()],
    /// It breaks and fills only with the machine.
    pub state: MemoryDisk,
    /// What the configuration file says now.
    pub shadow: Option<bool>,
    /// Counts crashes.
    pub life: u64,
    /// The running process, and the life that it belongs to.
    pub process: Option<(u64, Table)>,
    /// The life of a process whose journal has been adopted, and when it wakes.
    pub former: Option<(u64, Time)>,
    pub stored: Arc<Mutex<Stored>>,
    pub signal: Arc<Notify>,
    pub frozen_until: Time,
    pub full_until: Option<Time>,
    pub disk_broken: bool,
    pub stopping: bool,
    pub dies_at: Option<Time>,
    /// By replica.
    pub cut_until: Vec<Time>,
    pub resets: Vec<u64>,
    /// When the current count of requests began, and the count.
    pub requests: (Time, usize),
}

impl Host {
    pub fn new(replicas: usize) -> Self {
        Self {
            disks: DIRECTORIES.map(|_| MemoryDisk::new(fastrand::u64(..))),
            state: MemoryDisk::new(0),
            shadow: None,
            life: 0,
            process: None,
            former: None,
            stored: Arc::default(),
            signal: Arc::default(),
            frozen_until: 0,
            full_until: None,
            disk_broken: false,
            stopping: false,
            dies_at: None,
            cut_until: vec![0; replicas],
            resets: vec![0; replicas],
            requests: (0, 0),
        }
    }

    pub fn table(&self) -> Option<&Table> {
        self.process.as_ref().filter(|(life, _)| *life == self.life).map(|(_, table)| table)
    }

    /// The caller drops the result, outside the world's lock.
    pub fn take_process(&mut self) -> Option<Table> {
        self.process.take().map(|(_, table)| table)
    }

    pub fn crash(&mut self, power_cut: bool) {
        let disks = self.disks.iter().chain([&self.state]);
        disks.for_each(if power_cut { MemoryDisk::crash } else { MemoryDisk::kill });
        self.life += 1;
        self.stopping = false;
        (self.frozen_until, self.disk_broken, self.dies_at) = (0, false, None);
        self.signal.notify_one();
    }

    /// The host gets empty disks. Its process dies, or is frozen until `wakes`.
    pub fn replace_machine(&mut self, wakes: Option<Time>) {
        let former = wakes.filter(|_| self.table().is_some() && self.former.is_none());
        if former.is_none() {
            self.crash(true);
        }
        self.former = former.map(|wakes| (self.life, wakes)).or(self.former);
        let Self { disks, state, .. } = Self::new(0);
        (self.disks, self.state, self.full_until) = (disks, state, None);
        self.crash(false);
    }

    pub fn lives(&self, life: u64) -> bool {
        life == self.life || self.former.is_some_and(|(former, _)| former == life)
    }

    pub fn is_frozen_until(&self, life: u64) -> Time {
        self.former
            .filter(|(former, _)| *former == life)
            .map_or(self.frozen_until, |(_, wakes)| wakes)
    }

    /// One of the table's directories, by name.
    pub fn open(&self, name: &str) -> io::Result<Arc<dyn Disk>> {
        let at = DIRECTORIES.iter().position(|known| *known == name);
        Ok(Arc::new(at.map_or(&self.state, |at| &self.disks[at]).clone()))
    }

    pub fn stop(&mut self) {
        self.table().inspect(|table| table.stop());
        self.stopping = self.table().is_some();
    }

    pub fn freeze(&mut self, until: Time) {
        self.frozen_until = until;
        self.signal.notify_one();
    }

    pub fn break_disk(&mut self) -> &MemoryDisk {
        self.disk_broken = true;
        self.disk(any(&["journal", any(&DIRECTORIES)]))
    }

    pub fn fill_disks(&mut self, until: Time) {
        self.full_until = Some(until);
        for disk in &self.disks {
            disk.set_capacity(Some(disk.used_bytes() + any(&[0, 0, 40, 600])));
        }
    }

    pub fn tend_disks(&mut self, now: Time) {
        if self.full_until.take_if(|until| *until <= now).is_some() {
            self.disks.iter().for_each(|disk| disk.set_capacity(None));
        }
        if self.disk_broken && *self.dies_at.get_or_insert(now + BROKEN_DISK_LIFE) <= now {
            self.crash(one_in(2));
        }
    }

    pub fn is_healthy(&self, now: Time) -> bool {
        self.former.is_none()
            && !self.disk_broken
            && !self.stopping
            && now >= self.frozen_until
            && self.table().is_some()
    }

    pub fn disk(&self, directory: &str) -> &MemoryDisk {
        &self.disks
            [DIRECTORIES.iter().position(|name| *name == directory).expect("a known directory")]
    }

    /// The serials of the rows in the dead letters.
    pub fn dead_rows(&self) -> Vec<u64> {
        self.letters().into_iter().map(|(serial, _)| serial as u64).collect()
    }

    /// Likewise, each with whether its letter says that the table may hold it.
    pub fn letters(&self) -> Vec<(usize, bool)> {
        let letters = DeadLetters::new(Arc::new(self.disk("dead-letters").clone()));
        let rows = |id: &String| {
            let letter = letters.read(id).expect("a whole letter");
            let in_doubt = letter.reason.contains("may hold");
            cells(&letter.rows, "serial").into_iter().map(move |serial| (serial as usize, in_doubt))
        };
        letters.ids().expect("a readable disk").iter().flat_map(rows).collect()
    }
}
