//! Sentinels that watch one master.

use super::Redis;
use super::builder::RedisBuilder;
use crate::wait::wait_until;

/// They take no master for dead until they are told to be impatient, however busy the machine is.
pub struct Sentinels {
    pub servers: Vec<Redis>,
}

impl Sentinels {
    /// The name under which they know the master.
    pub const MASTER_NAME: &str = "filter";

    pub fn start(builder: RedisBuilder, count: usize, master: &Redis) -> Self {
        let builder = builder.sentinel();
        let sentinels = Self { servers: (0..count).map(|_| builder.start()).collect() };
        sentinels.monitor(master);
        sentinels
    }

    /// The keys of `[redis]` that lead weir to them.
    pub fn weir_config(&self) -> String {
        let urls = Vec::from_iter(self.servers.iter().map(Redis::url));
        format!("[redis]\nsentinels = {urls:?}\nmaster_name = {:?}\n", Self::MASTER_NAME)
    }

    /// Makes them name another server, and leaves the one before a master.
    pub fn appoint(&self, master: &Redis) {
        self.tell("REMOVE", "");
        self.monitor(master);
    }

    /// Waits until each knows the others and a replica, as a failover needs.
    pub fn await_acquaintance(&self) {
        let known = format!("slaves=1,sentinels={}", self.servers.len());
        wait_until("the sentinels to meet", || {
            self.servers.iter().all(|sentinel| sentinel.info("master0").ends_with(&known))
        });
    }

    /// Lets them replace a master that has died.
    pub fn lose_patience(&self) {
        self.tell("SET", "down-after-milliseconds 500 failover-timeout 2000");
    }

    fn monitor(&self, master: &Redis) {
        let quorum = self.servers.len() / 2 + 1;
        self.tell("MONITOR", &format!("127.0.0.1 {} {quorum}", master.public_port()));
        self.tell("SET", "down-after-milliseconds 600000");
    }

    fn tell(&self, verb: &str, rest: &str) {
        for sentinel in &self.servers {
            sentinel.run(format!("SENTINEL {verb} {} {rest}", Self::MASTER_NAME).trim_end());
        }
    }
}
