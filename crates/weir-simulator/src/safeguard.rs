//! The safeguards that a run can go without, to show that the checks notice.

/// Those that `proto/delivery.pml` models are named after the switch that removes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// No other INSERT shows in a process list.
    NoCheck,
    /// A replica that cannot be reached is not counted.
    SkipUnreachable,
    /// A block whose INSERT is gone goes out on a new one.
    Reopen,
    /// Keys that were read before Redis lost its data warm the slices after it.
    NoIncarnation,
    /// A lookup whose server is gone is put to its successor.
    NoIdentity,
    /// What one replica shows, all show.
    OneReplica,
    /// An INSERT succeeds with one copy.
    NoQuorum,
    /// An absent replica is excused while an INSERT may still live on it.
    NoAbsenceWait,
    /// An absent replica is excused while the others still lack its parts.
    NoAbsenceFetch,
    /// All parts have one name.
    NoPartNames,
    /// A correction goes while the view still counts the old row.
    NoRetraction,
    /// A gap counts as healed without a look.
    NoHealing,
    /// A view seems to take every row until an INSERT tries it.
    NoViewCheck,
    /// The change log shows no unfinished intent.
    NoIntent,
    /// The change log shows no deleted key.
    NoTombstone,
    /// The filter is warmed from the table alone.
    NoLogScan,
    /// Redis lacks the last record that was acknowledged.
    NoCopy,
    /// Redis has the journal's records, but not what is released, nor the outbox.
    NoCheckpoint,
    /// A former owner's checkpoints seem to succeed.
    NoFence,
}
