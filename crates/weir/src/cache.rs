//! ClickHouse's answers, kept for a short while, and for longer while it does not answer.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dashmap::DashMap;
use tokio::time::Instant;

use crate::refusal::Refusal;

/// A revoked grant or a changed password takes effect within this time.
const FRESH: Duration = Duration::from_secs(30);
/// From this age one caller asks again, while the others go on with the old answer.
const RENEW: Duration = Duration::from_secs(25);
/// How long a caller waits for a new answer when an old one can stand in.
const RENEWAL_TIME_MAX: Duration = Duration::from_secs(2);
const OUTAGE_RETRY: Duration = Duration::from_secs(5);
const ENTRIES_MAX: usize = 4096;

/// A keyed hash of everything that the answer depends on. It may cover a password.
pub type Key = blake3::Hash;

pub struct Cache<V> {
    slots: DashMap<Key, Arc<Slot<V>>>,
    grace: Duration,
}

struct Slot<V> {
    known: Mutex<Option<Known<V>>>,
    asking: tokio::sync::Mutex<()>,
}

struct Known<V> {
    value: Arc<V>,
    asked: Instant,
    /// When the last renewal met an outage.
    failed: Option<Instant>,
}

enum Standing<V> {
    Good(Arc<V>),
    /// Usable, if somebody else is already asking.
    Due(Arc<V>),
    /// Usable only if ClickHouse does not answer.
    Stale(Arc<V>),
    Unknown,
}

impl<V> Cache<V> {
    /// Through an outage, an answer lasts for `grace` from when it was given.
    pub fn new(grace: Duration) -> Self {
        Self { slots: DashMap::new(), grace }
    }

    /// An answer counts as fresh only if `current` accepts it and the time that it was asked for.
    pub async fn get(
        &self,
        key: Key,
        current: impl Fn(&V, Instant) -> bool,
        ask: impl Future<Output = Result<V, Refusal>>,
    ) -> Result<Arc<V>, Refusal> {
        let slot = self.slot(key);
        let _asking = match self.standing(&slot, &current) {
            Standing::Good(value) => return Ok(value),
            Standing::Due(value) => match slot.asking.try_lock() {
                Ok(turn) => turn,
                Err(_) => return Ok(value),
            },
            Standing::Stale(_) | Standing::Unknown => slot.asking.lock().await,
        };
        let asked = Instant::now();
        let (answer, fallback) = match self.standing(&slot, &current) {
            Standing::Good(value) => return Ok(value),
            Standing::Unknown => (ask.await, None),
            Standing::Due(old) | Standing::Stale(old) => {
                let answer = tokio::time::timeout(RENEWAL_TIME_MAX, ask).await;
                (answer.map_err(Refusal::unreachable).flatten(), Some(old))
            }
        };
        match (answer.map(Arc::new), fallback) {
            (Ok(value), _) => {
                *slot.known() = Some(Known { value: value.clone(), asked, failed: None });
                Ok(value)
            }
            (Err(refusal), Some(old)) if refusal.is_outage() => {
                slot.known().iter_mut().for_each(|known| known.failed = Some(Instant::now()));
                Ok(old)
            }
            (Err(refusal), _) => {
                *slot.known() = None;
                self.slots.remove(&key);
                Err(refusal)
            }
        }
    }

    fn standing(&self, slot: &Slot<V>, current: impl Fn(&V, Instant) -> bool) -> Standing<V> {
        let Some(Known { value, asked, failed }) = &*slot.known() else { return Standing::Unknown };
        let (age, current) = (asked.elapsed(), current(value, failed.unwrap_or(*asked)));
        match failed {
            None if current && age < RENEW => Standing::Good(value.clone()),
            _ if age >= self.grace && !(current && age < FRESH) => Standing::Unknown,
            Some(failed) if failed.elapsed() < OUTAGE_RETRY && current => {
                Standing::Good(value.clone())
            }
            Some(_) if current => Standing::Due(value.clone()),
            None if current && age < FRESH => Standing::Due(value.clone()),
            _ => Standing::Stale(value.clone()),
        }
    }

    fn slot(&self, key: Key) -> Arc<Slot<V>> {
        if let Some(slot) = self.slots.get(&key) {
            return slot.clone();
        }
        if self.slots.len() >= ENTRIES_MAX {
            self.evict_older_half();
        }
        let empty = || Arc::new(Slot { known: Mutex::new(None), asking: Default::default() });
        self.slots.entry(key).or_insert_with(empty).clone()
    }

    fn evict_older_half(&self) {
        let asked = |slot: &Slot<V>| slot.known().as_ref().map(|known| known.asked);
        let mut times: Vec<_> = self.slots.iter().map(|slot| asked(&slot)).collect();
        times.sort_unstable();
        let median = times.get(times.len() / 2).copied().flatten();
        self.slots.retain(|_, slot| asked(slot) > median);
    }
}

impl<V> Slot<V> {
    fn known(&self) -> MutexGuard<'_, Option<Known<V>>> {
        lock(&self.known)
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Builds a [`Key`] from parts that cannot run into each other.
pub struct KeyBuilder(blake3::Hasher);

impl KeyBuilder {
    /// The hash is keyed anew in each process, so a key in a memory dump is no password hash.
    pub fn new() -> Self {
        static SECRET: std::sync::LazyLock<[u8; 32]> = std::sync::LazyLock::new(|| {
            use std::hash::{BuildHasher, RandomState};
            std::array::from_fn(|at| RandomState::new().hash_one(at) as u8)
        });
        Self(blake3::Hasher::new_keyed(&SECRET))
    }

    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        self.0.update(&part.as_ref().len().to_le_bytes()).update(part.as_ref());
        self
    }

    pub fn finish(&self) -> Key {
        self.0.finalize()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;
    use weir_wire::Code;

    use super::*;

    async fn get(cache: &Cache<u8>, answer: Result<u8, Code>) -> Result<u8, Code> {
        let ask = async { answer.map_err(|code| Refusal::new(code, "no")) };
        let got = cache.get(KeyBuilder::new().finish(), |_, _| true, ask).await;
        got.map(|value| *value).map_err(|refusal| refusal.code())
    }

    #[tokio::test(start_paused = true)]
    async fn a_no_ends_an_old_yes_for_good() {
        let cache = Cache::new(Duration::from_secs(900));
        assert_eq!(get(&cache, Ok(1)).await, Ok(1));
        assert_eq!(get(&cache, Err(Code::ACCESS_DENIED)).await, Ok(1));
        advance(FRESH).await;
        assert_eq!(get(&cache, Err(Code::ACCESS_DENIED)).await, Err(Code::ACCESS_DENIED));
        assert_eq!(get(&cache, Err(Code::NETWORK_ERROR)).await, Err(Code::NETWORK_ERROR));
    }

    #[tokio::test(start_paused = true)]
    async fn a_yes_outlasts_an_outage_until_the_grace_ends() {
        let cache = Cache::new(Duration::from_secs(900));
        assert_eq!(get(&cache, Ok(1)).await, Ok(1));
        for _ in 0..8 {
            advance(Duration::from_secs(100)).await;
            assert_eq!(get(&cache, Err(Code::NETWORK_ERROR)).await, Ok(1));
        }
        advance(Duration::from_secs(100)).await;
        assert_eq!(get(&cache, Err(Code::NETWORK_ERROR)).await, Err(Code::NETWORK_ERROR));
        assert_eq!(get(&cache, Ok(2)).await, Ok(2));
    }
}
