//! Faults that lie in wait for the next INSERT that sends rows.

/// What an INSERT writes to, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Table,
    View,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    /// A retriable error, with nothing stored.
    Refuse,
    /// The table takes the rows, and the view runs out of memory.
    ViewFails,
    /// The INSERT runs to its end, and the connection breaks in place of the reply.
    LoseReply,
    /// The replica's connection to Keeper breaks while it commits a part.
    KeeperCut(Target, Commit, Outage),
}

/// What becomes of the request that commits a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    /// The connection broke before it, so the server knows that nothing is stored.
    NotSent,
    Dropped,
    /// Only the reply is lost.
    Applied,
    /// Keeper applies it some seconds after the server has stopped waiting for the reply.
    Late,
}

/// How long the replica stays without Keeper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// It reconnects at once, so an INSERT with the server's default retries succeeds.
    Brief,
    /// For longer than the INSERT may live.
    Long,
    /// Cut off from clients too, and for long enough to be left out of lookups.
    Isolated,
}
