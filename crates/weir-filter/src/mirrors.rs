//! The mirrors of all of a store's filters, which share one budget.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::mirror::Mirror;

/// Outlasts a job that writes once a minute. Each further minute keeps another slice in memory,
/// which is 5 MB at 10,000 rows a second.
const IDLE_MAX: Duration = Duration::from_secs(90);
/// How many of a filter's slices may wait to be compacted. Those left out only keep spare room.
const RETIRED_MAX: usize = 1024;

/// A filter, by its owner's id, and one of its slices.
type Place = (u64, i64);

#[derive(Default)]
pub struct Mirrors(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each with the time of its last use.
    resting: BTreeMap<Place, (Mirror, Instant)>,
    /// Of the resting mirrors and the lent ones.
    bytes: usize,
    /// Per filter, the slices whose mirrors were dropped, and which have probably stopped growing.
    retired: BTreeMap<u64, VecDeque<i64>>,
}

/// Mirrors that a claim works on, and that nobody can drop meanwhile. They go back with the loan.
pub struct Loan<'a> {
    lender: &'a Mirrors,
    owner: u64,
    time: Instant,
    bytes: usize,
    pub mirrors: Vec<(i64, Mirror)>,
}

impl Mirrors {
    pub fn bytes(&self) -> usize {
        self.0.lock().bytes
    }

    /// A mirror for each slice, empty if there was none. An owner takes one loan at a time.
    pub fn lend(&self, owner: u64, slices: impl Iterator<Item = i64>, time: Instant) -> Loan<'_> {
        let (mut state, mut bytes) = (self.0.lock(), 0);
        let lend = |slice| {
            let kept = state.resting.remove(&(owner, slice)).map(|(mirror, _)| mirror);
            bytes += kept.as_ref().map_or(0, Mirror::bytes);
            (slice, kept.unwrap_or_default())
        };
        let mirrors = slices.map(lend).collect();
        Loan { lender: self, owner, time, bytes, mirrors }
    }

    /// Drops the idle mirrors, then the least recently used until the rest fit the budget.
    pub fn trim(&self, bytes_max: usize, now: Instant) {
        let mut state = self.0.lock();
        let is_idle = |used: Instant| now.duration_since(used) >= IDLE_MAX;
        let candidates = (state.resting.iter())
            .filter(|(_, (_, used))| state.bytes > bytes_max || is_idle(*used))
            .map(|(place, (mirror, used))| (*used, mirror.bytes(), place.1, place.0));
        let mut by_age = Vec::from_iter(candidates);
        by_age.sort_unstable();
        for (used, bytes, slice, owner) in by_age {
            if state.bytes <= bytes_max && !is_idle(used) {
                break;
            }
            state.resting.remove(&(owner, slice));
            state.bytes -= bytes;
            let retired = state.retired.entry(owner).or_default();
            // One that is dropped straight after its use has not stopped growing.
            if used < now && retired.len() < RETIRED_MAX && !retired.contains(&slice) {
                retired.push_back(slice);
            }
        }
    }

    /// One of the owner's slices that has fallen out of use.
    pub fn pop_retired(&self, owner: u64) -> Option<i64> {
        let State { resting, retired, .. } = &mut *self.0.lock();
        let retired = retired.get_mut(&owner)?;
        std::iter::from_fn(|| retired.pop_front())
            .find(|slice| !resting.contains_key(&(owner, *slice)))
    }

    /// Drops all that belongs to a filter.
    pub fn release(&self, owner: u64) {
        let State { resting, retired, bytes } = &mut *self.0.lock();
        retired.remove(&owner);
        let own = resting.extract_if((owner, i64::MIN)..=(owner, i64::MAX), |_, _| true);
        *bytes -= own.map(|(_, (mirror, _))| mirror.bytes()).sum::<usize>();
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut state = self.lender.0.lock();
        state.bytes -= self.bytes;
        for (slice, mirror) in self.mirrors.drain(..).filter(|(_, mirror)| mirror.is_useful) {
            state.bytes += mirror.bytes();
            state.resting.insert((self.owner, slice), (mirror, self.time));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::{Outcome, Prefix};

    /// Room for two of the mirrors below.
    const BUDGET: usize = 40_000;

    fn mirror_at(mirrors: &Mirrors, (owner, slice): Place, time: Instant) {
        let mut loan = mirrors.lend(owner, [slice].into_iter(), time);
        let mirror = &mut loan.mirrors[0].1;
        let (tail, now) = ((0..1000).collect(), Prefix { incarnation: 1, length: 1000 });
        mirror.absorb(mirror.plan(slice, Vec::new()), Outcome::Read { warm: true, tail, now });
        drop(loan);
        mirrors.trim(BUDGET, time);
    }

    fn kept(mirrors: &Mirrors) -> Vec<Place> {
        mirrors.0.lock().resting.keys().copied().collect()
    }

    #[test]
    fn the_least_recently_used_mirror_goes_first_whoever_owns_it() {
        let (mirrors, start) = (Mirrors::default(), Instant::now());
        for (second, place) in (0..).zip([(1, 1), (2, 1), (1, 1), (1, 3)]) {
            mirror_at(&mirrors, place, start + Duration::from_secs(second));
        }
        assert_eq!(kept(&mirrors), [(1, 1), (1, 3)]);
        assert_eq!([1, 2].map(|owner| mirrors.pop_retired(owner)), [None, Some(1)]);
        mirrors.release(1);
        assert_eq!(mirrors.bytes(), 0);
    }

    #[test]
    fn a_lent_mirror_counts_and_is_not_dropped() {
        let (mirrors, start) = (Mirrors::default(), Instant::now());
        mirror_at(&mirrors, (1, 1), start);
        let loan = mirrors.lend(1, [1].into_iter(), start);
        mirror_at(&mirrors, (2, 1), start + Duration::from_secs(1));
        mirror_at(&mirrors, (2, 2), start + Duration::from_secs(2));
        drop(loan);
        assert_eq!(kept(&mirrors), [(1, 1), (2, 2)]);
    }

    #[test]
    fn an_idle_mirror_is_dropped() {
        let (mirrors, start) = (Mirrors::default(), Instant::now());
        mirror_at(&mirrors, (1, 1), start);
        mirror_at(&mirrors, (1, 2), start + IDLE_MAX / 2);
        mirrors.trim(BUDGET, start + IDLE_MAX);
        assert_eq!(kept(&mirrors), [(1, 2)]);
    }
}
