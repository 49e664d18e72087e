//! The kinds of fault.

use crate::servers::{Commit, Outage, Target, Trap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Shutdown,
    Kill,
    PowerCut,
    /// A crash a few writes from now, in the middle of whatever the disk is doing.
    DiskHalts,
    DiskFull,
    FsyncFails,
    Freeze,
    /// With its disks. An heir adopts the journal.
    MachineLost,
    /// An heir adopts the journal of a process that is only frozen.
    TakenForDead,

    Reset,
    SlowPacket,
    /// Between one instance and one replica.
    CutLink,

    ReplicaRestarts,
    ReplicaIsolated,
    ReplicaReadOnly,
    ReplicaLags,
    AllLag,
    KeeperStalls,
    InsertKilled,
    Trap(Trap),
    /// By an empty one of the same name.
    ReplicaReplaced,
    ReplicaDownForGood,

    RedisDown,
    RedisEmptied,

    Exchange,
    TableMissing,
    ColumnMissing,
    ColumnWidened,
    ColumnAdded,
}

impl Fault {
    pub(crate) const ALL: [Self; 38] = [
        Self::Shutdown,
        Self::Kill,
        Self::PowerCut,
        Self::DiskHalts,
        Self::DiskFull,
        Self::FsyncFails,
        Self::Freeze,
        Self::Reset,
        Self::SlowPacket,
        Self::CutLink,
        Self::ReplicaRestarts,
        Self::ReplicaIsolated,
        Self::ReplicaReadOnly,
        Self::ReplicaLags,
        Self::AllLag,
        Self::KeeperStalls,
        Self::InsertKilled,
        Self::Trap(Trap::Refuse),
        Self::Trap(Trap::LoseReply),
        Self::cut(Target::Table, Commit::Applied, Outage::Brief),
        Self::cut(Target::Table, Commit::Dropped, Outage::Brief),
        Self::cut(Target::Table, Commit::Late, Outage::Long),
        Self::cut(Target::Table, Commit::Dropped, Outage::Long),
        Self::cut(Target::Table, Commit::Dropped, Outage::Isolated),
        Self::cut(Target::View, Commit::NotSent, Outage::Brief),
        Self::cut(Target::View, Commit::Dropped, Outage::Brief),
        Self::cut(Target::View, Commit::Late, Outage::Brief),
        Self::cut(Target::View, Commit::Dropped, Outage::Long),
        Self::Trap(Trap::ViewFails),
        Self::ReplicaReplaced,
        Self::ReplicaDownForGood,
        Self::RedisDown,
        Self::RedisEmptied,
        Self::Exchange,
        Self::TableMissing,
        Self::ColumnMissing,
        Self::ColumnWidened,
        Self::ColumnAdded,
    ];

    pub const fn cut(target: Target, commit: Commit, outage: Outage) -> Self {
        Self::Trap(Trap::KeeperCut(target, commit, outage))
    }

    pub(crate) fn replicas_needed(self) -> usize {
        match self {
            Self::ReplicaDownForGood => 3,
            Self::ReplicaReadOnly | Self::ReplicaReplaced => 2,
            Self::Trap(Trap::KeeperCut(..)) => 2,
            _ => 1,
        }
    }
}
