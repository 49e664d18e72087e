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
pub use self::liveness::Pulse;
use self::usage::Claim;
use crate::refusal::Refusal;

/// A revoked grant or a changed password takes effect within this time.
const FRESH: Duration = Duration::from_secs(30);
/// From this age one caller asks again, while the others go on with the old answer.
const RENEW: Duration = Duration::from_secs(25);
/// Where an old answer could stand in: how long to wait for a new one, and then for any replica.
const PATIENCE: Duration = Duration::from_secs(1);
const OUTAGE_RETRY: Duration = Duration::from_secs(5);
/// How long a caller waits while others ask the same question.
const TURN_WAIT_MAX: Duration = Duration::from_secs(25);

pub struct Cache<V> {
    slots: DashMap<Key, Arc<Slot<V>>>,
    grace: Duration,
    weigh: fn(&V) -> usize,
}

struct Slot<V> {
    known: Mutex<Option<Known<V>>>,
    asking: tokio::sync::Mutex<()>,
}

struct Known<V> {
    value: Arc<V>,
    asked: Instant,
    /// When the last renewal found no replica.
    failed: Option<Instant>,
    claim: Claim,
}

enum Standing<V> {
    Good(Arc<V>),
    /// Usable, if somebody else is already asking.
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
        match self.standing(self.slots.get(&key)?.value(), current) {
            Standing::Good(value) => Some(value),
            _ => None,
        }
    }

    /// For answers that let nobody in, and so may stand in whenever no new one comes.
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
        let _vacate = Vacate { cache: self, key };
        let empty = || Arc::new(Slot { known: Mutex::new(None), asking: Default::default() });
        let slot = self.slots.entry(key).or_insert_with(empty).clone();
        let _asking = match (self.standing(&slot, &current), slot.asking.try_lock()) {
            (Standing::Good(value), _) | (Standing::Due(value), Err(_)) => return Ok(value),
            (_, Ok(turn)) => turn,
            _ => timeout(TURN_WAIT_MAX, slot.asking.lock()).await.map_err(|_| down())?,
        };
        let asked = Instant::now();
        let answer = match self.standing(&slot, &current) {
            Standing::Good(value) => return Ok(value),
            Standing::Unknown => ask.await,
            Standing::Due(_) | Standing::Stale => {
                let failed = slot.known().as_ref().and_then(|known| known.failed);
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
                *slot.known() = None;
                Err(refusal)
            }
        }
    }

    fn keep(&self, slot: &Slot<V>, user: &str, value: V, asked: Instant) -> Arc<V> {
        let (bytes, value) = ((self.weigh)(&value), Arc::new(value));
        {
            let mut known = slot.known();
            let claim = Claim::new(user, bytes, known.as_ref().map(|old| &old.claim));
            *known = Some(Known { value: value.clone(), asked, failed: None, claim });
        }
        self.make_room();
        value
    }

    fn standing(&self, slot: &Slot<V>, current: impl Fn(&V, Instant) -> bool) -> Standing<V> {
        let Some(Known { value, asked, failed, claim }) = &mut *slot.known() else {
            return Standing::Unknown;
        };
        let now = Instant::now();
        claim.note_use(now);
        let (age, current) = (now - *asked, current(value, failed.unwrap_or(*asked)));
        match failed {
            None if current && age < RENEW => Standing::Good(value.clone()),
            _ if age >= self.grace && !(current && age < FRESH) => Standing::Unknown,
            Some(failed) if now - *failed < OUTAGE_RETRY && current => {
                Standing::Good(value.clone())
            }
            Some(_) if current => Standing::Due(value.clone()),
            None if current && age < FRESH => Standing::Due(value.clone()),
            _ => Standing::Stale,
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
    fn known(&self) -> MutexGuard<'_, Option<Known<V>>> {
        self.known.lock()
    }

    /// Notes whether a renewal found no replica, and gives the old answer if it is young enough.
    fn stand_in(&self, failed: Option<Instant>, age_max: Duration) -> Option<Arc<V>> {
        let mut known = self.known();
        let known = known.as_mut()?;
        known.failed = failed;
        (known.asked.elapsed() < age_max).then(|| known.value.clone())
    }
}

/// Removes a slot that its last caller leaves empty, even if that caller is cancelled.
struct Vacate<'a, V> {
    cache: &'a Cache<V>,
    key: Key,
}

impl<V> Drop for Vacate<'_, V> {
    fn drop(&mut self) {
        let unused = |slot: &Arc<Slot<V>>| Arc::strong_count(slot) == 1;
        self.cache.slots.remove_if(&self.key, |_, slot| unused(slot) && slot.known().is_none());
    }
}
