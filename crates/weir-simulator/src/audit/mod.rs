//! The promises, checked against what clients were told and what the servers hold.

mod books;
mod kept;
mod once;
mod order;
mod views;

use std::collections::{BTreeMap, BTreeSet};

use weir_columns::Block;
use weir_journal::Seq;

use crate::faults::Fault;
use crate::row::{Row, cells};
use crate::servers::{Outage, Trap};
use crate::world::{Time, World};

/// An instance that asks the servers this often is spinning.
const REQUESTS_MAX: usize = 2500;
const REQUESTS_PERIOD: Time = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// An acknowledged row is in the table with its values, or rightly in the dead letters.
    Kept,
    /// No key is stored twice, and no row more often than it was accepted.
    Once,
    /// Rows that merges combine are stored in the order of their acknowledgement.
    Order,
    /// A view counts no row twice. It misses one only where a direct INSERT would, and weir says so.
    Views,
    /// `committed` and `flush` return only once the rows are settled.
    NeverEarly,
    /// Once the faults stop, every row is settled.
    Drains,
    /// No busy loop, and silence once there is nothing to do.
    Paced,
    /// The books count each row once, and under what became of it.
    Books,
    /// Once a pause has returned, the instance writes nothing.
    Paused,
    /// weir neither panics nor exits while its disk works.
    Runs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub property: Property,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Acknowledged(Seq),
    Refused,
    Unknown,
}

/// One INSERT of a client at one instance.
pub(crate) struct Offer {
    pub host: usize,
    pub at: Time,
    pub has_token: bool,
    pub rows: Vec<Row>,
    /// The table that bore the name at the time.
    pub table: usize,
    pub answer: Answer,
}

#[derive(Default)]
pub(crate) struct History {
    /// By serial.
    pub rows: Vec<Row>,
    pub offers: Vec<Offer>,
    pub requests: usize,
    /// The serials of rows that came under the same token as other rows.
    pub token_clashes: Vec<usize>,
    pub faults: Vec<Fault>,
    /// The query ids of the INSERTs that were ended by a fault that ends a direct INSERT too.
    pub interrupted: BTreeSet<String>,
    /// The serials of the rows that an INSERT has left in a part that was not committed.
    pub uncommitted: BTreeSet<usize>,
    /// The serial of each row whose one copy in the table went with a replica's disk.
    pub lost: Vec<usize>,
    tokens: BTreeMap<String, Vec<Row>>,
}

impl History {
    /// Whether any fault struck, apart from one lost connection to Keeper that retries ride out.
    fn was_disturbed(&self) -> bool {
        !matches!(self.faults[..], [] | [Fault::Trap(Trap::KeeperCut(_, _, Outage::Brief))])
    }

    /// The offers that may have put a row in a journal.
    fn maybe_accepted(&self) -> impl Iterator<Item = (&Offer, &Row)> {
        let offers = self.offers.iter().filter(|offer| offer.answer != Answer::Refused);
        offers.flat_map(|offer| offer.rows.iter().map(move |row| (offer, row)))
    }

    fn times_accepted(&self, row: &Row) -> usize {
        self.maybe_accepted().filter(|(_, other)| other.serial == row.serial).count()
    }

    fn has_rival(&self, row: &Row) -> bool {
        self.rows.iter().any(|other| other.id == row.id && other.serial != row.serial)
    }

    /// An instance's acknowledged rows, in order.
    fn acknowledged(&self, host: usize) -> Vec<Row> {
        let seq = |offer: &Offer| match offer.answer {
            Answer::Acknowledged(seq) if offer.host == host => Some(seq),
            _ => None,
        };
        let offers: BTreeMap<_, _> =
            self.offers.iter().filter_map(|offer| Some((seq(offer)?, &offer.rows))).collect();
        offers.into_values().flatten().copied().collect()
    }
}

/// The checks that the servers make as things happen.
impl World {
    /// The rows of a block that weir sends.
    pub fn recognise(&mut self, block: &Block) -> Vec<Row> {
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

    /// Whether the column was dropped while the row was pending, which takes it from stored rows too.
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
        if let Some(detail) = self.wrong_view() {
            self.violate(Property::Views, detail);
        }
    }
}
