//! The faults of the drill. Each strikes at a chosen step, and checks that it has had its effect.

use std::thread;
use std::time::Duration;

use weir_testbed::{HeldReply, HeldRequest, Relay, Replica, Weir, wait_until};

use super::drill::Drill;
use super::keeper::{await_answer, lose_the_commit, running_inserts_have_ended};
use super::tables::{TABLE, VIEW_TARGET, insert};
use crate::common::{MARK, counter, flush_locally, flushes, gauge, rows_counted};

/// Longer than the sender waits, and shorter than a replica does.
const SHORT_STALL: Duration = Duration::from_millis(1500);
const END_OF_STREAM: u8 = 5;
const REFUSALS_MAX: usize = 20;

/// A replica's word that an INSERT has succeeded, on its way through this front.
struct Success<'a> {
    front: usize,
    replica: &'a Replica,
    reply: HeldReply,
}

impl Drill {
    /// The INSERT gives up, and nothing is stored.
    pub fn freeze_keeper_before_the_commit(&self) {
        let (_, rows) = self.catch_rows();
        let replica = &self.shard.replicas[rows.target];
        let has_ended = running_inserts_have_ended(replica);
        self.shard.zookeeper.freeze();
        rows.forward();
        await_answer(replica, &has_ended, "1");
        self.shard.zookeeper.thaw();
        self.await_flow();
    }

    /// The INSERT outlives its client, which comes back meanwhile, and then it commits.
    pub fn stall_the_commit_until_its_client_has_left(&self) {
        let commit = self.shard.trap_commit(TABLE).wait();
        let (replica, times_committed) = (commit.replica, commit.times_committed_sql());
        let retries = self.sender.retries();
        self.shard.zookeeper.freeze();
        commit.forward();
        thread::scope(|scope| {
            scope.spawn(|| self.weirs.iter().for_each(Weir::restart));
            thread::sleep(SHORT_STALL);
            self.shard.zookeeper.thaw();
        });
        await_answer(replica, &times_committed, "1");
        assert!(!self.weirs.is_empty() || self.sender.retries() > retries, "no client left");
        self.await_flow();
    }

    /// The replica gives up its session, and Keeper commits the part after that.
    pub fn freeze_keeper_at_the_commit(&self) {
        let commit = self.shard.trap_commit(TABLE).wait();
        let (replica, times_committed) = (commit.replica, commit.times_committed_sql());
        let before = replica.sessions_lost();
        self.shard.zookeeper.freeze();
        commit.forward();
        wait_until("the replica to give up its session", || replica.sessions_lost() > before);
        self.shard.zookeeper.thaw();
        await_answer(replica, &times_committed, "1");
        self.await_flow();
    }

    /// The INSERT gives up and never commits, yet its replica shows the rows. Returns that replica.
    pub fn cut_off_keeper_and_lose_the_commit(&self) -> &Replica {
        let commit = self.shard.trap_commit(TABLE).wait();
        let times_committed = commit.times_committed_sql();
        let replica = lose_the_commit(commit);
        replica.keeper_link.reopen();
        await_answer(replica, &times_committed, "0");
        replica
    }

    /// The table has the rows, and their replica dies before the view has them. Returns that replica.
    pub fn kill_a_replica_between_the_table_and_the_view(&self) -> &Replica {
        let commit = self.shard.trap_commit(VIEW_TARGET).wait();
        let replica = commit.replica;
        replica.kill();
        commit.cut_before_keeper_has_it();
        replica
    }

    /// Waits for the uncommitted part's rows to be delivered, and restarts its replica if told to.
    pub fn restart_if_reported(&self, replica: &Replica) {
        wait_until("a report, or a flush", || {
            self.reports(replica) || self.weirs.iter().all(flushes)
        });
        if self.reports(replica) {
            replica.restart();
        }
        self.await_flow();
    }

    pub fn reports(&self, replica: &Replica) -> bool {
        let is_report = |line: &str| {
            line.contains("may never have been committed") && line.contains(replica.name)
        };
        self.weirs.iter().any(|weir| weir.log().lines().any(is_report))
    }

    /// The client hears of its success from a replica that is already dead. Returns that replica.
    pub fn kill_the_replica_that_has_just_answered(&self) -> &Replica {
        let Success { replica, reply, .. } = self.catch_success();
        replica.kill();
        reply.forward();
        for weir in &self.weirs {
            let before = counter(weir, "blocks");
            // The first may be the block that was just answered.
            wait_until("new rows to go elsewhere", || counter(weir, "blocks") > before + 1);
        }
        replica
    }

