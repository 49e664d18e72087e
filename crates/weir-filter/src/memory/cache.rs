//! Values that expire, within a budget that evicts the least recently used.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

/// An estimate of what the three trees spend on an entry.
const ENTRY_BYTES: usize = 384;

pub trait Weigh {
    fn heap_bytes(&self) -> usize;
}

struct Entry<V> {
    value: V,
    expires: Instant,
    used: u64,
}

pub struct Cache<K, V> {
    entries: BTreeMap<K, Entry<V>>,
    by_use: BTreeMap<u64, K>,
    by_expiry: BTreeSet<(Instant, u64)>,
    uses: u64,
    bytes: usize,
    pub bytes_max: usize,
}

impl<K: Ord + Clone, V: Weigh> Cache<K, V> {
    pub fn new(bytes_max: usize) -> Self {
        let (entries, by_use, by_expiry) = Default::default();
        Self { entries, by_use, by_expiry, uses: 0, bytes: 0, bytes_max }
    }

    /// Removes a value, to be put back after use, and gives its expiry.
    pub fn take(&mut self, key: &K) -> Option<(V, Instant)> {
        let Entry { value, expires, used } = self.entries.remove(key)?;
        self.by_use.remove(&used);
        self.by_expiry.remove(&(expires, used));
        self.bytes -= ENTRY_BYTES + value.heap_bytes();
        Some((value, expires))
    }

    /// Stores a value under a key that has none. One that exceeds the whole budget is dropped.
    pub fn put(&mut self, key: K, value: V, expires: Instant) {
        let bytes = ENTRY_BYTES + value.heap_bytes();
        if bytes > self.bytes_max {
            return;
        }
        while self.bytes + bytes > self.bytes_max
            && let Some((_, oldest)) = self.by_use.pop_first()
        {
            self.take(&oldest);
        }
        self.bytes += bytes;
        self.uses += 1;
        self.by_use.insert(self.uses, key.clone());
        self.by_expiry.insert((expires, self.uses));
        self.entries.insert(key, Entry { value, expires, used: self.uses });
    }

    pub fn expire(&mut self, now: Instant) {
        while let Some(&(expires, used)) = self.by_expiry.first()
            && expires <= now
        {
            self.take(&self.by_use[&used].clone());
        }
    }
}
