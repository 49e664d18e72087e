//! On every replica, the view counts each row as often as the table holds it.
//!
//! It may count less only for a row that it refuses, or whose INSERT was ended by a fault that ends
//! a direct INSERT too, and only if weir reports that row's partition. It may count more only for a
//! row whose one copy in the table went with a replica's disk, and that must be reported too.

use crate::history::Answer;
use crate::row::{Flaw, Row};
use crate::servers::Part;
use crate::violation::Property;
use crate::world::World;

fn count<'a>(parts: impl Iterator<Item = &'a Part>, row: &Row) -> usize {
    parts.flat_map(|part| &part.rows).filter(|other| other.serial == row.serial).count()
}

impl World {
    fn was_interrupted(&self, part: &Part) -> bool {
        self.history.interrupted.contains(&part.query_id)
    }

    /// The uncommitted part of an interrupted INSERT is left out, since the server removes it.
    fn viewed(&self, replica: usize, row: &Row) -> usize {
        let shown = self.servers.view().parts.iter().filter(|part| part.shows_on(1 << replica));
        count(shown.filter(|part| part.is_committed() || !self.was_interrupted(part)), row)
    }

    /// Called once the view has committed these rows. What a replica has yet to fetch counts too.
    pub fn check_view_excess(&mut self, rows: &[Row]) {
        let replicas = self.replicas();
        for (row, replica) in
            rows.iter().flat_map(|row| replicas.clone().map(move |replica| (row, replica)))
        {
            let coming = self.servers.view().stored().filter(|part| !part.shows_on(1 << replica));
            let viewed = self.viewed(replica, row) + count(coming, row);
            let stored = self.servers.table().copies(row);
            if viewed > stored + self.lost_copies(row) {
                return self.violate(Property::Views, miscount(replica, row, viewed, stored));
            }
        }
    }

    fn lost_copies(&self, row: &Row) -> usize {
        self.history.lost.iter().filter(|serial| **serial == row.serial).count()
    }

    fn replicas(&self) -> std::ops::Range<usize> {
        0..self.scenario.replicas
    }

    /// Called at the end, when the replicas that are up have caught up.
    pub(super) fn wrong_view(&self) -> Option<String> {
        let gaps: Vec<_> = self.hosts.iter().flat_map(|host| host.view_gaps()).collect();
        let table = self.servers.table();
        let is_up = |replica: &usize| self.servers.replicas[*replica].has_keeper(self.now);
        for replica in self.replicas().filter(|_| self.scenario.has_views).filter(is_up) {
            for row in &self.history.rows {
                let shown = || table.stored().filter(|part| part.is_on(replica));
                let (viewed, stored) = (self.viewed(replica, row), count(shown(), row));
                let excusable = match row.flaw {
                    Some(Flaw::BreaksView) => stored,
                    _ => count(shown().filter(|part| self.was_interrupted(part)), row),
                };
                if viewed > stored + self.lost_copies(row) || viewed + excusable < stored {
                    return Some(miscount(replica, row, viewed, stored));
                }
                if viewed != stored && !gaps.iter().any(|gap| self.names(gap, row)) {
                    return Some(miscount(replica, row, viewed, stored) + ", and no gap says so");
                }
            }
        }
        let offered = self.history.maybe_accepted().filter(|_| self.scenario.has_views);
        let dead = Vec::from_iter(self.hosts.iter().flat_map(|host| host.dead_rows()));
        for (offer, row) in offered.filter(|(offer, _)| offer.answer != Answer::Unknown) {
            let is_stored = self.servers.tables.iter().any(|table| table.copies(row) > 0);
            let is_dropped = !is_stored && !dead.contains(&(row.serial as u64));
            if is_dropped
                && self.is_undone(offer, row)
                && !gaps.iter().any(|partition| self.names(partition, row))
            {
                return Some(format!("the view never got {row:?}, and no gap says so"));
            }
        }
        let needless = gaps.iter().find(|gap| !self.has_cause(gap))?;
        Some(format!("the gap {needless:?} is reported without cause"))
    }

    /// `*` will do only where weir cannot work the partition out, or there is just one.
    fn names(&self, gap: &str, row: &Row) -> bool {
        gap == self.scenario.partition_id(row)
            || (gap == "*" && self.scenario.partition_key != "day")
    }

    fn has_cause(&self, gap: &str) -> bool {
        let throws = |row: &Row| row.flaw == Some(Flaw::BreaksView) && self.names(gap, row);
        self.scenario.has_views
            && (self.history.was_disturbed() || self.history.rows.iter().any(throws))
    }
}

fn miscount(replica: usize, row: &Row, viewed: usize, stored: usize) -> String {
    format!("on r{replica} the view has {viewed} and the table {stored} of {row:?}")
}
