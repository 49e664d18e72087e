//! No row is stored more often than clients offered it, and no key twice.

use crate::row::Row;
use crate::scenario::{Engine, Key, WIDE_WINDOW};
use crate::servers::Part;
use crate::violation::Property;
use crate::world::World;

impl World {
    /// Called just before a part is committed.
    pub fn check_once(&mut self, part: &Part) {
        if self.scenario.upserts.is_some() {
            return self.check_one_row(part);
        }
        let mut stored: Vec<_> = self.servers.table().rows().copied().collect();
        for row in &part.rows {
            if self.is_one_too_many(row, &stored) && !self.is_hidden(row, part.host) {
                self.violate(Property::Once, format!("{row:?} is stored once too often"));
            }
            stored.push(*row);
        }
    }

    fn is_one_too_many(&self, row: &Row, stored: &[Row]) -> bool {
        let mut twins = stored.iter().filter(|other| other.id == row.id);
        let copies = twins.clone().filter(|other| other.serial == row.serial).count();
        match (self.scenario.key, self.scenario.engine) {
            _ if copies >= self.history.times_accepted(row) => true,
            (Key::None, _) => copies > 0 && self.drops_repeats(row),
            (_, Engine::Plain | Engine::Summing) => twins.next().is_some(),
            // A client may undo a correction by sending the earlier row again.
            (_, Engine::Replacing) => copies > 0 && !self.history.has_rival(row),
            (_, Engine::Versioned) => twins.any(|other| other.version == row.version),
        }
    }

    /// The limit of a `ReplacingMergeTree` without a version. After a fault, only the current row
    /// can show whether an earlier one was stored. It does not if another instance has corrected
    /// the key since, or if a crash has lost the order of INSERTs with different columns.
    fn is_hidden(&self, row: &Row, host: usize) -> bool {
        let Self { scenario, history, .. } = self;
        if scenario.key == Key::None || scenario.engine != Engine::Replacing {
            return false;
        }
        let parts = self.servers.table().stored();
        let twins = parts.flat_map(|part| part.rows.iter().map(|row| (part.host, row)));
        let twins: Vec<_> = twins.filter(|(_, other)| other.id == row.id).collect();
        let mut since = twins.iter().skip_while(|(by, other)| (*by, *other) != (host, row));
        let other_columns =
            twins.iter().any(|(_, twin)| twin.extra.is_some() != row.extra.is_some());
        let hidden = since.any(|(by, other)| *by != host && *other != row)
            || (self.hosts[host].life > 0 && other_columns);
        hidden && !history.faults.is_empty()
    }

    /// Whether a table without a key can be expected to drop every repeat of a client.
    fn drops_repeats(&self, row: &Row) -> bool {
        let Self { scenario, servers, .. } = self;
        let undisturbed = scenario.redis && self.history.faults.is_empty();
        // The server tells a repeat without a token by its values, and `now()` changes those.
        let has_tokens =
            self.history.maybe_accepted().all(|(offer, other)| other != row || offer.has_token);
        scenario.window == WIDE_WINDOW
            && (has_tokens || !servers.stamp_added)
            && !self.has_changed_between_repeats(row)
            && !scenario.tries_a_key()
            && (scenario.instances == 1 || undisturbed)
            && servers.current() == 0
            && !servers.disk_lost
    }

    /// weir tells a repeat by the columns that are left of it when it is delivered. So it takes one
    /// for other rows if a column was dropped between the two deliveries.
    pub(super) fn has_changed_between_repeats(&self, row: &Row) -> bool {
        self.history.times_accepted(row) > 1 && self.has_lost_extra(row)
    }

    /// Without a key, replaying a letter stores its rows. So if the table holds every copy that was
    /// offered, the letter must warn of that.
    pub(super) fn misleading_letter(&self, host: usize) -> Option<Row> {
        let certain = self.hosts[host].letters().into_iter().filter(|(_, in_doubt)| !in_doubt);
        certain.map(|(serial, _)| self.history.rows[serial]).find(|row| {
            self.scenario.key == Key::None
                && self.servers.table().copies(row) >= self.history.times_accepted(row)
        })
    }
}
