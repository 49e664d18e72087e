//! The promises, checked against what clients were told and what the servers hold.

use std::collections::BTreeMap;

use weir_columns::Block;
use weir_journal::Seq;

use crate::row::{Flaw, Row, cells};
use crate::scenario::{Engine, Key, WIDE_WINDOW};
use crate::servers::Part;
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
    /// A view that missed rows is reported, and without a cause none is.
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
    tokens: BTreeMap<String, Vec<Row>>,
}

impl History {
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
        if let Some((_, row)) = rows.iter().enumerate().find(|(at, row)| !row.is_at(block, *at)) {
            self.violate(Property::Kept, format!("{row:?} is sent with other values"));
        }
        rows
    }

    pub fn check_token(&mut self, token: &str, rows: &[Row]) {
        if self.history.tokens.entry(token.to_owned()).or_insert_with(|| rows.to_vec()) != rows {
            self.violate(Property::Kept, format!("the token {token} is reused for other rows"));
        }
    }

    /// Called just before a part is committed.
    pub fn check_once(&mut self, part: &Part) {
        let counted = self.servers.table().stored().filter(|part| !part.beyond_window);
        let mut stored: Vec<_> = counted.flat_map(|part| &part.rows).copied().collect();
        for row in part.rows.iter().filter(|_| !part.beyond_window) {
            if self.is_one_too_many(row, &stored) {
                self.violate(Property::Once, format!("{row:?} is stored once too often"));
            }
            stored.push(*row);
        }
    }

    fn is_one_too_many(&self, row: &Row, stored: &[Row]) -> bool {
        let mut twins = stored.iter().filter(|other| other.id == row.id);
        let accepted = self.history.times_accepted(row);
        match (self.scenario.key, self.scenario.engine) {
            _ if accepted == 0 => true,
            (Key::None, _) => twins.count() >= if self.drops_repeats() { 1 } else { accepted },
            (_, Engine::Plain | Engine::Summing) => twins.next().is_some(),
            (_, Engine::Replacing) => twins.next().is_some() && !self.history.has_rival(row),
            (_, Engine::Versioned) => twins.any(|other| other.version == row.version),
        }
    }

    /// Whether a table without a key can be expected to drop every repeat of a client.
    fn drops_repeats(&self) -> bool {
        let Self { scenario, servers, .. } = self;
        let undisturbed = scenario.redis && scenario.strikes == 0;
        scenario.window > 0
            && !scenario.tries_a_key()
            && (scenario.instances == 1 || undisturbed)
            && servers.current() == 0
            && !servers.disk_lost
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

/// The checks of what clients were told.
impl World {
    /// Whether enough replicas have the row, or a higher version of it, in a table that bore the
    /// name at or after the offer.
    pub fn is_stored(&self, offer: &Offer, row: &Row) -> bool {
        let versioned = self.scenario.engine == Engine::Versioned;
        let stands_for = |other: &Row| {
            other == row || (versioned && other.id == row.id && other.version > row.version)
        };
        let parts = self.servers.tables[offer.table..].iter().flat_map(|table| table.stored());
        let holders = parts.filter(|part| !part.stray && part.rows.iter().any(stands_for));
        holders.fold(0, |all, part| all | part.past_holders).count_ones() as usize
            >= self.scenario.copies()
    }

    fn unsettled(&self, offer: &Offer) -> Option<Row> {
        let is_dead = |row: &Row| self.hosts[offer.host].dead_rows().contains(&(row.serial as u64));
        offer.rows.iter().copied().find(|row| !self.is_stored(offer, row) && !is_dead(row))
    }

    pub fn check_commit(&mut self, offer: usize, refused: bool) {
        let offer = &self.history.offers[offer];
        let dead = self.hosts[offer.host].dead_rows();
        let misleading = match (refused, self.scenario.key) {
            (true, _) => !offer.rows.iter().any(|row| dead.contains(&(row.serial as u64))),
            // A repeat shares its original's fate without being told.
            (false, Key::None) => false,
            (false, _) => !offer.rows.iter().all(|row| self.is_stored(offer, row)),
        };
        if misleading || self.unsettled(offer).is_some() {
            let detail = format!("committed returned, refused = {refused}, for {:?}", offer.rows);
            self.violate(Property::NeverEarly, detail);
        }
    }

    pub fn check_flush(&mut self, host: usize, end: Seq) {
        if let Some(row) = self.unsettled_before(host, end) {
            self.violate(Property::NeverEarly, format!("flush returned without {row:?}"));
        }
    }

    fn unsettled_before(&self, host: usize, end: Seq) -> Option<Row> {
        let covered = |offer: &&Offer| {
            offer.host == host && matches!(offer.answer, Answer::Acknowledged(seq) if seq < end)
        };
        self.history.offers.iter().filter(covered).find_map(|offer| self.unsettled(offer))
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
            if let Some(detail) = self.disorder(host) {
                self.violate(Property::Order, detail);
            }
        }
        if let Some(detail) = self.misreported_views() {
            self.violate(Property::Views, detail);
        }
    }

    fn wrongly_dead(&self, host: usize) -> Option<Row> {
        let scenario = &self.scenario;
        // Without a window, a block that a view refused cannot be sent again in any form.
        let whole_blocks = scenario.key == Key::None && scenario.window == 0 && scenario.bad_rows;
        let conflicts = |row: &Row| match scenario.key {
            Key::None => self.history.token_clashes.contains(&row.serial),
            _ => scenario.engine != Engine::Replacing && self.history.has_rival(row),
        };
        let dead =
            self.hosts[host].dead_rows().into_iter().map(|at| self.history.rows[at as usize]);
        dead.filter(|_| !whole_blocks).find(|row| row.flaw.is_none() && !conflicts(row))
    }

    fn disorder(&self, host: usize) -> Option<String> {
        let scenario = &self.scenario;
        if self.servers.current() > 0
            || (scenario.key == Key::None && scenario.window < WIDE_WINDOW)
        {
            return None;
        }
        let stored: Vec<_> = self.servers.table().rows().collect();
        let place = |row: &Row| stored.iter().rposition(|other| *other == row);
        let mut rows = self.history.acknowledged(host);
        rows.retain(|row| row.flaw.is_none());
        if let Some(row) = self.undone_correction(&rows, &stored) {
            return Some(format!("the last correction, {row:?}, is not the current row"));
        }
        // A row that was sent several times has no one place in the order.
        rows.retain(|row| self.history.times_accepted(row) == 1);
        let overtakes =
            |first: &Row, later: &Row| match (scenario.engine, place(first), place(later)) {
                (Engine::Plain | Engine::Summing, _, Some(_)) if first.id == later.id => true,
                (_, Some(first_at), Some(later_at)) => {
                    self.combine(first, later) && later_at < first_at
                }
                _ => false,
            };
        rows.iter().enumerate().find_map(|(at, later)| {
            let first = rows[..at].iter().find(|first| overtakes(first, later))?;
            Some(format!("{later:?} overtook {first:?}"))
        })
    }

    fn combine(&self, a: &Row, b: &Row) -> bool {
        match self.scenario.engine {
            Engine::Plain => false,
            Engine::Summing => (a.day, a.account) == (b.day, b.account),
            Engine::Replacing | Engine::Versioned => a.id == b.id,
        }
    }

    /// Where one instance answered every client, the last row of each key must be the current one.
    fn undone_correction(&self, acknowledged: &[Row], stored: &[&Row]) -> Option<Row> {
        let certain = self.history.offers.iter().all(|offer| offer.answer != Answer::Unknown);
        if self.scenario.engine != Engine::Replacing || self.hosts.len() > 1 || !certain {
            return None;
        }
        let last: BTreeMap<_, _> = acknowledged.iter().map(|row| (row.id, *row)).collect();
        let current = |id| stored.iter().rfind(|row| row.id == id && row.flaw.is_none()).copied();
        last.into_values().find(|row| current(row.id) != Some(row))
    }

    fn misreported_views(&self) -> Option<String> {
        let gaps: Vec<_> = self.hosts.iter().flat_map(|host| host.view_gaps()).collect();
        let throws = self.history.rows.iter().any(|row| row.flaw == Some(Flaw::BreaksView));
        if !gaps.is_empty() && self.scenario.strikes == 0 && !throws {
            return Some(format!("the gaps {gaps:?} are reported without cause"));
        }
        let table = self.servers.table();
        let reported = |row: &Row| gaps.iter().any(|gap| gap == "*" || *gap == row.day.to_string());
        let missed = table.rows().find(|row| !table.viewed.contains(&row.serial) && !reported(row));
        missed.filter(|_| self.scenario.has_views).map(|row| format!("the view missed {row:?}"))
    }
}
