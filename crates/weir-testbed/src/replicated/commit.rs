//! Stops an INSERT's commit on its way from a replica to Keeper.

use super::replica::Replica;
use crate::relay::{HeldRequest, Trap};
use crate::wait::wait_until;

/// What precedes the part's name in an INSERT's entry of the replication log.
const GET: &str = "\nget\n";

/// A commit that is yet to be caught.
pub struct CommitTrap<'a> {
    log_path: String,
    traps: Vec<(&'a Replica, Trap)>,
}

/// A replica's request to Keeper to commit a new part, held.
pub struct HeldCommit<'a> {
    pub replica: &'a Replica,
    /// The part's name.
    pub part: String,
    log_path: String,
    request: HeldRequest,
}

impl<'a> CommitTrap<'a> {
    /// Catches the next part of `table` that any of these replicas commits. `table` is named as
    /// `database.table`, and may be the target of a view. The first replica must be running.
    #[track_caller]
    pub fn set(replicas: impl IntoIterator<Item = &'a Replica>, table: &str) -> Self {
        let replicas = Vec::from_iter(replicas);
        let log_path = format!("{}/log", replicas[0].keeper_path(table));
        let entry = format!("{log_path}/log-");
        let set = |replica: &'a Replica| (replica, replica.keeper_link.trap(&[&entry, GET]));
        Self { traps: replicas.into_iter().map(set).collect(), log_path }
    }

    #[track_caller]
    pub fn wait(self) -> HeldCommit<'a> {
        let mut caught = None;
        wait_until("a replica to commit a part", || {
            caught = self.traps.iter().find_map(|(replica, trap)| Some((*replica, trap.caught()?)));
            caught.is_some()
        });
        let (replica, request) = caught.expect("the wait has ended");
        let text = String::from_utf8_lossy(&request.bytes);
        let part = text.split_once(GET).and_then(|(_, rest)| rest.lines().next());
        let part = part.expect("the entry names no part").to_owned();
        HeldCommit { replica, part, log_path: self.log_path, request }
    }
}

impl HeldCommit<'_> {
    /// A query, for `default` on any replica, of how often the table's log has this part.
    pub fn times_committed_sql(&self) -> String {
        let Self { log_path, part, .. } = self;
        format!(
            "SELECT count() FROM system.zookeeper \
             WHERE path = '{log_path}' AND position(value, '{GET}{part}\n') > 0"
        )
    }

    /// Lets the commit go on.
    pub fn forward(self) {
        self.request.forward();
    }

    /// Closes the connection, and Keeper never sees the commit. The replica may reconnect at once,
    /// unless its `keeper_link` is closed.
    pub fn cut_before_keeper_has_it(self) {
        drop(self.request);
    }

    /// Closes the connection once Keeper has committed the part, and the replica never sees the
    /// reply.
    #[track_caller]
    pub fn cut_after_keeper_has_it(self) {
        // The reply names the entry that was made, and replies to other requests may come first.
        let entry = format!("{}/log-", self.log_path);
        let names_it = move |reply: &[u8]| String::from_utf8_lossy(reply).contains(&entry);
        drop(self.request.forward_and_hold_reply_if(names_it));
    }
}
