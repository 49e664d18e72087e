//! Each instance's books, checked against what clients were told and what the servers hold.

use std::collections::BTreeSet;

use weir_delivery::{Report, RowCounts};

use crate::history::Answer;
use crate::violation::Property;
use crate::world::World;

impl World {
    fn reports(&self) -> Vec<(usize, Report)> {
        let hosts = self.hosts.iter().enumerate();
        hosts.filter_map(|(number, host)| Some((number, host.table()?.report()))).collect()
    }

    /// At any time, no row is settled twice, and none that has yet to be stored is left out.
    pub fn check_books(&mut self) {
        for (host, Report { row_counts, counting, backlog_start, .. }) in self.reports() {
            // Working out what is owed is slow, so only some runs do.
            let owed = if self.scenario.operated && !counting { self.owed(host) } else { 0 };
            if row_counts.settled() + owed > row_counts.received
                || (owed > 0 && backlog_start.oldest_ms.is_none())
            {
                self.violate(
                    Property::Books,
                    format!("weir{host} owes {owed} rows: {row_counts:?}"),
                );
            }
        }
    }

    fn owed(&self, host: usize) -> u64 {
        let dead = self.hosts[host].dead_rows();
        let mut serials = BTreeSet::new();
        for offer in self.history.offers.iter().filter(|offer| offer.host == host) {
            if matches!(offer.answer, Answer::Acknowledged(_)) {
                let owed = offer.rows.iter().filter(|row| !self.is_stored(offer, row));
                serials.extend(
                    owed.map(|row| row.serial as u64).filter(|serial| !dead.contains(serial)),
                );
            }
        }
        serials.len() as u64
    }

    /// Once all has drained, nothing is pending. Without faults, each figure is known exactly.
    pub fn close_books(&mut self) {
        let mut stored = 0;
        for (host, Report { row_counts, counting, backlog_start, .. }) in self.reports() {
            let RowCounts { received, dead_lettered, .. } = row_counts;
            stored += row_counts.stored;
            let is_open =
                counting || row_counts.settled() != received || backlog_start.oldest_ms.is_some();
            let exact = || (self.acknowledged(host), self.hosts[host].dead_rows().len() as u64);
            if is_open || (self.history.faults.is_empty() && (received, dead_lettered) != exact()) {
                self.violate(Property::Books, format!("weir{host} ends with {row_counts:?}"));
            }
        }
        let rows = self.servers.table().rows().count() as u64;
        let may_count_more = self.scenario.collapses() || self.scenario.upserts.is_some();
        if self.history.faults.is_empty() && (stored < rows || (stored > rows && !may_count_more)) {
            self.violate(Property::Books, format!("{stored} rows count as stored, of {rows}"));
        }
    }

    fn acknowledged(&self, host: usize) -> u64 {
        let offers = self.history.offers.iter().filter(|offer| offer.host == host);
        let taken = offers.filter(|offer| matches!(offer.answer, Answer::Acknowledged(_)));
        taken.map(|offer| offer.rows.len() as u64).sum()
    }
}
