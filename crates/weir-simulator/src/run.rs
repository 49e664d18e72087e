//! One run from start to end, and searches over many seeds.

use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::timeout;

use crate::scenario::Scenario;
use crate::time::{Time, pause};
use crate::violation::{Property, Violation};
use crate::world::{Shared, World};
use crate::{client, operator, script, supervisor};

/// Several times what the longest chain of episodes takes.
const RUN_TIME_MAX: Duration = Duration::from_secs(7200);
const WATCH_INTERVAL: Time = 4000;
/// Long enough for every INSERT whose client left, and every job, to end.
const AFTERMATH: Time = 60_000;

#[derive(Debug, PartialEq, Eq)]
pub struct Report {
    pub violation: Option<Violation>,
    /// Empty unless it was asked for.
    pub trace: Vec<String>,
}

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub violation: Violation,
    flag: &'static str,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, violation: Violation { property, detail }, flag } = self;
        writeln!(f, "seed {seed} violates {property:?}: {detail}")?;
        write!(f, "replay it with: cargo run -p weir-simulator -- --replay {seed}{flag}")
    }
}

/// Runs the scenarios of all seeds on all cores, and returns the failure with the lowest seed.
pub fn search(seeds: Range<u64>, scenario: impl Fn(u64) -> Scenario + Sync) -> Option<Failure> {
    let (next, end) = (AtomicU64::new(seeds.start), AtomicU64::new(seeds.end));
    let failures = Mutex::new(Vec::new());
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|seed| *seed < end.load(Ordering::Relaxed)) {
            let scenario = scenario(seed);
            if let Some(violation) = run(&scenario, false).violation {
                let flag = match scenario {
                    Scenario { adopts: true, .. } => " --adopted",
                    Scenario { operated: true, .. } => " --operated",
                    Scenario { upserts: Some(_), .. } => " --upserted",
                    _ => "",
                };
                let failure = Failure { seed, violation, flag };
                end.fetch_min(seed, Ordering::Relaxed);
                failures.lock().expect("pushing does not panic").push(failure);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    failures
        .into_inner()
        .expect("pushing does not panic")
        .into_iter()
        .min_by_key(|failure| failure.seed)
}

pub fn run(scenario: &Scenario, traced: bool) -> Report {
    fastrand::seed(!scenario.seed);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .expect("a runtime without I/O always builds");
    let world = runtime.block_on(async { Shared::new(scenario, traced) });
    let finished = catch_unwind(AssertUnwindSafe(|| runtime.block_on(direct(&world))));
    let _inside = runtime.enter();
    // The instances and the world refer to each other.
    let (report, _tables) = world.with(|world| {
        if finished.is_err() {
            world.violate(Property::Runs, "the run panicked".into());
        }
        let trace = world.trace.take().unwrap_or_default();
        let tables: Vec<_> = world.hosts.iter_mut().map(|host| host.take_process()).collect();
        (Report { violation: world.violation.clone(), trace }, tables)
    });
    report
}

async fn direct(world: &Shared) {
    for number in 0..world.with(|world| world.hosts.len()) {
        tokio::spawn(supervisor::supervise(world.clone(), number));
    }
    let story = async {
        let (clients, script) = (client::play(world.clone()), script::play(world.clone()));
        tokio::join!(biased; clients, script, operator::work(world.clone()));
        drain(world).await;
        world.with(|world| world.strikes_left = 0);
        drain(world).await;
        world.with(|world| {
            // So far, a row that the view refuses has cost it that row alone.
            if world.history.faults.is_empty() && world.hosts.len() == 1 {
                world.check_view();
            }
            world.note(format_args!("the view is mended"));
            world.servers.view_mended = true;
        });
        drain(world).await;
    };
    tokio::select! {
        biased;
        () = watch(world) => return,
        finished = timeout(RUN_TIME_MAX, story) => if finished.is_err() {
            return world.with(|world| world.violate(Property::Drains, format!("{:?}", troubles(world))));
        }
    }
    pause(AFTERMATH).await;
    let before = world.with(|world| world.history.requests);
    pause(AFTERMATH).await;
    world.with(|world| {
        // weir keeps an eye on the absence of a replica.
        let absence = world
            .servers
            .replicas
            .iter()
            .any(|replica| replica.was_away_after(world.now - AFTERMATH));
        if world.history.requests > before && !absence && world.raised().is_none() {
            world.violate(Property::Paced, "requests go on with nothing to do".into());
        }
        if let Some(trap) = world.servers.traps.front() {
            world.violate(Property::Runs, format!("no INSERT met the script's {trap:?}"));
        }
        world.check_end();
    });
}

/// Waits, without hurrying anybody, until every instance runs and has nothing left to do.
async fn drain(world: &Shared) {
    let idle = |world: &mut World| {
        world.hosts.iter().all(|host| {
            let table = host.table().filter(|_| host.is_healthy(world.now));
            table.is_some_and(|table| {
                let delivered =
                    table.end().checked_sub(1).is_none_or(|last| !table.is_pending(last));
                let views = table.view_status();
                let is_mended = !views.is_pending
                    && (!world.servers.view_mended || views.partitions.len() <= views.raised.len());
                delivered
                    && is_mended
                    && table.delivery_error().is_none()
                    && table.flush().now_or_never().is_some()
            })
        })
    };
    while !world.with(idle) {
        pause(WATCH_INTERVAL).await;
    }
}

/// Looks at the row counts now and then. Returns after a violation.
async fn watch(world: &Shared) {
    while world.with(|world| world.violation.is_none()) {
        pause(WATCH_INTERVAL).await;
        world.with(|world| {
            world.check_books();
            let troubles = troubles(world);
            if !troubles.is_empty() {
                world.note(format_args!("troubles: {troubles:?}"));
            }
        });
    }
}

fn troubles(world: &World) -> Vec<String> {
    world.hosts.iter().filter_map(|host| Some(host.table()?.delivery_error()?.message)).collect()
}
