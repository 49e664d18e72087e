//! A part that an INSERT wrote, and which replicas hold it.

use std::fmt;

use crate::row::Row;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PartName {
    pub partition: String,
    pub min_block: u64,
    pub max_block: u64,
    pub level: u64,
}

impl PartName {
    pub fn covers(&self, other: &Self) -> bool {
        self.min_block <= other.min_block
            && other.max_block <= self.max_block
            && self.partition == other.partition
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { partition, min_block, max_block, level } = self;
        write!(f, "{partition}_{min_block}_{max_block}_{level}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Committed,
    /// On its replica, but unknown to Keeper, which may yet commit it at this time.
    Uncommitted(Option<Time>),
    /// Keeper lists it until this time, but its only copy is gone.
    Lost(Time),
}

/// It stays on record after a merge, which only changes the name under which its rows show.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub name: PartName,
    /// The instance and the INSERT that wrote it.
    pub host: usize,
    pub query_id: String,
    pub token: String,
    pub rows: Vec<Row>,
    pub(super) standing: Standing,
    /// While its INSERT is finding out whether Keeper has it, nobody can read or fetch it.
    pub(super) pre_active: bool,
    /// When its replica compares it with Keeper, and removes it if it was never committed.
    pub(super) checked_at: Time,
    /// A bit for each replica that holds it, and for each that ever did.
    pub holders: u8,
    pub past_holders: u8,
    /// When each replica fetches it, at the earliest.
    pub(super) fetch_at: Vec<Time>,
    /// Written to a table that had lost its name by then.
    pub stray: bool,
}

impl Part {
    pub fn is_committed(&self) -> bool {
        !matches!(self.standing, Standing::Uncommitted(_))
    }

    pub fn is_on(&self, replica: usize) -> bool {
        self.holders >> replica & 1 == 1
    }

    /// Whether a SELECT on any of these replicas reads its rows.
    pub fn shows_on(&self, replicas: u8) -> bool {
        self.holders & replicas != 0 && !self.pre_active
    }

    /// What the deduplication window remembers it by.
    pub(super) fn block_id(&self) -> String {
        format!("{}_{}", self.name.partition, self.token)
    }

    pub(super) fn spread(&mut self, sources: u8, takers: u8, now: Time) {
        if self.is_committed() && self.shows_on(sources) {
            let due = self.fetch_at.iter().rev().fold(0, |due, at| due << 1 | u8::from(*at <= now));
            self.holders |= takers & due;
            self.past_holders |= self.holders;
        }
    }

    pub(super) fn lose_copy(&mut self, replica: usize, given_up: Time) {
        self.holders &= !(1 << replica);
        if self.holders == 0 {
            self.standing = Standing::Lost(given_up);
        }
    }
}

pub struct Merge {
    pub name: PartName,
    pub due: Time,
    /// How long its sources stay listed.
    pub old_parts_lifetime: Time,
    /// By replica.
    pub done_at: Vec<Option<Time>>,
}
