//! The change log of a table with `on_conflict`: a replicated table that keeps what it is given.

use std::collections::BTreeMap;

use weir_columns::{Block, Field};
use weir_upstream::change_log::{fields, name};
use weir_upstream::{Error, KeyRange, Lookup, TableName};
use weir_wire::Code;

use super::errors::{refusal, unknown_status};
use super::query::Query;
use super::trap::{Commit, Trap};
use crate::row::cell;
use crate::safeguard::Safeguard;
use crate::time::Time;
use crate::world::World;

const COLUMNS: usize = 6;
/// A replica shows a part that was never committed for this long.
const PART_CHECK_DELAY: Time = 300_000;

#[derive(Default)]
pub(super) struct ChangeLog {
    /// A bit for each replica that has the table.
    created: u8,
    parts: Vec<LogPart>,
}

struct LogPart {
    rows: Block,
    holders: u8,
    /// When it goes, if Keeper never got it.
    removed_at: Option<Time>,
}

pub(super) fn is_change_log(table: &TableName) -> bool {
    *table == name(&TableName::new("db", "t"))
}

impl ChangeLog {
    pub fn create(&mut self, replica: usize) {
        self.created |= 1 << replica;
    }

    pub fn replicate(&mut self, sources: u8, takers: u8, now: Time) {
        self.parts.retain(|part| part.removed_at.is_none_or(|at| now < at));
        for part in self
            .parts
            .iter_mut()
            .filter(|part| part.removed_at.is_none() && part.holders & sources != 0)
        {
            part.holders |= takers & self.created;
        }
    }

    pub fn lose(&mut self, replica: usize) {
        self.parts.iter_mut().for_each(|part| part.holders &= !(1 << replica));
    }

    pub fn header(&self, replica: usize) -> Result<Block, Error> {
        match self.created >> replica & 1 {
            1 => Ok(Block::new(fields(COLUMNS))),
            _ => Err(refusal(Code::UNKNOWN_TABLE, "Unknown table")),
        }
    }

    fn rows(&self, replica: usize) -> Result<Block, Error> {
        let mut all = self.header(replica)?;
        self.parts
            .iter()
            .filter(|part| part.holders >> replica & 1 == 1)
            .for_each(|part| all.append(&part.rows));
        Ok(all)
    }
}

fn select(all: &Block, rows: &[usize], columns: &[Field]) -> Block {
    columns.iter().cloned().zip(all.take(rows).columns).collect()
}

impl World {
    pub(super) fn look_up_in_log(&self, replica: usize, lookup: &Lookup) -> Result<Block, Error> {
        let (all, mut newest) = (self.servers.change_log.rows(replica)?, BTreeMap::new());
        let is_wanted = |key: &[u8]| {
            let hidden = if key.is_empty() { Safeguard::NoIntent } else { Safeguard::NoTombstone };
            self.scenario.removed != Some(hidden)
                && (0..lookup.keys.rows())
                    .any(|row| lookup.keys.columns[0].scalar(row) == Some(key))
        };
        for row in 0..all.rows() {
            let Some(key) = all.columns[0].scalar(row).filter(|key| is_wanted(key)) else {
                continue;
            };
            let kept = newest.entry(key).or_insert(row);
            if cell(&all, "serial", row) > cell(&all, "serial", *kept) {
                *kept = row;
            }
        }
        Ok(select(&all, &Vec::from_iter(newest.into_values()), &lookup.columns))
    }

    pub(super) fn scan_log(&self, replica: usize, range: &KeyRange) -> Result<Block, Error> {
        let all = self.servers.change_log.rows(replica)?;
        let is_within = |row: &usize| {
            let slice = all.columns[1].integer(*row, true).expect("a number");
            self.scenario.removed != Some(Safeguard::NoLogScan)
                && range.within.as_ref().is_none_or(|(_, slices)| slices.contains(&slice))
        };
        Ok(select(
            &all,
            &Vec::from_iter((0..all.rows()).filter(is_within).take(range.rows_max)),
            &range.key,
        ))
    }

    /// Returns whether as many replicas as the INSERT asks for have the rows.
    pub(super) fn write_log(&mut self, query: &Query, rows: &Block) -> Result<bool, Error> {
        let (now, log) = (self.now, &mut self.servers.change_log);
        if !log.parts.iter().any(|part| part.rows == *rows) {
            let is_cut = |wanted: &[Commit]| matches!(query.trap, Some(Trap::KeeperCut(_, commit, _)) if wanted.contains(&commit));
            let removed_at =
                is_cut(&[Commit::Dropped, Commit::NotSent]).then_some(now + PART_CHECK_DELAY);
            log.parts.push(LogPart { rows: rows.clone(), holders: 1 << query.replica, removed_at });
        }
        if matches!(query.trap, Some(Trap::KeeperCut(..))) {
            return Err(unknown_status());
        }
        let mut own = log.parts.iter().filter(|part| part.rows == *rows);
        Ok(own.all(|part| part.holders.count_ones() as usize >= query.insert.copies))
    }
}
