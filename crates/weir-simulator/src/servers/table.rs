//! The parts of a table or of a view's target, and its deduplication window.

use std::collections::BTreeMap;

use weir_upstream::Current;

use super::mutations::Mutation;
use super::part::{Merge, Part, PartName, Standing};
use crate::row::Row;
use crate::scenario::Engine;

pub(crate) struct Table {
    /// In the order in which merges would combine them.
    pub parts: Vec<Part>,
    pub(super) merges: Vec<Merge>,
    pub(super) mutations: Vec<Mutation>,
    /// Those of the committed parts, oldest first.
    pub(super) block_ids: Vec<String>,
    window: usize,
    replicated: bool,
    /// The server merges the rows of a block as it writes them, which counts as a level.
    fresh_level: u64,
    /// How many block numbers each counter has given out.
    counters: BTreeMap<String, u64>,
}

impl Table {
    pub fn new(engine: Engine, window: usize, replicated: bool) -> Self {
        Self {
            parts: Vec::new(),
            merges: Vec::new(),
            mutations: Vec::new(),
            block_ids: Vec::new(),
            window,
            replicated,
            fresh_level: (engine != Engine::Plain).into(),
            counters: BTreeMap::new(),
        }
    }

    /// Keeper numbers the blocks of each partition from 0. A table that is not replicated has one
    /// counter, which starts at 1.
    pub(super) fn next_name(&mut self, partition: String) -> PartName {
        let counter = if self.replicated { partition.clone() } else { String::new() };
        let taken = self.counters.entry(counter).or_default();
        *taken += 1;
        let block = *taken - u64::from(self.replicated);
        PartName { partition, min_block: block, max_block: block, level: self.fresh_level }
    }

    /// The committed parts whose data exists somewhere.
    pub fn stored(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.standing == Standing::Committed)
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.stored().flat_map(|part| &part.rows)
    }

    pub fn copies(&self, row: &Row) -> usize {
        self.rows().filter(|other| other.serial == row.serial).count()
    }

    /// The rows that any of these replicas shows, each with the part that brought it.
    pub fn visible(&self, replicas: u8) -> impl Iterator<Item = (Row, &Part)> {
        let parts = self.parts.iter().filter(move |part| part.shows_on(replicas));
        let rows = parts.flat_map(|part| part.rows.iter().map(move |row| (*row, part)));
        rows.filter(move |(row, part)| part.holders & replicas & !self.masked_on(part, row) != 0)
    }

    pub fn look_up(&self, replicas: u8, ids: &[u64], current: &Current) -> Vec<(Row, &Part)> {
        let found = self.visible(replicas).filter(|(row, _)| ids.contains(&row.id));
        if matches!(current, Current::Any | Current::EachPart) {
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

    pub(super) fn remembers(&self, part: &Part) -> bool {
        let id = part.block_id();
        self.block_ids.iter().rev().take(self.window).any(|other| *other == id)
    }

    /// Keeper forgets a lost part's block id along with it.
    pub(super) fn give_up_on(&mut self, at: usize) {
        let id = self.parts.remove(at).block_id();
        // An earlier part, from outside the window, may have the same id.
        if let Some(own) = self.block_ids.iter().rposition(|other| *other == id) {
            self.block_ids.remove(own);
        }
    }
}