    /// The INSERT succeeds, and its client sees the connection close.
    pub fn swallow_a_reply(&self) {
        let Success { front, reply, .. } = self.catch_success();
        let failures = || match self.weirs.get(front) {
            Some(weir) => counter(weir, "delivery_failures"),
            None => self.sender.retries(),
        };
        let before = failures();
        drop(reply);
        wait_until("the client to miss its reply", || failures() > before);
        self.await_flow();
    }

    /// The rows are in the table, and still in its journal.
    pub fn kill_a_weir_before_it_hears_of_a_commit(&self) {
        let Success { front, reply, .. } = self.catch_success();
        let weir = &self.weirs[front];
        weir.kill();
        drop(reply);
        weir.restart();
        wait_until("it to find its rows stored", || rows_counted(weir, "duplicate") > 0);
        self.await_flow();
    }

    /// It has the lease and an open INSERT. Its rows are late, and the other weir gets them too.
    pub fn freeze_a_weir_in_its_attempt(&self) {
        let (front, rows) = self.catch_rows();
        let (frozen, other) = (&self.weirs[front], &self.weirs[1 - front]);
        let replica = &self.shard.replicas[rows.target];
        let has_ended = running_inserts_have_ended(replica);
        frozen.freeze();
        self.replay_to(other);
        assert_eq!(replica.query(&has_ended), "1", "its INSERT never ended");
        rows.forward();
        frozen.thaw();
        self.await_flow();
    }

    pub fn empty_redis(&self) {
        assert_ne!(self.redis.command(&["DBSIZE"]), "0");
        self.redis.command(&["FLUSHALL"]);
        self.weirs.iter().for_each(|weir| self.replay_to(weir));
    }

    pub fn restart_redis(&self) {
        self.redis.kill();
        for weir in &self.weirs {
            wait_until("delivery to wait for Redis", || gauge(weir, "delivery_trouble") == 1);
        }
        self.redis.restart();
        self.weirs.iter().for_each(|weir| self.replay_to(weir));
    }

    /// Sends all rows again with other boundaries, as a restarted task does, and waits until they
    /// are settled.
    pub fn replay_to(&self, weir: &Weir) {
        let (before, ids) = (counter(weir, "lookups"), self.sender.ids());
        insert(weir, ids);
        flush_locally(weir);
        assert!(counter(weir, "lookups") > before, "nothing was looked up");
    }

    /// Holds an INSERT's rows on their way to a replica. Also says whose they are.
    fn catch_rows(&self) -> (usize, HeldRequest) {
        match self.weirs.is_empty() {
            true => catch([&self.shard.http_front].into_iter(), &[MARK]),
            false => catch(self.native_fronts.iter(), &[MARK]),
        }
    }

    fn catch_success(&self) -> Success<'_> {
        for _ in 0..REFUSALS_MAX {
            let (front, rows) = self.catch_rows();
            let replica = &self.shard.replicas[rows.target];
            // Over the native protocol, the server reports its progress before the outcome.
            let reply =
                rows.forward_and_hold_reply_if(|bytes| is_success(bytes) || is_error(bytes));
            if !is_error(&reply.bytes) {
                return Success { front, replica, reply };
            }
            reply.forward();
        }
        panic!("no INSERT succeeds");
    }
}

fn is_success(reply: &[u8]) -> bool {
    reply.ends_with(&[END_OF_STREAM]) || reply.starts_with(b"HTTP/1.1 200")
}

fn is_error(reply: &[u8]) -> bool {
    String::from_utf8_lossy(reply).contains("DB::Exception")
}

/// The first such request on any of the relays, and that relay's index.
fn catch<'a>(relays: impl Iterator<Item = &'a Relay>, needles: &[&str]) -> (usize, HeldRequest) {
    let traps = Vec::from_iter(relays.map(|relay| relay.trap(needles)));
    let mut caught = None;
    wait_until(&format!("a request with {needles:?}"), || {
        caught = traps.iter().enumerate().find_map(|(index, trap)| Some((index, trap.caught()?)));
        caught.is_some()
    });
    caught.expect("the wait has ended")
}
