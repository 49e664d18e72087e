//! The promises, checked against what clients were told and what the servers hold.

mod kept;
mod once;
mod order;
mod row_counts;
mod views;

use weir_columns::Block;
use weir_journal::Seq;

use crate::row::{Row, cells};
use crate::time::Time;
pub use crate::violation::Property;
use crate::world::World;

/// An instance that asks the servers this often is spinning.
const REQUESTS_MAX: usize = 2500;
const REQUESTS_PERIOD: Time = 10_000;

/// The checks that the servers make as things happen.
impl World {
    /// The rows of a block that weir sends.
    pub fn recognise(&mut self, block: &Block) -> Vec<Row> {
        if self.scenario.upserts.is_some() {
            return self.merged_rows(block);
        }
        let serials = cells(block, "serial");
        let rows: Vec<_> = serials.iter().map(|at| self.history.rows[*at as usize]).collect();
        let is_intact = |at: usize, row: &Row| {
            row.is_at(block, at)
                || (Row { extra: None, ..*row }.is_at(block, at) && self.has_lost_extra(row))
        };
        if let Some((_, row)) = rows.iter().enumerate().find(|(at, row)| !is_intact(*at, row)) {
            self.violate(Property::Kept, format!("{row:?} is sent with other values"));
        }
        rows
    }

    /// Whether the column was dropped while the row was pending, which takes it from stored rows
    /// too.
    pub(super) fn has_lost_extra(&self, row: &Row) -> bool {
        let mut offers = self.history.maybe_accepted();
        offers.any(|(offer, other)| other == row && offer.at < self.servers.extra_dropped_until)
    }

    pub fn check_token(&mut self, token: &str, rows: &[Row]) {
        if self.history.tokens.entry(token.to_owned()).or_insert_with(|| rows.to_vec()) != rows {
            self.violate(Property::Kept, format!("the token {token} is reused for other rows"));
        }
    }

    pub fn count_request(&mut self, host: usize) {
        self.history.requests += 1;
        let (since, count) = &mut self.hosts[host].requests;
        if self.now >= *since + REQUESTS_PERIOD {
            (*since, *count) = (self.now, 0);
        }
        *count += 1;
        if *count == REQUESTS_MAX {
            self.violate(Property::Paced, format!("weir{host} floods the servers"));
        }
    }
}

/// The checks once everything has drained.
impl World {
    pub fn check_end(&mut self) {
        self.close_books();
        self.check_view();
        if self.scenario.upserts.is_some() {
            return self.check_upserts_end();
        }
        for host in 0..self.hosts.len() {
            self.hosts[host].crash(true);
            if let Some(row) = self.unsettled_before(host, Seq::MAX) {
                self.violate(Property::Kept, format!("{row:?} is lost"));
            }
            if let Some(row) = self.wrongly_dead(host) {
                self.violate(Property::Kept, format!("{row:?} is a dead letter without cause"));
            }
            if let Some(row) = self.misleading_letter(host) {
                self.violate(Property::Once, format!("{row:?} is both stored and a dead letter"));
            }
            if let Some(detail) = self.disorder(host) {
                self.violate(Property::Order, detail);
            }
        }
        if let Some(row) = self.missing_copy() {
            self.violate(Property::Kept, format!("a repeat of {row:?} is lost"));
        }
    }
}
