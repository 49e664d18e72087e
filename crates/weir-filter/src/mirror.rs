//! Local copies of the slices in use, and the choice of when to bring one up to date.
//!
//! A mirror holds exactly a prefix of one incarnation, and changes only once a reply has arrived.
//! After a lost reply the next claim finds the lost one's fingerprints in the unseen tail.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::backend::{Exchange, Outcome, Prefix};

const IDLE_MAX: Duration = Duration::from_secs(5 * 60);
/// A hash set at its emptiest: nine bytes a bucket, seven of sixteen buckets in use.
const FINGERPRINT_BYTES: usize = 21;
const MIRROR_BYTES: usize = 256;
/// How many slices may wait to be compacted. Those left out only keep some spare room.
const RETIRED_MAX: usize = 1024;
/// A tail is worth reading up to this many fingerprints per claim, and per fingerprint claimed.
const TAIL_PER_CLAIM: usize = 8192;
const TAIL_PER_FINGERPRINT: usize = 64;

/// The longest tail that costs less to read than looking up this many keys.
pub fn tail_worth(fingerprints: usize) -> usize {
    TAIL_PER_CLAIM + TAIL_PER_FINGERPRINT * fingerprints
}

struct Mirror {
    seen: Option<Prefix>,
    fingerprints: HashSet<u64>,
    /// The worth of the claims that went unread. It adds up, so that a slice in steady use is
    /// read in the end, however small its claims are.
    credit: usize,
    used: Instant,
}

impl Mirror {
    fn new(now: Instant) -> Self {
        Self { seen: None, fingerprints: HashSet::new(), credit: 0, used: now }
    }

    fn bytes(&self) -> usize {
        MIRROR_BYTES + self.fingerprints.len() * FINGERPRINT_BYTES
    }

    /// Follows the slice to `now`, and returns the claimed fingerprints that it had lacked.
    fn advance(&mut self, exchange: Exchange, tail: Vec<u64>, now: Prefix) -> HashSet<u64> {
        let mut appended = exchange.unseen;
        if self.seen.is_none_or(|seen| seen.incarnation != now.incarnation) {
            self.fingerprints = HashSet::new();
            appended.extend(exchange.mirrored);
        }
        (self.seen, self.credit) = (Some(now), 0);
        self.fingerprints.extend(tail);
        let lacked =
            appended.into_iter().filter(|print| self.fingerprints.insert(*print)).collect();
        // A tail full of repeats reserves more than it fills.
        self.fingerprints.shrink_to_fit();
        lacked
    }
}

/// What a claim learned about one slice.
pub struct Verdict {
    pub warm: bool,
    pub new: HashSet<u64>,
}

pub struct Mirrors {
    slices: BTreeMap<i64, Mirror>,
    /// Slices whose mirrors were dropped, and which have probably stopped growing.
    retired: VecDeque<i64>,
    bytes_max: usize,
}

impl Mirrors {
    pub fn new(bytes_max: usize) -> Self {
        Self { slices: BTreeMap::new(), retired: VecDeque::new(), bytes_max }
    }

    /// How many fingerprints the budget holds.
    pub fn room(&self) -> usize {
        self.bytes_max / FINGERPRINT_BYTES
    }

    pub fn plan(&self, slice: i64, mut fingerprints: Vec<u64>) -> Exchange {
        fingerprints.sort_unstable();
        fingerprints.dedup();
        let mirror = self.slices.get(&slice);
        let tail_max = tail_worth(fingerprints.len()) + mirror.map_or(0, |mirror| mirror.credit);
        let is_mirrored = |print: &u64| mirror.is_some_and(|m| m.fingerprints.contains(print));
        let (mirrored, unseen) = fingerprints.into_iter().partition(is_mirrored);
        Exchange { slice, seen: mirror.and_then(|mirror| mirror.seen), tail_max, unseen, mirrored }
    }

    /// Takes in the outcome of a planned exchange. The slice's mirror must not have changed since.
    pub fn absorb(&mut self, exchange: Exchange, outcome: Outcome, time: Instant) -> Verdict {
        let slice = exchange.slice;
        let mut mirror = self.slices.remove(&slice).unwrap_or_else(|| Mirror::new(time));
        let all_suspect = |warm| Verdict { warm, new: HashSet::new() };
        let verdict = match outcome {
            Outcome::Absent => return all_suspect(false),
            Outcome::Overflowed => return all_suspect(true),
            Outcome::Unfit { warm } => {
                mirror = Mirror::new(time);
                all_suspect(warm)
            }
            Outcome::Unread { warm } => {
                mirror.credit = exchange.tail_max;
                all_suspect(warm)
            }
            Outcome::Read { warm, tail, now } => {
                let new = mirror.advance(exchange, tail, now);
                if warm { Verdict { warm, new } } else { all_suspect(false) }
            }
        };
        self.slices.insert(slice, Mirror { used: time, ..mirror });
        verdict
    }

    /// Drops the idle mirrors, then the least recently used until the rest fit the budget.
    pub fn trim(&mut self, now: Instant) {
        let mut bytes: usize = self.slices.values().map(Mirror::bytes).sum();
        let mut by_age: Vec<_> =
            self.slices.iter().map(|(slice, m)| (m.used, m.bytes(), *slice)).collect();
        by_age.sort_unstable();
        for (used, freed, slice) in by_age {
            if bytes > self.bytes_max || now.duration_since(used) >= IDLE_MAX {
                self.slices.remove(&slice);
                bytes -= freed;
                // One that is dropped straight after its use has not stopped growing.
                if used < now && self.retired.len() < RETIRED_MAX {
                    self.retired.push_back(slice);
                }
            }
        }
    }

    /// A slice that has fallen out of use.
    pub fn pop_retired(&mut self) -> Option<i64> {
        std::iter::from_fn(|| self.retired.pop_front())
            .find(|slice| !self.slices.contains_key(slice))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mirror_of(mirrors: &mut Mirrors, slice: i64, length: usize, time: Instant) {
        let exchange = mirrors.plan(slice, Vec::new());
        let (tail, now) = ((0..length as u64).collect(), Prefix { incarnation: 1, length });
        mirrors.absorb(exchange, Outcome::Read { warm: true, tail, now }, time);
        mirrors.trim(time);
    }

    fn kept(mirrors: &Mirrors) -> Vec<i64> {
        mirrors.slices.keys().copied().collect()
    }

    #[test]
    fn the_least_recently_used_mirror_goes_first() {
        let (mut mirrors, start) = (Mirrors::new(50_000), Instant::now());
        for (second, slice) in (0..).zip([1, 2, 1, 3]) {
            mirror_of(&mut mirrors, slice, 1000, start + Duration::from_secs(second));
        }
        assert_eq!(kept(&mirrors), [1, 3]);
    }

    #[test]
    fn an_idle_mirror_is_dropped() {
        let (mut mirrors, start) = (Mirrors::new(1 << 20), Instant::now());
        mirror_of(&mut mirrors, 1, 10, start);
        mirror_of(&mut mirrors, 2, 10, start + IDLE_MAX / 2);
        mirrors.trim(start + IDLE_MAX);
        assert_eq!(kept(&mirrors), [2]);
    }
}
