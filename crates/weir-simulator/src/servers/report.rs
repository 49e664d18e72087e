//! The view's sums, and the swap that replaces some of its groups.

use std::collections::{BTreeMap, BTreeSet};

use weir_upstream::{Current, Error};

use super::errors::read_only;
use super::part::{Part, Standing};
use crate::row::Row;
use crate::scenario::{Engine, Key};
use crate::time::Time;
use crate::world::World;

/// By account, how many rows and the sum of their amounts.
pub(crate) type Sums = BTreeMap<u64, (usize, u64)>;

pub(crate) fn sums<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Sums {
    let mut sums = Sums::new();
    for row in rows {
        let (count, total) = sums.entry(row.account).or_default();
        (*count, *total) = (*count + 1, *total + row.amount());
    }
    sums
}

/// What one replica shows at one moment.
pub(crate) struct Reading {
    /// The rows that the view should count, and those that it does.
    pub current: Vec<Row>,
    pub counted: Vec<Row>,
    /// Differs once the view has been written.
    pub mark: (usize, Vec<String>),
}

impl Reading {
    pub fn is_current(&self, row: &Row) -> bool {
        self.current.iter().any(|other| other.serial == row.serial)
    }
}

impl World {
    pub fn has_versions(&self) -> bool {
        let replaces = matches!(self.scenario.engine, Engine::Replacing | Engine::Versioned);
        self.scenario.upserts.is_some() || (self.scenario.key != Key::None && replaces)
    }

    pub fn current_rows(&self, replica: usize) -> Vec<Row> {
        let current = match self.scenario.engine {
            _ if !self.has_versions() => Current::Any,
            Engine::Versioned => Current::Highest("version".into()),
            _ => Current::Final,
        };
        let ids = Vec::from_iter(self.history.rows.iter().map(|row| row.id));
        self.servers
            .table()
            .look_up(1 << replica, &ids, &current)
            .into_iter()
            .map(|(row, _)| row)
            .collect()
    }

    pub fn read_report(&self, replica: usize) -> Result<Reading, Error> {
        self.describe(replica)?;
        let (table, view) = (self.servers.table(), self.servers.view());
        let lacks = |part: &Part| part.is_committed() && !part.shows_on(1 << replica);
        if !self.servers.replicas[replica].has_keeper(self.now)
            || table.parts.iter().chain(&view.parts).any(lacks)
        {
            return Err(Error::NotNow(format!("r{replica} lacks parts")));
        }
        Ok(Reading {
            current: self.current_rows(replica),
            counted: view.visible(1 << replica).map(|(row, _)| row).collect(),
            mark: (
                self.servers.current(),
                view.stored().map(|part| part.name.to_string()).collect(),
            ),
        })
    }

    /// `REPLACE PARTITION`. It ends every commit that is under way in the view, and makes Keeper
    /// forget its block ids. Here all replicas carry it out at once.
    pub fn swap(
        &mut self,
        (host, replica): (usize, usize),
        read: &Reading,
        groups: &BTreeSet<u64>,
        rows: &[Row],
    ) -> Result<(), Error> {
        if !self.servers.replicas[replica].has_keeper(self.now) {
            return Err(read_only());
        } else if self.read_report(replica)?.mark != read.mark {
            return Err(Error::NotNow("the view was written".into()));
        }
        let others = read.counted.iter().filter(|row| !groups.contains(&row.account));
        let rows = Vec::from_iter(
            others.chain(rows.iter().filter(|row| groups.contains(&row.account))).copied(),
        );
        let serials = Vec::from_iter(rows.iter().map(|row| row.serial));
        self.note(format_args!(
            "weir{host} swaps the groups {groups:?} on r{replica}: {serials:?}"
        ));
        let (replicas, number) = (self.scenario.replicas, self.servers.current());
        let (view, holders) = (&mut self.servers.views[number], (1 << replicas) - 1);
        view.block_ids.clear();
        view.parts = vec![Part {
            name: view.next_name("all".into()),
            host,
            query_id: String::new(),
            token: String::new(),
            rows,
            standing: Standing::Committed,
            pre_active: false,
            checked_at: Time::MAX,
            holders,
            past_holders: holders,
            fetch_at: vec![0; replicas],
            stray: false,
        }];
        Ok(())
    }
}
