//! On every replica, the view never counts a key twice, and in the end has the table's sums.

use crate::row::{Flaw, Row};
use crate::servers::sums;
use crate::violation::Property;
use crate::world::World;

impl World {
    /// Called once the view has committed these rows.
    pub fn check_view_excess(&mut self, rows: &[Row]) {
        for row in rows {
            let (table, view) = (self.servers.table(), self.servers.view());
            let lost = self
                .history
                .lost
                .iter()
                .filter(|serial| self.history.rows[**serial].id == row.id)
                .count();
            let (counted, allowed) = match self.has_versions() {
                true => (view.rows().filter(|other| other.id == row.id).count(), 1),
                false => (view.copies(row), table.copies(row)),
            };
            if counted > allowed + lost && !self.may_count_twice_for_a_while() {
                return self
                    .violate(Property::Views, format!("the view counts {row:?} {counted} times"));
            }
        }
    }

    /// An instance cannot recompute a group that another has yet to mend, or that has a row which
    /// the view refused another.
    fn may_count_twice_for_a_while(&self) -> bool {
        let is_refused = |row: &Row| row.flaw == Some(Flaw::BreaksView);
        self.hosts.len() > 1
            && (!self.history.faults.is_empty() || self.history.rows.iter().any(is_refused))
    }

    /// Why some partition has been raised to an operator.
    pub fn raised(&self) -> Option<String> {
        self.hosts
            .iter()
            .find_map(|host| Some(format!("{:?}", host.table()?.view_status().raised.first()?)))
    }

    /// Called when all has drained, and the replicas that are up have caught up.
    pub fn check_view(&mut self) {
        let is_up = |replica: &usize| self.servers.replicas[*replica].has_keeper(self.now);
        let wrong = |replica: usize| {
            // The server has yet to fetch a part, or to remove one that was never committed.
            let mut parts = self.servers.table().parts.iter().chain(&self.servers.view().parts);
            if parts.any(|part| {
                part.is_committed() != part.is_on(replica)
                    && (part.is_on(replica) || !self.servers.view_mended)
            }) {
                return None;
            }
            let mut current = self.current_rows(replica);
            let counted =
                Vec::from_iter(self.servers.view().visible(1 << replica).map(|(row, _)| row));
            current.retain(|row| self.refuse_flawed(&[*row], Flaw::BreaksView).is_ok());
            let serials = |rows: &[Row]| Vec::from_iter(rows.iter().map(|row| row.serial));
            (sums(&counted) != sums(&current)).then(|| {
                format!(
                    "on r{replica} the view sums {:?}, and the table has {:?}",
                    serials(&counted),
                    serials(&current)
                )
            })
        };
        let found = (0..self.scenario.replicas)
            .filter(|_| self.scenario.has_views)
            .filter(is_up)
            .find_map(wrong);
        // Where the gaps of two instances meet in a group that is not simply short, neither can account for it.
        let is_mixed =
            self.has_versions() || (self.scenario.bad_rows && !self.history.faults.is_empty());
        let takes_operator = is_mixed && self.may_count_twice_for_a_while();
        match self.raised() {
            Some(_) if takes_operator => {}
            raised => found
                .or(raised)
                .into_iter()
                .for_each(|detail| self.violate(Property::Views, detail)),
        }
    }
}
