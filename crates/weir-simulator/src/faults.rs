//! What can go wrong. Most faults strike in the middle of an exchange, at one of its two ends.

use weir_wire::Code;

use crate::fault::Fault;
use crate::random::{any, one_in};
use crate::servers::{End, refusal};
use crate::time::Time;
use crate::world::World;

impl World {
    /// Gives a fault one chance in `odds`. Returns how long the packet takes.
    pub fn tempt(&mut self, end: End, odds: u32) -> Time {
        let slow = one_in(odds) && self.strike(end.host, end.replica) == Some(Fault::SlowPacket);
        match fastrand::u32(..odds.min(64)) {
            _ if slow => any(&[100, 1500, 7000]),
            0..=3 => fastrand::u64(1..30),
            _ => 0,
        }
    }

    pub fn strike(&mut self, host: usize, replica: usize) -> Option<Fault> {
        let fault = (self.strikes_left > 0).then(|| any(&self.scenario.faults))?;
        let destroys = matches!(fault, Fault::ReplicaReplaced | Fault::ReplicaDownForGood);
        if self.scenario.replicas < fault.replicas_needed() || (destroys && self.servers.disk_lost)
        {
            return None;
        }
        self.strikes_left -= 1;
        self.inflict(fault, host, replica, any(self.scenario.episodes));
        Some(fault)
    }

    pub fn inflict(&mut self, fault: Fault, host: usize, replica: usize, length: Time) {
        self.history.faults.push(fault);
        self.note(format_args!("FAULT {fault:?} at weir{host}, r{replica}, {length} ms"));
        self.strike_host(fault, host, replica, length);
        self.strike_replica(fault, replica, length);
        self.strike_shared(fault, self.now + length);
    }

    /// Whether a lookup has come at the worst moment for this replica to be replaced.
    pub fn invites_ambush(&self, replica: usize) -> bool {
        let alone = || self.servers.table().stored().any(|part| part.holders == 1 << replica);
        let allowed =
            self.scenario.replicas > 1 && self.strikes_left > 0 && !self.servers.disk_lost;
        self.scenario.ambush && allowed && alone()
    }

    /// The others have answered without the part, and now fetch it just before its source is gone.
    pub fn ambush(&mut self, replica: usize) {
        if self.invites_ambush(replica) {
            self.note(format_args!("FAULT ambush at r{replica}"));
            self.history.faults.push(Fault::ReplicaReplaced);
            self.servers.replicate(self.now, true);
            self.destroy_replica(replica, 0);
        }
    }

    fn strike_host(&mut self, fault: Fault, number: usize, replica: usize, length: Time) {
        let (host, until) = (&mut self.hosts[number], self.now + length);
        match fault {
            Fault::Shutdown => host.stop(),
            Fault::Kill | Fault::PowerCut => host.crash(fault == Fault::PowerCut),
            Fault::DiskHalts => host.break_disk().halt_after(fastrand::u64(..8)),
            Fault::FsyncFails => host.break_disk().fail_next_sync(),
            Fault::DiskFull => host.fill_disks(until),
            Fault::Freeze => host.freeze(until),
            Fault::MachineLost => self.adopt(number, None),
            Fault::TakenForDead => self.adopt(number, Some(until)),
            Fault::Reset => host.resets[replica] += 1,
            Fault::CutLink => host.cut_until[replica] = until,
            _ => {}
        }
    }

    fn strike_replica(&mut self, fault: Fault, number: usize, length: Time) {
        let (now, until) = (self.now, self.now + length);
        let replica = &mut self.servers.replicas[number];
        match fault {
            Fault::ReplicaRestarts => self.restart_replica(number, length),
            Fault::ReplicaIsolated => replica.leave_keeper(now).isolated_until = until,
            Fault::ReplicaReadOnly => replica.leave_keeper(now).read_only_until = until,
            Fault::ReplicaLags => replica.lags_until = until,
            Fault::KeeperStalls => replica.stalled_until = until,
            Fault::Trap(trap) => replica.trap = Some(trap),
            Fault::InsertKilled => {
                self.end_inserts(number, &refusal(Code::QUERY_WAS_CANCELLED, "Query was cancelled"))
            }
            Fault::ReplicaDownForGood => self.destroy_replica(number, Time::MAX),
            Fault::ReplicaReplaced => {
                // The others may get its parts at the last moment.
                self.servers.replicate(now, one_in(2));
                self.destroy_replica(number, any(&[0, length]));
            }
            _ => {}
        }
    }

    fn strike_shared(&mut self, fault: Fault, until: Time) {
        let servers = &mut self.servers;
        match fault {
            Fault::AllLag => {
                servers.replicas.iter_mut().for_each(|replica| replica.lags_until = until)
            }
            Fault::Exchange => servers.create_table(&self.scenario),
            Fault::TableMissing => servers.missing_until = until,
            Fault::ColumnMissing => {
                servers.extra_dropped_until = until.max(servers.extra_dropped_until)
            }
            Fault::ColumnWidened => servers.extra_widened = true,
            Fault::ColumnAdded => servers.stamp_added = true,
            Fault::RedisDown => {
                self.redis.set_down(true);
                self.redis_down_until = until;
            }
            Fault::RedisEmptied => {
                self.redis.lose_all();
                self.redis_losses += 1;
                self.lose_copies();
            }
            _ => {}
        }
    }

    /// Ends the episodes that live outside the world's own state.
    pub fn end_episodes(&mut self) {
        if self.now >= self.redis_down_until {
            self.redis.set_down(false);
        }
        for host in &mut self.hosts {
            host.tend_disks(self.now);
        }
    }
}
