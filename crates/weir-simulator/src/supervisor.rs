//! Starts weir on a host, and starts it again after each crash.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use weir_delivery::{Budget, Copies, Dependencies, OpenError, Table, Worker};
use weir_filter::Store;
use weir_journal::Disk;
use weir_upstream::{Cluster, TableName};

use crate::copies;
use crate::host::{DIRECTORIES, Host};
use crate::random::{any, one_in};
use crate::sabotage::Saboteur;
use crate::servers::Network;
use crate::time::{EPOCH_MS, pause};
use crate::violation::Property;
use crate::world::{STORE_BYTES, Shared};

const BUDGET_BYTES: usize = 256 << 20;
/// How long a process whose journal was adopted goes on trying.
const FORMER_LIFE: Duration = Duration::from_secs(40);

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
    let (scenario, redis, disks, state, shadow, stored) = world.with(|world| {
        world.note(format_args!("weir{host} starts"));
        world.hosts[host].frozen_until = 0;
        let Host { disks, state, shadow, stored, .. } = &world.hosts[host];
        (
            world.scenario.clone(),
            world.redis.clone(),
            disks.clone(),
            state.clone(),
            *shadow,
            stored.clone(),
        )
    });
    let (replicas, one_address) = (scenario.replicas, scenario.one_address);
    let network = Network { world: world.clone(), host, life, replicas, one_address };
    let policy = scenario.policy(shadow);
    let reports = Arc::new(network.clone());
    let cluster = match scenario.removed {
        Some(safeguard) => Cluster::new(Saboteur::new(network, safeguard)),
        None => Cluster::new(network),
    };
    let (clock, skew) = (world.clone(), fastrand::u64(..2000));
    let (reach, removed) = (Some((world.clone(), host)), scenario.removed);
    let store = Arc::new(copies::Store { world: reach, stored, life, removed });
    let dependencies = Dependencies {
        shards: None,
        copies: scenario.adopts.then(|| Copies::new(store)),
        peers: None,
        cluster,
        reports,
        shared_store: scenario.redis.then_some(redis),
        local_store: Store::memory(STORE_BYTES),
        clock: Arc::new(move || EPOCH_MS + skew + clock.now()),
        budget: Budget::new(BUDGET_BYTES),
        discard: false,
    };
    let disk = |name: &str| {
        DIRECTORIES
            .iter()
            .position(|known| *known == name)
            .map_or(&state, |at| &disks[at])
            .acquire()
    };
    weir_delivery::open(TableName::new("db", "t"), policy, &dependencies, &disk)
}

/// Runs the worker, except while it is frozen. Returns why it exited, unless it was crashed.
async fn live(world: &Shared, number: usize, life: u64, worker: Worker) -> Option<String> {
    let mut worker = Box::pin(AssertUnwindSafe(worker.run()).catch_unwind());
    loop {
        let former = world.with(|world| world.hosts[number].former);
        if let Some((_, wakes)) = former.filter(|(former, _)| *former == life) {
            let world = world.clone();
            tokio::spawn(async move {
                pause(wakes.saturating_sub(world.now())).await;
                world.with(|world| world.note(format_args!("the former weir{number} wakes")));
                let _ = tokio::time::timeout(FORMER_LIFE, worker).await;
                world.with(|world| world.hosts[number].former = None);
            });
            return None;
        }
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
