//! What the servers do on their own as time passes.

use weir_upstream::Error;

use super::LOST_PART_PATIENCE;
use super::trap::Target;
use crate::time::Time;
use crate::world::World;

impl World {
    pub fn advance_servers(&mut self) {
        for number in 0..self.servers.tables.len() {
            self.settle_parts(number, Target::Table);
            self.settle_parts(number, Target::View);
        }
        self.servers.replicate(self.now, false);
        self.advance_inserts();
    }

    /// Ends the replica's INSERTs and connections, and detaches its uncommitted parts.
    pub fn restart_replica(&mut self, number: usize, downtime: Time) {
        let replica = self.servers.replicas[number].leave_keeper(self.now);
        replica.boot += 1;
        replica.down_until = replica.down_until.max(self.now.saturating_add(downtime));
        self.end_inserts(number, &Error::Unreachable("connection reset".into()));
        for table in self.servers.all_tables() {
            table.parts.retain(|part| part.is_committed() || !part.is_on(number));
        }
    }

    pub fn destroy_replica(&mut self, number: usize, downtime: Time) {
        self.servers.disk_lost = true;
        self.restart_replica(number, downtime);
        let parts = self.servers.table().parts.iter().filter(|part| part.holders == 1 << number);
        self.history.lost.extend(parts.flat_map(|part| &part.rows).map(|row| row.serial));
        self.servers.change_log.lose(number);
        let given_up = self.now + fastrand::u64(..LOST_PART_PATIENCE);
        for table in self.servers.all_tables() {
            table.parts.iter_mut().for_each(|part| part.lose_copy(number, given_up));
            table.forget_merges(number);
        }
    }
}
