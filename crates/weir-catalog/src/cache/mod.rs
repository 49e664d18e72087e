//! ClickHouse's answers, kept for a short while, and for longer while no replica answers.

mod eviction;
mod key;
mod liveness;
#[cfg(test)]
mod tests;
mod usage;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use futures_util::FutureExt;
use futures_util::future::maybe_done;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, timeout};

pub use self::key::{Key, KeyBuilder, digest};
pub use self::liveness::Liveness;
use self::usage::Usage;
use crate::refusal::Refusal;

/// How old the answers may be that a renewal shares with others.
pub const SHARED_AGE_MAX: Duration = Duration::from_secs(1);
/// A revoked grant or a changed password takes effect within 30 s, also if its answer was shared.
const FRESH: Duration = Duration::from_secs(30).saturating_sub(SHARED_AGE_MAX);
/// From this age one caller asks again, while the others go on with the old answer.
const RENEW: Duration = Duration::from_secs(25);
/// If an old answer could be used instead: how long to wait for a new one, and then for any
/// replica.
const PATIENCE: Duration = Duration::from_secs(1);
const OUTAGE_RETRY: Duration = Duration::from_secs(5);
/// How long a caller waits while others ask the same question.
const QUEUE_WAIT_MAX: Duration = Duration::from_secs(25);

pub struct Cache<V> {
    slots: DashMap<Key, Arc<Slot<V>>>,
    grace: Duration,
    weigh: fn(&V) -> usize,
}

struct Slot<V> {
    cached: Mutex<Option<Cached<V>>>,
    asking: tokio::sync::Mutex<()>,
}

struct Cached<V> {
    value: Arc<V>,
    asked: Instant,
    /// When the last renewal found no replica.
    failed: Option<Instant>,
    usage: Usage,
}

enum Freshness<V> {
    Good(Arc<V>),
    /// To be renewed, and usable meanwhile by callers other than the one that renews it.
    Due(Arc<V>),
    /// Usable only if ClickHouse does not answer.
    Stale,
    Unknown,
}

impl<V> Cache<V> {
    /// Through an outage, an answer lasts for `grace` from when it was given.
    pub fn new(grace: Duration) -> Self {
        Self::weighed(grace, |_| size_of::<V>())
    }

    /// `weigh` estimates the bytes that an answer holds.
    pub fn weighed(grace: Duration, weigh: fn(&V) -> usize) -> Self {
        Self { slots: DashMap::new(), grace, weigh }
    }

    /// The answer, if nobody has to ask for it.
    pub fn fresh(&self, key: Key, current: impl Fn(&V, Instant) -> bool) -> Option<Arc<V>> {
        match self.freshness(self.slots.get(&key)?.value(), current) {
            Freshness::Good(value) => Some(value),
            _ => None,
        }
    }

    /// The last answer, however old, if `current` accepts it.
    pub fn last(&self, key: Key, current: impl Fn(&V, Instant) -> bool) -> Option<Arc<V>> {
        let slot = self.slots.get(&key)?;
        let cached = slot.cached();
        cached.as_ref().filter(|it| current(&it.value, it.asked)).map(|it| it.value.clone())
    }

    /// For answers that authorize nothing. The old one is used whenever no new one comes.
    pub async fn get(
        &self,
        key: Key,
        current: impl Fn(&V, Instant) -> bool,
        ask: impl Future<Output = Result<V, Refusal>>,
    ) -> Result<Arc<V>, Refusal> {
        self.get_for(key, "", current, ask, |_| std::future::ready(false)).await
    }

