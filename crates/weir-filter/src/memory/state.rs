//! The memory store's data and operations: step for step what the Lua scripts do in Redis.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::cache::{Cache, Weigh};
use crate::backend::{
    Exchange, Outcome, Prefix, READ_MAX, SHARD_TTL, SLICE_FINGERPRINTS_MAX, Scope, WAITER_TTL,
    bounded, random,
};

/// The first part is the table's number.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Slice(usize, i64),
    Memo(usize, [u8; 16]),
}

enum Value {
    Slice(Slice),
    Memo(Vec<u8>),
}

impl Weigh for Value {
    fn heap_bytes(&self) -> usize {
        match self {
            Value::Slice(slice) => slice.fingerprints.capacity() * size_of::<u64>(),
            Value::Memo(bytes) => bytes.len(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Heat {
    Cold,
    Warm,
    Overflowed,
}

struct Slice {
    heat: Heat,
    is_shard: bool,
    epoch: u64,
    incarnation: u64,
    fingerprints: Vec<u64>,
}

impl Slice {
    /// False if the slice has overflowed, now or before.
    fn append(&mut self, more: &[u64]) -> bool {
        let length = self.fingerprints.len() + more.len();
        if self.heat == Heat::Overflowed || length > SLICE_FINGERPRINTS_MAX {
            (self.heat, self.fingerprints) = (Heat::Overflowed, Vec::new());
            return false;
        }
        if length > self.fingerprints.capacity() {
            // Doubling would waste up to half of the budget.
            self.fingerprints.reserve_exact(more.len() + length / 8);
        }
        self.fingerprints.extend(more);
        true
    }

    fn exchange(
        &mut self,
        exchange: &Exchange,
        room: &mut usize,
        read_left: &mut usize,
    ) -> Outcome {
        let seen = exchange.seen.filter(|seen| seen.incarnation == self.incarnation);
        let tail = seen.map_or(0, |seen| seen.length)..self.fingerprints.len();
        if !self.append(&exchange.unseen) || (seen.is_none() && !self.append(&exchange.mirrored)) {
            return Outcome::Overflowed;
        }
        let (warm, length) = (self.heat == Heat::Warm, self.fingerprints.len());
        if length > *room {
            return Outcome::Unfit { warm };
        }
        if tail.len() > exchange.tail_max.min(*read_left) {
            return Outcome::Unread { warm };
        }
        *room -= length;
        *read_left -= tail.len();
        let now = Prefix { incarnation: self.incarnation, length };
        Outcome::Read { warm, tail: self.fingerprints[tail].to_vec(), now }
    }
}

struct Table {
    number: usize,
    epoch: u64,
    definition: Option<u64>,
    held_until: Instant,
    /// Owners and when their places lapse. The first holds the lease.
    queue: Vec<(u64, Instant)>,
}

/// A table's epoch once a call's scope has been checked.
#[derive(Clone, Copy)]
struct Epoch {
    table: usize,
    id: u64,
    held: bool,
}

pub struct State {
    tables: BTreeMap<String, Table>,
    cache: Cache<Key, Value>,
    now: Instant,
}

impl State {
    pub fn new(bytes_max: usize) -> Self {
        Self { tables: BTreeMap::new(), cache: Cache::new(bytes_max), now: Instant::now() }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.cache.bytes_max);
    }

    pub fn advance(&mut self, now: Instant) {
        self.now = now;
        self.cache.expire(now);
    }

    fn table(&mut self, name: &str) -> &mut Table {
        let (number, held_until) = (self.tables.len(), self.now);
        let new =
            || Table { number, epoch: random(), definition: None, held_until, queue: Vec::new() };
        self.tables.entry(name.to_owned()).or_insert_with(new)
    }

    fn enter(&mut self, scope: Scope<'_>) -> Epoch {
        let now = self.now;
        let table = self.table(scope.table);
        let definition = scope.definition.or(table.definition);
        let hold_lost = !scope.hold.is_zero() && table.held_until <= now;
        if definition != table.definition || hold_lost {
            (table.epoch, table.definition) = (random(), definition);
        }
        table.held_until = table.held_until.max(now + scope.hold);
        Epoch { table: table.number, id: table.epoch, held: table.held_until > now }
    }

    /// Works on a slice, unless it is missing or stale.
    fn with_slice<T>(
        &mut self,
        epoch: Epoch,
        slice: i64,
        work: impl FnOnce(&mut Slice) -> T,
    ) -> Option<T> {
        let key = Key::Slice(epoch.table, slice);
        let (Value::Slice(mut slice), mut expires) = self.cache.take(&key)? else { return None };
        if slice.epoch != epoch.id {
            return None;
        }
        let result = work(&mut slice);
        if slice.is_shard && slice.heat != Heat::Overflowed {
            expires = self.now + SHARD_TTL;
        }
        self.cache.put(key, Value::Slice(slice), expires);
        Some(result)
    }

    pub fn invalidate(&mut self, scope: Scope<'_>) {
        self.enter(scope);
        self.table(scope.table).epoch = random();
    }

    pub fn exchange(
        &mut self,
        scope: Scope<'_>,
        exchanges: &[Exchange],
        mut room: usize,
    ) -> Vec<Outcome> {
        let (epoch, mut read_left) = (self.enter(scope), READ_MAX);
        let exchange = |exchange: &Exchange| {
            let work = |slice: &mut Slice| slice.exchange(exchange, &mut room, &mut read_left);
            self.with_slice(epoch, exchange.slice, work).unwrap_or(Outcome::Absent)
        };
        exchanges.iter().map(exchange).collect()
    }

    pub fn begin(&mut self, scope: Scope<'_>, slices: &[(i64, Duration)]) -> Vec<Option<u64>> {
        let epoch = self.enter(scope);
        let if_cold = |slice: &mut Slice| (slice.heat == Heat::Cold).then_some(slice.incarnation);
        let begin = |&(slice, ttl): &(i64, Duration)| {
            let existing = self.with_slice(epoch, slice, if_cold);
            existing.unwrap_or_else(|| (!epoch.held).then(|| self.create(epoch, slice, ttl)))
        };
        slices.iter().map(begin).collect()
    }

    fn create(&mut self, epoch: Epoch, number: i64, ttl: Duration) -> u64 {
        let (is_shard, incarnation) = (ttl == Duration::MAX, random());
        let slice = Slice {
            heat: Heat::Cold,
            is_shard,
            epoch: epoch.id,
            incarnation,
            fingerprints: Vec::new(),
        };
        let expires = self.now + if is_shard { SHARD_TTL } else { bounded(ttl) };
        self.cache.put(Key::Slice(epoch.table, number), Value::Slice(slice), expires);
        incarnation
    }

    pub fn load(
        &mut self,
        scope: Scope<'_>,
        slice: i64,
        incarnation: u64,
        prints: &[u64],
        last: bool,
    ) -> bool {
        let epoch = self.enter(scope);
        let load = |slice: &mut Slice| {
            let same = slice.incarnation == incarnation;
            if same && slice.append(prints) && last {
                slice.heat = Heat::Warm;
            }
            same
        };
        self.with_slice(epoch, slice, load).unwrap_or(false)
    }

    pub fn compact(&mut self, scope: Scope<'_>, slice: i64) {
        let epoch = self.enter(scope);
        self.with_slice(epoch, slice, |slice| {
            if !slice.is_shard {
                slice.fingerprints.shrink_to_fit();
            }
        });
    }

    pub fn take_lease(&mut self, table: &str, owner: u64, ttl: Duration) -> bool {
        let now = self.now;
        let queue = &mut self.table(table).queue;
        queue.retain(|(_, lapses)| *lapses > now);
        let place = queue.iter().position(|(other, _)| *other == owner).unwrap_or_else(|| {
            queue.push((owner, now));
            queue.len() - 1
        });
        queue[place].1 = now + if place == 0 { ttl } else { WAITER_TTL };
        place == 0
    }

    pub fn end_lease(&mut self, table: &str, owner: u64) {
        self.table(table).queue.retain(|(other, _)| *other != owner);
    }

    pub fn remember(
        &mut self,
        table: &str,
        entries: &[([u8; 16], Vec<u8>)],
        ttl: Duration,
    ) -> Vec<Vec<u8>> {
        let table = self.table(table).number;
        let remember = |(id, offered): &([u8; 16], Vec<u8>)| {
            let key = Key::Memo(table, *id);
            let (value, expires) = match self.cache.take(&key) {
                Some((Value::Memo(standing), expires)) => (standing, expires),
                _ if offered.is_empty() => return Vec::new(),
                _ => (offered.clone(), self.now + ttl),
            };
            self.cache.put(key, Value::Memo(value.clone()), expires);
            value
        };
        entries.iter().map(remember).collect()
    }
}
