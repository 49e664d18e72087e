//! A table's parts, and which replicas hold them.

use std::collections::{BTreeMap, BTreeSet};

use weir_upstream::Current;

use crate::row::Row;
use crate::world::{Time, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Committed,
    /// Readable on its replica, but unknown to Keeper, which may yet commit it at this time.
    Phantom(Option<Time>),
    /// Keeper lists it until this time, but its only copy is gone.
    Lost(Time),
}

#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// The INSERT that wrote it.
    pub query_id: String,
    pub token: String,
    pub rows: Vec<Row>,
    pub(super) standing: Standing,
    /// A bit for each replica that holds it, and for each that ever did.
    pub holders: u8,
    pub past_holders: u8,
    /// When each replica fetches it, at the earliest.
    pub(super) fetch_at: Vec<Time>,
    /// Written to a table that had lost its name by then.
    pub stray: bool,
    /// A resend whose token the server had forgotten.
    pub beyond_window: bool,
}

impl Part {
    pub fn is_committed(&self) -> bool {
        !matches!(self.standing, Standing::Phantom(_))
    }

    pub fn is_on(&self, replica: usize) -> bool {
        self.holders >> replica & 1 == 1
    }

    pub(super) fn spread(&mut self, sources: u8, takers: u8, now: Time) {
        if self.is_committed() && self.holders & sources != 0 {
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

#[derive(Default)]
pub(crate) struct Table {
    /// In the order in which merges would combine them.
    pub parts: Vec<Part>,
    /// The tokens of the committed parts, oldest first.
    pub(super) tokens: Vec<String>,
    /// The serials of the rows that reached the view.
    pub viewed: BTreeSet<usize>,
}

impl Table {
    /// The committed parts whose data exists somewhere.
    pub fn stored(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.standing == Standing::Committed)
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.stored().flat_map(|part| &part.rows)
    }

    /// The rows that any of these replicas shows, each with its part.
    pub fn visible(&self, replicas: u8) -> impl Iterator<Item = (Row, &Part)> {
        let parts = self.parts.iter().filter(move |part| part.holders & replicas != 0);
        parts.flat_map(|part| part.rows.iter().map(move |row| (*row, part)))
    }

    pub fn look_up(&self, replicas: u8, ids: &[u64], current: &Current) -> Vec<(Row, &Part)> {
        let found = self.visible(replicas).filter(|(row, _)| ids.contains(&row.id));
        if *current == Current::Any {
            return found.collect();
        }
        let mut newest = BTreeMap::new();
        for (row, part) in found {
            let kept = newest.entry(row.id).or_insert((row, part));
            if *current == Current::Final || row.version >= kept.0.version {
                *kept = (row, part);
            }
        }
        newest.into_values().collect()
    }

    pub(super) fn remembers(&self, token: &str, window: usize) -> bool {
        self.tokens.iter().rev().take(window).any(|other| other == token)
    }
}

impl World {
    /// Keeper applies late commits, and gives up on lost parts.
    pub(super) fn settle_parts(&mut self) {
        for table in 0..self.servers.tables.len() {
            let mut at = 0;
            while let Some(part) = self.servers.tables[table].parts.get(at) {
                match part.standing {
                    Standing::Phantom(Some(due)) if due <= self.now => self.commit(table, at),
                    Standing::Lost(due) if due <= self.now => {
                        let table = &mut self.servers.tables[table];
                        let lost = table.parts.remove(at);
                        // An earlier part, from outside the window, may have the same token.
                        let own = table.tokens.iter().rposition(|token| *token == lost.token);
                        if let Some(own) = own {
                            table.tokens.remove(own);
                        }
                        self.note(format_args!("Keeper gives up on a lost part"));
                    }
                    _ => at += 1,
                }
            }
        }
    }

    /// Enters a written part in Keeper, unless its token has been taken meanwhile.
    pub(super) fn commit(&mut self, number: usize, at: usize) {
        let table = &mut self.servers.tables[number];
        let token = table.parts[at].token.clone();
        if table.remembers(&token, self.scenario.window) {
            table.parts[at].standing = Standing::Phantom(None);
            return;
        }
        table.parts[at].beyond_window = table.tokens.contains(&token);
        let part = table.parts[at].clone();
        let serials: Vec<_> = part.rows.iter().map(|row| row.serial).collect();
        self.note(format_args!("rows {serials:?} commit in table {number}"));
        if number == self.servers.current() {
            self.check_once(&part);
        }
        let table = &mut self.servers.tables[number];
        table.parts[at].standing = Standing::Committed;
        table.tokens.push(token);
    }
}
