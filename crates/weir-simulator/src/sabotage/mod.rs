//! Takes one safeguard away, with no switch in weir itself, to show that the checks notice.

mod saboteur;

pub(crate) use self::saboteur::Saboteur;
use crate::fault::Fault;
use crate::safeguard::Safeguard;
use crate::scenario::{Engine, Key, Scenario, Upserts};
use crate::servers::{Commit, Outage, Target};

impl Safeguard {
    /// A scenario with the faults that this safeguard is there for. It is still in place.
    pub fn trial(self, seed: u64) -> Scenario {
        use Fault::*;
        let uncommitted = |outage| Fault::cut(Target::Table, Commit::Dropped, outage);
        let faults = match self {
            Self::NoCheck => vec![KeeperStalls, Reset, Kill],
            Self::SkipUnreachable => vec![AllLag, CutLink, KeeperStalls],
            Self::Reopen => vec![Freeze],
            Self::NoIncarnation => vec![RedisEmptied],
            Self::NoIdentity => vec![AllLag, AllLag, ReplicaReadOnly],
            Self::OneReplica => vec![uncommitted(Outage::Long)],
            Self::NoQuorum => vec![AllLag, ReplicaReplaced],
            Self::NoAbsenceWait => vec![ReplicaIsolated],
            Self::NoPartNames => vec![uncommitted(Outage::Long), uncommitted(Outage::Isolated)],
            Self::NoAbsenceFetch => vec![AllLag, ReplicaRestarts],
            Self::NoHealing => vec![Fault::cut(Target::Table, Commit::Applied, Outage::Long)],
            Self::NoRetraction | Self::NoViewCheck => vec![SlowPacket],
            Self::NoCopy | Self::NoCheckpoint | Self::NoFence => {
                let faults = vec![if self == Self::NoFence { TakenForDead } else { MachineLost }];
                let (key, engine, window) = (Key::None, Engine::Plain, 0);
                let plain =
                    Scenario { key, engine, window, upserts: None, ..Scenario::adopted(seed) };
                return Scenario { faults, strikes: 8, sorting_key: "time, id", ..plain };
            }
            Self::NoIntent | Self::NoTombstone | Self::NoLogScan => {
                let (merges, faults) = (self == Self::NoIntent, vec![Kill, RedisEmptied]);
                let upserts = Some(Upserts { merges, versioned: !merges });
                return Scenario { upserts, faults, strikes: 8, ..Scenario::upserted(seed) };
            }
        };
        let usual = Scenario::new(seed);
        Scenario {
            episodes: if self == Self::NoAbsenceWait { &[150_000] } else { usual.episodes },
            engine: if self == Self::NoRetraction { Engine::Versioned } else { Engine::Plain },
            key: if self == Self::NoIncarnation { Key::Sharded } else { Key::VerifyAll },
            replicas: 3,
            one_address: false,
            ambush: self == Self::NoIdentity,
            instances: if self == Self::NoViewCheck { 1 } else { 2 },
            redis: true,
            has_views: matches!(self, Self::NoRetraction | Self::NoHealing | Self::NoViewCheck),
            bad_rows: self == Self::NoViewCheck,
            clients_wait: false,
            strikes: match self {
                Self::NoViewCheck => 0,
                Self::NoAbsenceWait => 1,
                _ => 8,
            },
            faults,
            ..usual
        }
    }

    pub fn removed_from(self, scenario: Scenario) -> Scenario {
        Scenario { removed: Some(self), ..scenario }
    }
}
