//! What a seed decides before the run starts.

use std::time::Duration;

use fastrand::Rng;
use weir_delivery::{DeliveryMode, KeyPolicy, Policy, Upsert};

use crate::fault::Fault;
use crate::row::Row;
use crate::safeguard::Safeguard;
use crate::step::Step;
use crate::time::Time;

const INSERT_LIFE: Duration = Duration::from_secs(20);
/// Some are over before anybody notices, and some outlast every timeout.
const EPISODES: [Time; 7] = [100, 1500, 7000, 16_000, 16_000, 28_000, 90_000];
/// What a value can make a constraint, a default or a view throw. No list of them is complete.
const REFUSAL_CODES: [&[i32]; 4] = [&[469], &[395, 6], &[32], &[32, 43, 469, 321, 70]];
/// More blocks than a run sends.
pub const WIDE_WINDOW: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Plain,
    /// Merges combine rows of different keys.
    Summing,
    Replacing,
    Versioned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    None,
    Timed,
    Sharded,
    VerifyAll,
}

/// `on_conflict`, with `deleted`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Upserts {
    pub merges: bool,
    pub versioned: bool,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub engine: Engine,
    pub key: Key,
    pub upserts: Option<Upserts>,
    pub partition_key: &'static str,
    pub sorting_key: &'static str,
    pub has_views: bool,
    /// Whether some rows break a constraint or make a view throw.
    pub bad_rows: bool,
    /// The error codes of those rows.
    pub refusal_codes: &'static [i32],
    /// How many blocks the table remembers, and how many the view's target does.
    pub window: usize,
    pub view_window: usize,
    pub merges: bool,
    /// One stands for a table that is not replicated.
    pub replicas: usize,
    /// Whether one address leads to a random replica. Otherwise each has its own.
    pub one_address: bool,
    pub instances: usize,
    pub redis: bool,
    /// `ack = "redis"`.
    pub adopts: bool,
    pub max_rows: usize,
    pub quota_bytes: u64,
    pub requests: usize,
    /// Whether clients wait for commits and flushes.
    pub clients_wait: bool,
    pub faults: Vec<Fault>,
    pub strikes: usize,
    /// How long a fault may last.
    pub episodes: &'static [Time],
    /// Whether a replica is replaced during a lookup, while it holds the only copy of a part.
    pub ambush: bool,
    /// Whether an operator pauses and, in a table without a key, tries one out.
    pub operated: bool,
    pub removed: Option<Safeguard>,
    /// Requests and faults at set times, besides the random ones.
    pub script: Vec<(Time, Step)>,
}

