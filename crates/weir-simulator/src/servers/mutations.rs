//! Lightweight deletes, which each replica hears of and carries out in its own time.

use weir_upstream::{Delete, Error, Mutations};

use super::errors::unknown_status;
use super::part::Part;
use super::query::Query;
use super::table::Table;
use super::trap::{Commit, Trap};
use crate::random::any;
use crate::row::{Row, cells};
use crate::time::Time;
use crate::world::World;

/// Keeper applies a request of unknown status within this time, or never.
const LATE_MS: Time = 7000;

pub(super) struct Mutation {
    partition: String,
    /// It applies to the parts below this block.
    block: u64,
    ids: Vec<u64>,
    /// By replica: when it hears of it, and how long it then takes.
    schedule: Vec<(Time, Time)>,
    /// A bit for each replica that lists it, and for each that has carried it out.
    heard: u8,
    done: u8,
}

impl Mutation {
    fn concerns(&self, part: &Part) -> bool {
        part.is_committed()
            && part.name.partition == self.partition
            && part.name.min_block < self.block
    }
}

impl Table {
    /// A bit for each replica on which the row is deleted.
    pub(super) fn masked_on(&self, part: &Part, row: &Row) -> u8 {
        let own = self.mutations.iter().filter(|it| it.concerns(part) && it.ids.contains(&row.id));
        own.fold(0, |all, mutation| all | mutation.done)
    }

    /// The committed rows that no mutation deletes, however far it has come.
    pub fn live_rows(&self) -> impl Iterator<Item = &Row> {
        self.stored().flat_map(|part| {
            let is_deleted = |row: &Row| {
                self.mutations.iter().any(|it| it.concerns(part) && it.ids.contains(&row.id))
            };
            part.rows.iter().filter(move |row| !is_deleted(row))
        })
    }

    pub(super) fn run_mutations(&mut self, workers: u8, now: Time) {
        for mutation in &mut self.mutations {
            for replica in
                (0..mutation.schedule.len()).filter(|replica| workers >> replica & 1 == 1)
            {
                let (heard_at, length) = mutation.schedule[replica];
                let is_due = now >= heard_at + length
                    && self
                        .parts
                        .iter()
                        .all(|part| !mutation.concerns(part) || part.is_on(replica));
                mutation.heard |= u8::from(now >= heard_at) << replica;
                mutation.done |= u8::from(is_due) << replica;
            }
        }
    }
}

impl World {
    pub(super) fn mutations(&self, replica: usize) -> Mutations {
        let all = &self.servers.table().mutations;
        let is_heard = |mutation: &Mutation| mutation.heard >> replica & 1 == 1;
        let unfinished = all.iter().filter(|it| is_heard(it) && it.done >> replica & 1 == 0);
        let latest = all.iter().rposition(is_heard).map_or(0, |at| at as u64 + 1);
        Mutations { latest, unfinished: unfinished.count() as u64, failure: String::new() }
    }

    /// Returns the mutation's place in its table.
    pub(super) fn submit_delete(&mut self, query: &Query, delete: &Delete) -> Result<usize, Error> {
        let commit = match query.trap {
            Some(Trap::KeeperCut(_, commit, _)) => Some(commit),
            _ => None,
        };
        if matches!(commit, Some(Commit::Dropped | Commit::NotSent)) {
            return Err(unknown_status());
        }
        let start =
            self.now + if commit == Some(Commit::Late) { fastrand::u64(..LATE_MS) } else { 0 };
        let times = |_| (start + any(&[0, 0, 1, 400]), any(&[1, 1, 1, 50, 3000]));
        let (partition, ids) = (delete.partition_id.clone(), cells(&delete.keys, "id"));
        self.note(format_args!("r{} deletes {ids:?} in {partition}", query.replica));
        let (schedule, table) = (
            (0..self.scenario.replicas).map(times).collect(),
            &mut self.servers.tables[query.table],
        );
        let block = table.next_name(partition.clone()).min_block;
        table.mutations.push(Mutation { partition, block, ids, schedule, heard: 0, done: 0 });
        commit.map_or(Ok(table.mutations.len() - 1), |_| Err(unknown_status()))
    }

    pub(super) fn is_mutated(&self, query: &Query, mutation: usize) -> bool {
        self.servers.tables[query.table].mutations[mutation].done >> query.replica & 1 == 1
    }
}
