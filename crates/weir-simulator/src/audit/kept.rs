//! What clients were told, checked against the table and the dead letters.

use weir_journal::Seq;
use weir_wire::{Code, Exception};

use crate::history::{Answer, Offer};
use crate::row::{Flaw, Row};
use crate::scenario::{Engine, Key, WIDE_WINDOW};
use crate::time::Time;
use crate::violation::Property;
use crate::world::World;

/// No front end waits this long for a commit, so weir may then answer that it no longer knows.
const REFUSAL_MEMORY: Time = 60_000;

impl World {
    /// Whether enough replicas have the row, or a higher version of it, in a table that bore the
    /// name at or after the offer.
    pub fn is_stored(&self, offer: &Offer, row: &Row) -> bool {
        let versioned = self.scenario.engine == Engine::Versioned;
        let stands_for = |other: &Row| {
            other == row
                || (versioned && other.id == row.id && other.version > row.version)
                || (self.scenario.collapses()
                    && !versioned
                    && self
                        .later_rows(offer, row)
                        .any(|later| later == other && later.id == row.id))
        };
        let parts = self.servers.tables[offer.table..].iter().flat_map(|table| table.stored());
        let holders = parts.filter(|part| !part.stray && part.rows.iter().any(stands_for));
        holders.fold(0, |all, part| all | part.past_holders).count_ones() as usize
            >= self.scenario.copies()
            || self.is_undone(offer, row)
    }

    /// The limit of a `ReplacingMergeTree` without a version. If a client corrects a row and then
    /// sends the stored one again, the table looks the same whether it took both or neither. After
    /// a fault weir takes it for both, which leaves the current row right.
    pub(super) fn is_undone(&self, offer: &Offer, row: &Row) -> bool {
        let Self { scenario, history, .. } = self;
        if scenario.engine != Engine::Replacing || !history.was_disturbed() {
            return false;
        }
        self.later_rows(offer, row).any(|other| {
            other.id == row.id
                && history.times_accepted(other) > 1
                && self.servers.tables[offer.table..].iter().any(|table| table.copies(other) > 0)
                && other != row
        })
    }

    /// What the same instance may have accepted from this row on.
    fn later_rows<'a>(&'a self, offer: &'a Offer, row: &'a Row) -> impl Iterator<Item = &'a Row> {
        let offers =
            self.history.offers.iter().skip_while(move |other| !std::ptr::eq(*other, offer));
        let own =
            offers.filter(|other| other.host == offer.host && other.answer != Answer::Refused);
        own.flat_map(|other| &other.rows).skip_while(move |other| *other != row)
    }

    fn unsettled(&self, offer: &Offer) -> Option<Row> {
        let is_dead = |row: &Row| self.hosts[offer.host].dead_rows().contains(&(row.serial as u64));
        offer.rows.iter().copied().find(|row| !self.is_stored(offer, row) && !is_dead(row))
    }

    pub fn check_commit(&mut self, offer: usize, outcome: Result<(), Exception>) {
        let offer = &self.history.offers[offer];
        let dead = self.hosts[offer.host].dead_rows();
        let refused = outcome.is_err();
        let is_unknown = outcome.is_err_and(|why| why.code == Code::UNKNOWN_STATUS_OF_INSERT);
        let misleading = match (refused, self.scenario.key) {
            _ if is_unknown && self.now > offer.at + REFUSAL_MEMORY => false,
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

    pub(super) fn unsettled_before(&self, host: usize, end: Seq) -> Option<Row> {
        let covered = |offer: &&Offer| {
            offer.host == host && matches!(offer.answer, Answer::Acknowledged(seq) if seq < end)
        };
        self.history.offers.iter().filter(covered).find_map(|offer| self.unsettled(offer))
    }

    /// A table with neither a key nor a window keeps every repeat, so each must be accounted for.
    pub(super) fn missing_copy(&self) -> Option<Row> {
        let Self { scenario, servers, history, .. } = self;
        if scenario.key != Key::None || scenario.window > 0 || scenario.tries_a_key() {
            return None;
        }
        let hosts = 0..self.hosts.len();
        let acknowledged: Vec<_> = hosts.flat_map(|host| history.acknowledged(host)).collect();
        let dead = self.hosts.iter().flat_map(|host| host.letters()).map(|(serial, _)| serial);
        let stored = servers.tables.iter().flat_map(|table| table.rows()).map(|row| row.serial);
        let mut copies: Vec<_> = stored.chain(dead).collect();
        // After a fault, an equal block of another instance is taken for one's own.
        let is_shared = |row: &Row| {
            let mut hosts = history
                .maybe_accepted()
                .filter(|(_, other)| *other == row)
                .map(|(offer, _)| offer.host);
            hosts.next().is_some_and(|first| hosts.any(|other| other != first))
        };
        let mut told_apart =
            acknowledged.into_iter().filter(|row| !(history.was_disturbed() && is_shared(row)));
        told_apart.find(|row| {
            copies
                .iter()
                .position(|serial| *serial == row.serial)
                .map(|at| copies.swap_remove(at))
                .is_none()
        })
    }

    /// A row that only the view refuses belongs in the table.
    pub(super) fn wrongly_dead(&self, host: usize) -> Option<Row> {
        let scenario = &self.scenario;
        let conflicts = |row: &Row| match scenario.key {
            Key::None => {
                self.history.token_clashes.contains(&row.serial)
                    || self.has_changed_between_repeats(row)
            }
            // A correction that was held over a change of columns may have been overtaken.
            _ if scenario.engine == Engine::Replacing => {
                self.servers.stamp_added && self.has_lost_extra(row) && self.history.has_rival(row)
            }
            _ => self.history.has_rival(row),
        };
        let has_cause = |(row, in_doubt): &(Row, bool)| {
            row.flaw == Some(Flaw::BreaksConstraint)
                || conflicts(row)
                || (*in_doubt && self.outcome_can_be_unknowable())
        };
        let dead = self.hosts[host].letters().into_iter();
        let mut dead = dead.map(|(serial, in_doubt)| (self.history.rows[serial], in_doubt));
        dead.find(|letter| !has_cause(letter)).map(|(row, _)| row)
    }

    /// A key settles every doubt, and so does a resend that both the table and the view would drop.
    fn outcome_can_be_unknowable(&self) -> bool {
        let scenario = &self.scenario;
        // The view of a table that has taken over the name derives other tokens.
        let resends_safely = scenario.window == WIDE_WINDOW
            && (!scenario.has_views || self.servers.current() == 0)
            && (!scenario.has_views || scenario.view_window == WIDE_WINDOW);
        scenario.key == Key::None && !resends_safely && self.history.was_disturbed()
    }
}
