//! A local copy of one slice, and the choice of when to bring it up to date.
//!
//! A mirror holds exactly a prefix of one incarnation, and changes only once a reply has arrived.
//! After a lost reply the next claim finds the lost one's fingerprints in the unseen tail.

use crate::backend::{Exchange, Outcome, Prefix};
use crate::fingerprint_set::FingerprintSet;

/// What a fingerprint takes of the mirrors' budget: eight bytes, and as many again while its slice
/// is read or grows.
pub const FINGERPRINT_BYTES: usize = 16;
const MIRROR_BYTES: usize = 256;
/// A tail is worth reading up to this many fingerprints per claim, and per fingerprint claimed.
const TAIL_PER_CLAIM: usize = 8192;
const TAIL_PER_FINGERPRINT: usize = 64;

/// The longest tail that costs less to read than looking up this many keys.
pub fn tail_worth(fingerprints: usize) -> usize {
    TAIL_PER_CLAIM + TAIL_PER_FINGERPRINT * fingerprints
}

#[derive(Default)]
pub struct Mirror {
    seen: Option<Prefix>,
    fingerprints: FingerprintSet,
    /// How long a tail the claims that skipped a read would have justified. It adds up, so that a
    /// slice in steady use is read in the end, however small its claims are.
    credit: usize,
    /// False for a slice that is missing or has overflowed, of which nothing need be kept.
    pub is_useful: bool,
}

/// What a claim learned about one slice.
pub struct Verdict {
    pub warm: bool,
    /// Ascending.
    pub new: Vec<u64>,
}

impl Mirror {
    pub fn bytes(&self) -> usize {
        MIRROR_BYTES + self.fingerprints.len() * FINGERPRINT_BYTES
    }

    pub fn plan(&self, slice: i64, mut fingerprints: Vec<u64>) -> Exchange {
        fingerprints.sort_unstable();
        fingerprints.dedup();
        let tail_max = tail_worth(fingerprints.len()) + self.credit;
        let mut is_mirrored = self.fingerprints.finder();
        let mirrored = fingerprints.extract_if(.., |print| is_mirrored(*print)).collect();
        Exchange { slice, seen: self.seen, tail_max, unseen: fingerprints, mirrored }
    }

    /// Takes in the outcome of the exchange that it has just planned.
    pub fn absorb(&mut self, exchange: Exchange, outcome: Outcome) -> Verdict {
        let all_suspect = |warm| Verdict { warm, new: Vec::new() };
        self.is_useful = !matches!(outcome, Outcome::Absent | Outcome::Overflowed);
        match outcome {
            Outcome::Absent => all_suspect(false),
            Outcome::Overflowed => all_suspect(true),
            Outcome::Unfit { warm } => {
                *self = Self { is_useful: true, ..Self::default() };
                all_suspect(warm)
            }
            Outcome::Unread { warm } => {
                self.credit = exchange.tail_max;
                all_suspect(warm)
            }
            Outcome::Read { warm, tail, now } => {
                let new = self.advance(exchange, tail, now);
                if warm { Verdict { warm, new } } else { all_suspect(false) }
            }
        }
    }

    /// Follows the slice to `now`, and returns the claimed fingerprints that it had lacked.
    fn advance(&mut self, exchange: Exchange, mut tail: Vec<u64>, now: Prefix) -> Vec<u64> {
        let mut appended = exchange.unseen;
        if self.seen.is_none_or(|seen| seen.incarnation != now.incarnation) {
            self.fingerprints = FingerprintSet::default();
            appended.extend(exchange.mirrored);
            appended.sort_unstable();
        }
        (self.seen, self.credit) = (Some(now), 0);
        tail.sort_unstable();
        tail.dedup();
        let mut is_mirrored = self.fingerprints.finder();
        tail.retain(move |print| !is_mirrored(*print));
        // The plan has already left out what the mirror held.
        appended.retain(|print| tail.binary_search(print).is_err());
        self.fingerprints.add(&tail);
        self.fingerprints.add(&appended);
        appended
    }
}

impl Verdict {
    /// Says of each fingerprint whether it is new. `granted` has a place for each of [`Self::new`],
    /// and sees to it that none is new twice.
    pub fn grant(&self, fingerprints: &[u64], granted: &mut [bool]) -> Vec<bool> {
        let mut next = 0;
        let is_new = |print: &u64| {
            // Claims mostly come in order, and are mostly new.
            let found = match self.new.get(next) {
                Some(expected) if expected == print => Ok(next),
                _ => self.new.binary_search(print),
            };
            found.is_ok_and(|at| {
                next = at + 1;
                !std::mem::replace(&mut granted[at], true)
            })
        };
        fingerprints.iter().map(is_new).collect()
    }
}
