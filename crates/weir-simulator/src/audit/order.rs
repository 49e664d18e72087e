//! Rows that merges combine reach the table in the order of their acknowledgement.

use std::collections::BTreeMap;

use crate::history::Answer;
use crate::row::Row;
use crate::scenario::{Engine, Key, WIDE_WINDOW};
use crate::world::World;

impl World {
    pub(super) fn disorder(&self, host: usize) -> Option<String> {
        let scenario = &self.scenario;
        if self.servers.current() > 0
            || (scenario.key == Key::None && scenario.window < WIDE_WINDOW)
        {
            return None;
        }
        let stored: Vec<_> = self.servers.table().rows().collect();
        let place = |row: &Row| stored.iter().rposition(|other| *other == row);
        let mut rows = self.history.acknowledged(host);
        let dead = self.hosts[host].dead_rows();
        rows.retain(|row| {
            row.flaw.is_none()
                && (scenario.engine != Engine::Replacing || !dead.contains(&(row.serial as u64)))
        });
        if let Some(row) = self.undone_correction(&rows, &stored) {
            return Some(format!("the last correction, {row:?}, is not the current row"));
        }
        // A row that was sent several times has no one place in the order.
        rows.retain(|row| self.history.times_accepted(row) == 1);
        // Without a key, later rows do not wait the minutes that an uncommitted part can last.
        rows.retain(|row| {
            scenario.key != Key::None || !self.history.uncommitted.contains(&row.serial)
        });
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
}
