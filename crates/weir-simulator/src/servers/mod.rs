//! A stand-in for ClickHouse: replicas of one table and its view, and the Keeper that they share.

mod advance;
mod catalog;
mod change_log;
mod commit;
mod dry_run;
mod errors;
mod execution;
mod insert;
mod merges;
mod mutations;
mod network;
mod part;
mod pass;
mod query;
mod report;
mod session;
mod table;
mod trap;

use std::collections::{BTreeMap, VecDeque};

use weir_upstream::Error;

use self::change_log::ChangeLog;
pub(crate) use self::errors::refusal;
pub(crate) use self::network::{Connection, End, Network};
pub(crate) use self::part::Part;
pub(crate) use self::query::Query;
pub(crate) use self::report::sums;
pub(crate) use self::table::Table;
pub use self::trap::{Commit, Outage, Target, Trap};
use crate::scenario::{Engine, Scenario};
use crate::time::Time;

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

    pub fn has_keeper(&self, now: Time) -> bool {
        self.serves(now) && now >= self.read_only_until
    }

    fn keeper_back_at(&self) -> Time {
        self.down_until.max(self.isolated_until).max(self.read_only_until)
    }

    fn is_active(&self, now: Time) -> bool {
        self.has_keeper(now) || now < self.inactive_from
    }

    pub fn was_away_after(&self, time: Time) -> bool {
        !self.has_keeper(time.saturating_sub(KEEPER_SESSION))
    }

    pub fn was_ever_away(&self) -> bool {
        self.keeper_back_at() > 0
    }

    /// Call before an episode that keeps the replica from Keeper.
    pub fn leave_keeper(&mut self, now: Time) -> &mut Self {
        if self.has_keeper(now) {
            self.inactive_from = now + KEEPER_SESSION;
        }
        self
    }
}

#[derive(Default)]
pub(crate) struct Servers {
    pub replicas: Vec<Replica>,
    /// Every table that has borne the name. The last one bears it now.
    pub tables: Vec<Table>,
    /// The target of each table's view, whose parts list the rows that they sum.
    pub views: Vec<Table>,
    change_log: ChangeLog,
    pub running: Vec<Query>,
    /// What befalls the next INSERTs, on whichever replica.
    pub traps: VecDeque<Trap>,
    /// INSERTs that have ended, until their client has read how.
    ended: Vec<((usize, String), Result<(), Error>)>,
    pub missing_until: Time,
    pub extra_dropped_until: Time,
    pub extra_widened: bool,
    pub stamp_added: bool,
    /// Once it is, the view takes every row.
    pub view_mended: bool,
    /// The values that weir gave that column, by query id and serial.
    stamps: BTreeMap<(String, usize), u64>,
    /// The promises cover the loss of one replica's disk.
    pub disk_lost: bool,
}

impl Servers {
    pub fn new(scenario: &Scenario) -> Self {
        let replicas = (0..scenario.replicas).map(|_| Replica::default()).collect();
        let mut servers = Self { replicas, ..Self::default() };
        servers.create_table(scenario);
        servers
    }

    /// An empty table takes over the name.
    pub fn create_table(&mut self, scenario: &Scenario) {
        let replicated = scenario.replicas > 1;
        self.tables.push(Table::new(scenario.engine, scenario.window, replicated));
        self.views.push(Table::new(Engine::Summing, scenario.view_window, replicated));
    }

    /// The number of the table that bears the name.
    pub fn current(&self) -> usize {
        self.tables.len() - 1
    }

    pub fn table(&self) -> &Table {
        &self.tables[self.current()]
    }

    pub fn view(&self) -> &Table {
        &self.views[self.current()]
    }

    fn target(&mut self, number: usize, target: Target) -> &mut Table {
        match target {
            Target::Table => &mut self.tables[number],
            Target::View => &mut self.views[number],
        }
    }

    fn all_tables(&mut self) -> impl Iterator<Item = &mut Table> {
        self.tables.iter_mut().chain(&mut self.views)
    }

    fn active(&self, now: Time) -> usize {
        self.replicas.iter().filter(|replica| replica.is_active(now)).count()
    }

    pub fn mask(&self, test: impl Fn(&Replica) -> bool) -> u8 {
        self.replicas.iter().rev().fold(0, |mask, replica| mask << 1 | u8::from(test(replica)))
    }

    /// Lets every replica that can fetch the parts that it lacks, and merge. `eager` overrides lag.
    pub fn replicate(&mut self, now: Time, eager: bool) {
        let everyone = (1 << self.replicas.len()) - 1;
        let sources = self.mask(|replica| replica.serves(now));
        let takers =
            self.mask(|replica| replica.has_keeper(now) && (eager || now >= replica.lags_until));
        for table in self.all_tables() {
            for part in table.parts.iter_mut().filter(|part| part.holders != everyone) {
                part.spread(sources, takers, now);
            }
            table.run_merges(takers, now);
            table.run_mutations(takers, now);
        }
        self.change_log.replicate(sources, takers, now);
    }
}

pub(crate) fn server_name(replica: usize) -> String {
    format!("r{replica}")
}
