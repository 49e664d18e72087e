//! Keeps a cache within its size, at the cost of whoever fills it.
//!
//! Refusals are not cached, so a made-up user or table takes memory only while ClickHouse is being
//! asked.

use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use super::key::Key;
use super::usage::Usage;
use super::{Cache, FRESH};

pub const BYTES_MAX: usize = 32 << 20;
/// One INSERT looks at an answer up to three times.
const USES_OF_ONE_REQUEST: u32 = 3;

impl<V> Cache<V> {
    /// Drops expired answers and, past the size, those of the user who holds the most: first the
    /// ones that served a single request, then the least recently used.
    pub(super) fn evict(&self) {
        let mut total = 0;
        self.slots.retain(|_, slot| {
            let cached = slot.cached();
            let live =
                cached.as_ref().filter(|cached| cached.asked.elapsed() < self.grace.max(FRESH));
            total += live.map_or(0, |cached| cached.usage.bytes);
            live.is_some() || Arc::strong_count(slot) > 1
        });
        if total <= BYTES_MAX {
            return;
        }
        let mut users = self.by_user();
        let mut heaviest: BinaryHeap<(usize, usize)> = (users.iter().enumerate())
            .map(|(at, held)| (held.iter().map(|held| held.bytes).sum(), at))
            .collect();
        while total > BYTES_MAX / 8 * 7
            && let Some((bytes, at)) = heaviest.pop()
            && let Some(held) = users[at].pop()
        {
            self.slots.remove(&held.key);
            total = total.saturating_sub(held.bytes);
            heaviest.push((bytes - held.bytes, at));
        }
    }

    /// Each user's answers, with the one to drop first at the end.
    fn by_user(&self) -> Vec<Vec<Held>> {
        let mut users = HashMap::<_, Vec<_>>::new();
        for slot in &self.slots {
            if let Some(Usage { user, bytes, uses, used }) =
                slot.cached().as_ref().map(|k| &k.usage)
            {
                let worth = (*uses > USES_OF_ONE_REQUEST, *used);
                let held = Held { key: *slot.key(), bytes: *bytes, worth };
                users.entry(user.clone()).or_default().push(held);
            }
        }
        let mut users: Vec<_> = users.into_values().collect();
        for held in &mut users {
            held.sort_unstable_by_key(|held| std::cmp::Reverse(held.worth));
        }
        users
    }
}

struct Held {
    key: Key,
    bytes: usize,
    worth: (bool, Instant),
}