    /// An answer counts as fresh only if `current` accepts it and the time that it was asked for.
    ///
    /// `is_up` tells whether a replica has answered anyone since a given time. If so, an old answer
    /// does not stand in: a client can bring about its own timeouts and limits.
    pub async fn get_for<Up: Future<Output = bool>>(
        &self,
        key: Key,
        user: &str,
        current: impl Fn(&V, Instant) -> bool,
        ask: impl Future<Output = Result<V, Refusal>>,
        is_up: impl FnOnce(Instant) -> Up,
    ) -> Result<Arc<V>, Refusal> {
        // Declared first, and so dropped after the slot.
        let _cleanup = RemoveIfEmpty { cache: self, key };
        let empty = || Arc::new(Slot { cached: Mutex::new(None), asking: Default::default() });
        let slot = self.slots.entry(key).or_insert_with(empty).clone();
        let _asking = match (self.freshness(&slot, &current), slot.asking.try_lock()) {
            (Freshness::Good(value), _) | (Freshness::Due(value), Err(_)) => return Ok(value),
            (_, Ok(guard)) => guard,
            _ => timeout(QUEUE_WAIT_MAX, slot.asking.lock()).await.map_err(|_| down())?,
        };
        let asked = Instant::now();
        let answer = match self.freshness(&slot, &current) {
            Freshness::Good(value) => return Ok(value),
            Freshness::Unknown => ask.await,
            Freshness::Due(_) | Freshness::Stale => {
                let failed = slot.cached().as_ref().and_then(|cached| cached.failed);
                match unless_down(ask, || is_up(failed.unwrap_or(asked))).await {
                    Some(answer) => answer,
                    None => {
                        return slot.stand_in(Some(Instant::now()), Duration::MAX).ok_or_else(down);
                    }
                }
            }
        };
        match answer {
            Ok(value) => Ok(self.keep(&slot, user, value, asked)),
            Err(refusal) if refusal.is_outage() => slot.stand_in(None, FRESH).ok_or(refusal),
            Err(refusal) => {
                *slot.cached() = None;
                Err(refusal)
            }
        }
    }

    fn keep(&self, slot: &Slot<V>, user: &str, value: V, asked: Instant) -> Arc<V> {
        let (bytes, value) = ((self.weigh)(&value), Arc::new(value));
        {
            let mut cached = slot.cached();
            let usage = Usage::new(user, bytes, cached.as_ref().map(|old| &old.usage));
            *cached = Some(Cached { value: value.clone(), asked, failed: None, usage });
        }
        self.evict();
        value
    }

    fn freshness(&self, slot: &Slot<V>, current: impl Fn(&V, Instant) -> bool) -> Freshness<V> {
        let Some(Cached { value, asked, failed, usage }) = &mut *slot.cached() else {
            return Freshness::Unknown;
        };
        let now = Instant::now();
        usage.note_use(now);
        let (age, current) = (now - *asked, current(value, failed.unwrap_or(*asked)));
        match failed {
            None if current && age < RENEW => Freshness::Good(value.clone()),
            _ if age >= self.grace && !(current && age < FRESH) => Freshness::Unknown,
            Some(failed) if now - *failed < OUTAGE_RETRY && current => {
                Freshness::Good(value.clone())
            }
            Some(_) if current => Freshness::Due(value.clone()),
            None if current && age < FRESH => Freshness::Due(value.clone()),
            _ => Freshness::Stale,
        }
    }
}

/// The answer, or `None` if there is no verdict and no replica is up.
async fn unless_down<V, Up: Future<Output = bool>>(
    ask: impl Future<Output = Result<V, Refusal>>,
    is_up: impl FnOnce() -> Up,
) -> Option<Result<V, Refusal>> {
    let mut ask = pin!(maybe_done(ask));
    let is_verdict =
        |answer: &mut Result<V, Refusal>| !answer.as_ref().is_err_and(Refusal::is_outage);
    let _ = timeout(PATIENCE, ask.as_mut()).await;
    if !ask.as_mut().output_mut().is_some_and(is_verdict) {
        let mut up = pin!(timeout(PATIENCE, is_up()).map(|up| up == Ok(true)));
        let is_up = tokio::select! {
            is_up = up.as_mut() => is_up,
            () = ask.as_mut() => ask.as_mut().output_mut().is_some_and(is_verdict) || up.await,
        };
        is_up.then_some(())?;
        ask.as_mut().await;
    }
    ask.take_output()
}

fn down() -> Refusal {
    Refusal::unreachable("ClickHouse does not answer")
}

impl<V> Slot<V> {
    fn cached(&self) -> MutexGuard<'_, Option<Cached<V>>> {
        self.cached.lock()
    }

    /// Notes whether a renewal found no replica, and gives the old answer if it is young enough.
    fn stand_in(&self, failed: Option<Instant>, age_max: Duration) -> Option<Arc<V>> {
        let mut cached = self.cached();
        let cached = cached.as_mut()?;
        cached.failed = failed;
        (cached.asked.elapsed() < age_max).then(|| cached.value.clone())
    }
}

/// Removes a slot that its last caller leaves empty, even if that caller is cancelled.
struct RemoveIfEmpty<'a, V> {
    cache: &'a Cache<V>,
    key: Key,
}

impl<V> Drop for RemoveIfEmpty<'_, V> {
    fn drop(&mut self) {
        let unused = |slot: &Arc<Slot<V>>| Arc::strong_count(slot) == 1;
        self.cache.slots.remove_if(&self.key, |_, slot| unused(slot) && slot.cached().is_none());
    }
}
