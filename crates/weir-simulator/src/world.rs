//! Everything outside weir, behind one lock.
//!
//! The servers have no tasks of their own. Whoever looks at the world first brings it up to date,
//! and an episode is no more than the time at which it ends.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use weir_filter::Store;

use crate::history::History;
use crate::host::Host;
use crate::scenario::Scenario;
use crate::servers::Servers;
use crate::time::Time;
use crate::violation::{Property, Violation};

pub(crate) const STORE_BYTES: usize = 1 << 24;

pub(crate) struct World {
    pub scenario: Scenario,
    pub now: Time,
    pub servers: Servers,
    pub hosts: Vec<Host>,
    pub redis: Store,
    pub redis_down_until: Time,
    pub redis_losses: usize,
    pub strikes_left: usize,
    pub history: History,
    pub violation: Option<Violation>,
    pub trace: Option<Vec<String>>,
}

impl World {
    pub fn note(&mut self, what: fmt::Arguments<'_>) {
        if let Some(trace) = self.trace.as_mut().filter(|_| self.violation.is_none()) {
            trace.push(format!("{:>4}.{:03} {what}", self.now / 1000, self.now % 1000));
        }
    }

    /// Only the first violation counts, since later ones may follow from it.
    pub fn violate(&mut self, property: Property, detail: String) {
        self.note(format_args!("{property:?} is violated: {detail}"));
        self.violation.get_or_insert(Violation { property, detail });
    }
}

#[derive(Clone)]
pub(crate) struct Shared {
    world: Arc<Mutex<World>>,
    start: Instant,
}

impl Shared {
    pub fn new(scenario: &Scenario, traced: bool) -> Self {
        let world = World {
            scenario: scenario.clone(),
            now: 0,
            servers: Servers::new(scenario),
            hosts: (0..scenario.instances).map(|_| Host::new(scenario.replicas)).collect(),
            redis: Store::memory(STORE_BYTES),
            redis_down_until: 0,
            redis_losses: 0,
            strikes_left: scenario.strikes,
            history: History::default(),
            violation: None,
            trace: traced.then(Vec::new),
        };
        Self { world: Arc::new(Mutex::new(world)), start: Instant::now() }
    }

    pub fn now(&self) -> Time {
        self.start.elapsed().as_millis() as Time
    }

    /// `work` must not drop a session, which takes this lock.
    pub fn with<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        let world = &mut *self.world.lock();
        let now = self.now();
        if now > world.now {
            world.now = now;
            world.end_episodes();
            world.advance_servers();
        }
        work(world)
    }
}
