//! A stand-in for ClickHouse: replicas of one table, and the Keeper that they share.

mod catalog;
mod insert;
mod session;
mod table;

pub(crate) use self::insert::{Query, Trap};
pub(crate) use self::session::{Connection, End, Network};
pub(crate) use self::table::{Part, Table};
use crate::world::{Time, World};

/// Keeper shows a replica as active for this long after it last heard from it.
const KEEPER_SESSION: Time = 10_000;
/// Until the others give up on a part that no replica has any more.
const LOST_PART_PATIENCE: Time = 20_000;

#[derive(Default)]
pub(crate) struct Replica {
    /// Counts restarts, each of which breaks all connections.
    pub boot: u64,
    pub down_until: Time,
    /// The process lives on, but reaches neither clients, Keeper nor other replicas.
    pub isolated_until: Time,
    pub read_only_until: Time,
    pub lags_until: Time,
    /// Commits wait, also after their client has left.
    pub stalled_until: Time,
    inactive_from: Time,
    /// What befalls the next INSERT that commits here.
    pub trap: Option<Trap>,
}

impl Replica {
    fn serves(&self, now: Time) -> bool {
        now >= self.down_until.max(self.isolated_until)
    }

    fn has_keeper(&self, now: Time) -> bool {
        self.serves(now) && now >= self.read_only_until
    }

    fn is_active(&self, now: Time) -> bool {
        self.has_keeper(now) || now < self.inactive_from
    }

    pub fn was_away_after(&self, time: Time) -> bool {
        !self.has_keeper(time.saturating_sub(KEEPER_SESSION))
    }

    /// Call before an episode that keeps the replica from Keeper.
    pub fn leave_keeper(&mut self, now: Time) -> &mut Self {
        if self.has_keeper(now) {
            self.inactive_from = now + KEEPER_SESSION;
        }
        self
    }
}

pub(crate) struct Servers {
    pub replicas: Vec<Replica>,
    /// Every table that has borne the name. The last one bears it now.
    pub tables: Vec<Table>,
    pub running: Vec<Query>,
    /// INSERTs that have ended, until their client has read how.
    ended: Vec<(String, Result<(), weir_upstream::Error>)>,
    pub missing_until: Time,
    pub extra_dropped_until: Time,
    pub extra_widened: bool,
    pub stamp_added: bool,
    /// The promises cover the loss of one replica's disk.
    pub disk_lost: bool,
}

impl Servers {
    pub fn new(replicas: usize) -> Self {
        Self {
            replicas: (0..replicas).map(|_| Replica::default()).collect(),
            tables: vec![Table::default()],
            running: Vec::new(),
            ended: Vec::new(),
            missing_until: 0,
            extra_dropped_until: 0,
            extra_widened: false,
            stamp_added: false,
            disk_lost: false,
        }
    }

    /// The number of the table that bears the name.
    pub fn current(&self) -> usize {
        self.tables.len() - 1
    }

    pub fn table(&self) -> &Table {
        &self.tables[self.current()]
    }

    fn active(&self, now: Time) -> usize {
        self.replicas.iter().filter(|replica| replica.is_active(now)).count()
    }

    fn mask(&self, test: impl Fn(&Replica) -> bool) -> u8 {
        self.replicas.iter().rev().fold(0, |mask, replica| mask << 1 | u8::from(test(replica)))
    }

    /// Lets every replica that can fetch the parts that it lacks. `eager` overrides lag.
    pub fn replicate(&mut self, now: Time, eager: bool) {
        let everyone = (1 << self.replicas.len()) - 1;
        let mut masks = None;
        for table in 0..self.tables.len() {
            for at in 0..self.tables[table].parts.len() {
                if self.tables[table].parts[at].holders != everyone {
                    let (sources, takers) = *masks.get_or_insert_with(|| {
                        let takes = |of: &Replica| eager || now >= of.lags_until;
                        (
                            self.mask(|of| of.serves(now)),
                            self.mask(|of| of.has_keeper(now) && takes(of)),
                        )
                    });
                    self.tables[table].parts[at].spread(sources, takers, now);
                }
            }
        }
    }
}

impl World {
    pub fn advance_servers(&mut self) {
        self.settle_parts();
        self.servers.replicate(self.now, false);
        self.advance_inserts();
    }

    /// Ends the replica's INSERTs and connections, and detaches its uncommitted parts.
    pub fn restart_replica(&mut self, number: usize, downtime: Time) {
        let replica = self.servers.replicas[number].leave_keeper(self.now);
        replica.boot += 1;
        replica.down_until = replica.down_until.max(self.now.saturating_add(downtime));
        self.servers.running.retain(|query| query.replica != number);
        for table in &mut self.servers.tables {
            table.parts.retain(|part| part.is_committed() || !part.is_on(number));
        }
    }

    pub fn destroy_replica(&mut self, number: usize, downtime: Time) {
        self.servers.disk_lost = true;
        self.restart_replica(number, downtime);
        let given_up = self.now + fastrand::u64(..LOST_PART_PATIENCE);
        for part in self.servers.tables.iter_mut().flat_map(|table| &mut table.parts) {
            part.lose_copy(number, given_up);
        }
    }
}

pub(crate) fn server_name(replica: usize) -> String {
    format!("r{replica}")
}