impl Scenario {
    /// Each run has a few kinds of fault, so that they meet each other often.
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let key = pick(rng, &[Key::None, Key::Timed, Key::Timed, Key::Sharded, Key::VerifyAll]);
        let engines = [Engine::Plain, Engine::Summing, Engine::Replacing, Engine::Versioned];
        let engine = pick(rng, &engines[..if key == Key::None { 2 } else { 4 }]);
        let sorting_key = match engine {
            Engine::Plain => pick(rng, &["time, id", "account"]),
            Engine::Summing => pick(rng, &["account", "account", "sipHash64(account)"]),
            Engine::Replacing | Engine::Versioned => "time, id",
        };
        let instances = pick(rng, &[1, 1, 2, 2, 3]);
        let needs_redis = instances > 1 && matches!(key, Key::Timed | Key::Sharded);
        Self {
            seed,
            engine,
            key,
            upserts: None,
            partition_key: pick(rng, &["day", "day", "", "sipHash64(day)"]),
            sorting_key,
            has_views: rng.bool(),
            bad_rows: rng.u8(..4) == 0,
            window: pick(rng, &[WIDE_WINDOW, WIDE_WINDOW, WIDE_WINDOW, 2, 0]),
            replicas: pick(rng, &[1, 2, 3, 3, 3, 3, 4]),
            one_address: rng.bool(),
            instances,
            redis: needs_redis || rng.bool(),
            adopts: false,
            max_rows: pick(rng, &[4, 1000, 1000]),
            quota_bytes: pick(rng, &[1000, 1 << 20, 1 << 20, 1 << 20]),
            requests: rng.usize(4..12),
            clients_wait: true,
            faults: (0..rng.usize(2..7)).map(|_| pick(rng, &Fault::ALL)).collect(),
            strikes: pick(rng, &[0, 2, 4, 4, 6, 6, 8, 12]),
            ambush: rng.u8(..8) == 0,
            episodes: &EPISODES,
            operated: false,
            removed: None,
            refusal_codes: pick(rng, &REFUSAL_CODES),
            view_window: pick(rng, &[WIDE_WINDOW, WIDE_WINDOW, 2, 0]),
            merges: rng.bool(),
            script: Vec::new(),
        }
    }

    /// One instance and a keyed table on three replicas, where only the script happens. A seed
    /// then decides no more than the timing.
    pub fn scripted(script: Vec<(Time, Step)>) -> Self {
        Self {
            seed: 0,
            engine: Engine::Plain,
            key: Key::Timed,
            upserts: None,
            partition_key: "day",
            sorting_key: "time, id",
            has_views: false,
            bad_rows: false,
            refusal_codes: &[469],
            window: WIDE_WINDOW,
            view_window: WIDE_WINDOW,
            merges: false,
            replicas: 3,
            one_address: false,
            instances: 1,
            redis: true,
            adopts: false,
            max_rows: 1000,
            quota_bytes: 1 << 20,
            requests: 0,
            clients_wait: true,
            faults: Vec::new(),
            strikes: 0,
            episodes: &EPISODES,
            ambush: false,
            operated: false,
            removed: None,
            script,
        }
    }

    /// The same world, with an operator at work in it.
    pub fn operated(seed: u64) -> Self {
        let plain = Self::new(seed);
        let key = if seed.is_multiple_of(2) && plain.engine == Engine::Plain {
            Key::None
        } else {
            plain.key
        };
        Self { operated: true, key, redis: plain.redis || plain.instances > 1, ..plain }
    }

    /// A table with `on_conflict`, whose clients change and delete a few keys over and over.
    pub fn upserted(seed: u64) -> Self {
        let (rng, mut plain) = (&mut Rng::with_seed(!seed), Self::new(seed));
        // These take values from stored rows, as no model of the changes would.
        plain.faults.retain(|fault| !matches!(fault, Fault::Exchange | Fault::ColumnMissing));
        plain.faults.push(Fault::Kill);
        let engine = pick(rng, &[Engine::Plain, Engine::Plain, Engine::Replacing]);
        Self {
            engine,
            key: pick(rng, &[Key::Timed, Key::Sharded, Key::Sharded, Key::VerifyAll]),
            upserts: Some(Upserts { merges: rng.bool(), versioned: rng.bool() }),
            sorting_key: if engine == Engine::Plain {
                pick(rng, &["time, id", "account"])
            } else {
                "time, id"
            },
            redis: plain.redis || plain.instances > 1,
            ..plain
        }
    }

    /// A journal in Redis, whose machine is lost or taken for dead. One table in three has
    /// `on_conflict`, and one has no key.
    pub fn adopted(seed: u64) -> Self {
        let mut plain = if seed.is_multiple_of(3) { Self::upserted(seed) } else { Self::new(seed) };
        if seed % 3 == 1 {
            (plain.key, plain.engine) = (Key::None, Engine::Plain);
        }
        plain.faults.extend([Fault::MachineLost, Fault::TakenForDead, Fault::TakenForDead]);
        plain.faults.push([Fault::RedisDown, Fault::RedisEmptied][seed as usize % 2]);
        // A former owner would answer the clients that wait, from disks that the audit cannot see.
        Self { adopts: true, redis: true, clients_wait: false, strikes: plain.strikes + 2, ..plain }
    }

    /// Whether a key comes and goes. Each id then has one content, so the rules for a table
    /// without a key hold throughout.
    pub(crate) fn tries_a_key(&self) -> bool {
        self.operated && self.key == Key::None && self.engine == Engine::Plain
    }

    /// Whether weir sends only the last of a key's rows in a block, as the server would store.
    pub(crate) fn collapses(&self) -> bool {
        self.has_views
            && self.partition_key.is_empty()
            && matches!(self.engine, Engine::Replacing | Engine::Versioned)
    }

    /// A row's partition, as it begins the names of parts.
    pub(crate) fn partition_id(&self, row: &Row) -> String {
        if self.partition_key.is_empty() { "all".into() } else { row.day.to_string() }
    }

    /// How many replicas must hold a row before weir may let go of it.
    pub(crate) fn copies(&self) -> usize {
        self.replicas.min(2)
    }

    /// `shadow` is set while a key is tried out.
    pub(crate) fn policy(&self, shadow: Option<bool>) -> Policy {
        let timed = self.key != Key::Sharded;
        let key = KeyPolicy {
            lookup: None,
            columns: ["id", "time"][..1 + usize::from(timed)]
                .iter()
                .map(|&column| column.into())
                .collect(),
            time: timed.then(|| "time".into()),
            time_unit: None,
            horizon: Duration::from_secs(86_400),
            verify_all: self.key == Key::VerifyAll,
            version: (self.engine == Engine::Versioned
                || self.upserts.is_some_and(|rule| rule.versioned))
            .then(|| "version".into()),
            ignore: Vec::new(),
            append_views: false,
            upsert: self.upserts.map(|Upserts { merges, .. }| Upsert {
                merges,
                deleted: Some("gone".into()),
                tombstone_ttl: Duration::from_secs(86_400),
            }),
            mirror_bytes: 1 << 20,
        };
        Policy {
            max_delay: Duration::from_secs(1),
            max_rows: self.max_rows,
            max_bytes: 1 << 20,
            quota_bytes: self.quota_bytes,
            insert_life: INSERT_LIFE,
            in_redis: self.adopts,
            mode: match shadow {
                None if self.key == Key::None => DeliveryMode::Unkeyed,
                Some(true) => DeliveryMode::Shadow(key),
                _ => DeliveryMode::Enforce(key),
            },
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
