//! A machine that runs one instance of weir, and starts it again whenever it ends.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::Notify;
use weir_delivery::{Budget, DeadLetters, OpenError, Surroundings, Table, Worker};
use weir_filter::Store;
use weir_journal::{Disk, MemoryDisk};
use weir_upstream::{Cluster, TableName};

use crate::Property;
use crate::row::cells;
use crate::sabotage::Saboteur;
use crate::servers::Network;
use crate::world::{EPOCH_MS, STORE_BYTES, Shared, Time, any, one_in, pause};

const DIRECTORIES: [&str; 6] = ["journal", "held", "outbox", "repeats", "views", "dead-letters"];
const BUDGET_BYTES: usize = 256 << 20;
/// Outside the journals a broken disk is no reason to exit, so the machine dies of it instead.
const BROKEN_DISK_LIFE: Time = 5000;

pub(crate) struct Host {
    disks: [MemoryDisk; DIRECTORIES.len()],
    /// It breaks and fills only with the machine.
    state: MemoryDisk,
    /// What the configuration file says now.
    pub shadow: Option<bool>,
    /// Counts crashes.
    pub life: u64,
    /// The running process, and the life that it belongs to.
    process: Option<(u64, Table)>,
    signal: Arc<Notify>,
    pub frozen_until: Time,
    full_until: Option<Time>,
    disk_broken: bool,
    stopping: bool,
    dies_at: Option<Time>,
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
        !self.disk_broken && !self.stopping && now >= self.frozen_until && self.table().is_some()
    }

    fn disk(&self, directory: &str) -> &MemoryDisk {
        &self.disks[DIRECTORIES.iter().position(|of| *of == directory).expect("a known directory")]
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
            cells(&letter.rows, "serial").into_iter().map(move |of| (of as usize, in_doubt))
        };
        letters.ids().expect("a readable disk").iter().flat_map(rows).collect()
    }

    /// The partitions whose views are reported to have missed rows.
    pub fn view_gaps(&self) -> Vec<String> {
        let disk = self.disk("views");
        let partition = |name: &String| {
            let file = disk.open(name).ok()?;
            let mut bytes = vec![0; file.size().ok()? as usize];
            file.read_at(0, &mut bytes).ok()?;
            Some(String::from_utf8(bytes).ok()?.lines().nth(1)?.to_owned())
        };
        let names = disk.list().expect("a readable disk");
        names.iter().filter(|name| name.ends_with(".gap")).filter_map(partition).collect()
    }
}

pub(crate) async fn supervise(world: Shared, number: usize) {
    loop {
        let life = world.with(|world| world.hosts[number].life);
        let exit = match start(&world, number, life) {
            Ok((table, worker)) => {
                world.with(|world| world.hosts[number].process = Some((life, table)));
                live(&world, number, life, worker).await
            }
            Err(error) => Some(error.to_string()),
        };
        let table = world.with(|world| {
            world.note(format_args!("weir{number} ends: {exit:?}"));
            let host = &mut world.hosts[number];
            let (table, excused) = (
                host.take_process(),
                host.stopping || host.disk_broken || host.full_until.is_some(),
            );
            if let Some(why) = exit.filter(|_| host.life == life) {
                host.crash(one_in(2));
                if !excused || why == PANICKED {
                    world.violate(Property::Runs, why);
                }
            }
            table
        });
        drop(table);
        pause(any(&[10, 500, 4000, 15_000])).await;
    }
}

const PANICKED: &str = "the worker panicked";

fn start(world: &Shared, host: usize, life: u64) -> Result<(Table, Worker), OpenError> {
    let (scenario, redis, disks, state, shadow) = world.with(|world| {
        world.note(format_args!("weir{host} starts"));
        world.hosts[host].frozen_until = 0;
        let Host { disks, state, shadow, .. } = &world.hosts[host];
        (world.scenario.clone(), world.redis.clone(), disks.clone(), state.clone(), *shadow)
    });
    let (replicas, one_address) = (scenario.replicas, scenario.one_address);
    let network = Network { world: world.clone(), host, life, replicas, one_address };
    let policy = scenario.policy(shadow);
    let cluster = match scenario.removed {
        Some(safeguard) => Cluster::new(Saboteur::new(network, safeguard)),
        None => Cluster::new(network),
    };
    let (clock, skew) = (world.clone(), fastrand::u64(..2000));
    let surroundings = Surroundings {
        cluster,
        shared_store: scenario.redis.then_some(redis),
        local_store: Store::memory(STORE_BYTES),
        clock: Arc::new(move || EPOCH_MS + skew + clock.now()),
        budget: Budget::new(BUDGET_BYTES),
        discard: false,
    };
    let disk = |name: &str| {
        DIRECTORIES.iter().position(|of| *of == name).map_or(&state, |at| &disks[at]).acquire()
    };
    weir_delivery::open(TableName::new("db", "t"), policy, &surroundings, &disk)
}

/// Runs the worker, except while it is frozen. Returns why it exited, unless it was crashed.
async fn live(world: &Shared, number: usize, life: u64, worker: Worker) -> Option<String> {
    let mut worker = pin!(AssertUnwindSafe(worker.run()).catch_unwind());
    loop {
        let (signal, frozen) = world.with(|world| {
            let host = &world.hosts[number];
            (host.life == life)
                .then(|| (host.signal.clone(), host.frozen_until.saturating_sub(world.now)))
        })?;
        tokio::select! {
            biased;
            () = signal.notified() => {}
            () = pause(frozen), if frozen > 0 => {}
            exit = &mut worker, if frozen == 0 => return Some(match exit {
                Ok(exit) => format!("the worker returned {exit:?}"),
                Err(_) => PANICKED.into(),
            }),
        }
    }
}
