//! One instance's view of one table: claims, warming, invalidation and the lease.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use weir_redis::Error;

use crate::backend::{Backend, Exchange, Outcome, Scope, bounded, random};
use crate::invalidation::PendingInvalidation;
use crate::mirror::{FINGERPRINT_BYTES, Verdict, tail_worth};
use crate::mirrors::Mirrors;

/// These keep a call short, since Redis serves nobody else meanwhile.
const SLICES_PER_CALL: usize = 256;
const FINGERPRINTS_PER_LOAD: usize = 128 << 10;

/// The fingerprints of rows that are about to be inserted.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    pub slice: i64,
    pub fingerprints: &'a [u64],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// Per fingerprint: whether it is certain that the table lacks the key and nobody claimed it.
    pub new: Vec<bool>,
    /// If not, warming the slice would spare lookups.
    pub warm: bool,
}

/// The right to warm one incarnation of a slice.
#[derive(Debug)]
pub struct Ticket {
    slice: i64,
    incarnation: u64,
}

impl Ticket {
    pub fn slice(&self) -> i64 {
        self.slice
    }
}

/// Calls may run concurrently and may be dropped at any point.
///
/// `definition` stands for the table's identity and key. Any change of it makes all slices cold.
pub struct Filter {
    backend: Arc<dyn Backend>,
    table: String,
    owner: u64,
    invalidation: PendingInvalidation,
    /// Locked from the planning of a claim until its reply is absorbed.
    claiming: Mutex<()>,
    mirrors: Arc<Mirrors>,
    mirror_bytes_max: usize,
}

impl Filter {
    pub(crate) fn new(
        backend: Arc<dyn Backend>,
        table: &str,
        mirrors: Arc<Mirrors>,
        mirror_bytes_max: usize,
    ) -> Self {
        let (table, owner, invalidation, claiming) =
            (table.to_owned(), random(), PendingInvalidation::new(), ().into());
        Self { backend, table, owner, invalidation, claiming, mirrors, mirror_bytes_max }
    }

    /// How many fingerprints the mirrors' budget holds.
    pub fn room(&self) -> usize {
        self.mirror_bytes_max / FINGERPRINT_BYTES
    }

    /// Tests and adds fingerprints, atomically per slice. One that is repeated is new at most once.
    ///
    /// A missing slice is not created and records nothing. So whoever also warms a slice for the
    /// same INSERT must call [`begin_warming`](Self::begin_warming) first, or claim again after it.
    pub async fn claim(&self, definition: u64, claims: &[Claim<'_>]) -> Result<Vec<Answer>, Error> {
        let _claiming = self.claiming.lock().await;
        self.apply_invalidation().await?;
        let mut verdicts = BTreeMap::new();
        let (mut room, time) = (self.room(), Instant::now());
        for chunk in merge(claims).chunks_mut(SLICES_PER_CALL) {
            let mut loan = self.mirrors.lend(self.owner, chunk.iter().map(|slice| slice.0), time);
            let exchanges: Vec<_> = (loan.mirrors.iter().zip(chunk))
                .map(|((slice, mirror), (_, prints))| mirror.plan(*slice, std::mem::take(prints)))
                .collect();
            let outcomes =
                self.backend.exchange(self.scope(Some(definition)), &exchanges, room).await?;
            let replies = exchanges.into_iter().zip(outcomes);
            for ((slice, mirror), (exchange, outcome)) in loan.mirrors.iter_mut().zip(replies) {
                if let Outcome::Read { now, .. } = &outcome {
                    room = room.saturating_sub(now.length);
                }
                verdicts.insert(*slice, mirror.absorb(exchange, outcome));
            }
        }
        self.mirrors.trim(self.mirror_bytes_max, time);
        if let Some(slice) = self.mirrors.pop_retired(self.owner) {
            // Compacting one slice per claim bounds the cost. A failure leaves the answers as good
            // as they are.
            let _ = self.backend.compact(self.scope(None), slice).await;
        }
        Ok(answer(claims, verdicts))
    }

    /// Creates the slices that are missing or stale, each to expire after its time to live, and
    /// returns a ticket for every one that is not warm. Returns none while the table is held cold.
    /// [`Duration::MAX`] makes a hash shard, which lives as long as it is used.
    pub async fn begin_warming(
        &self,
        definition: u64,
        slices: &[(i64, Duration)],
    ) -> Result<Vec<Ticket>, Error> {
        self.apply_invalidation().await?;
        self.drop_idle_mirrors();
        let mut tickets = Vec::new();
        for chunk in slices.chunks(SLICES_PER_CALL) {
            let cold = self.backend.begin(self.scope(Some(definition)), chunk).await?;
            for (&(slice, _), incarnation) in chunk.iter().zip(cold) {
                tickets.extend(incarnation.map(|incarnation| Ticket { slice, incarnation }));
            }
        }
        Ok(tickets)
    }

    /// Adds the table's fingerprints, and marks the slice warm if it is still the ticket's
    /// incarnation. They must have been read after the ticket was issued, and after every INSERT
    /// that was claimed before then had ended.
    pub async fn finish_warming(
        &self,
        ticket: Ticket,
        fingerprints: &[u64],
    ) -> Result<bool, Error> {
        self.apply_invalidation().await?;
        let present = self.read_if_cheap(&ticket, fingerprints.len()).await?;
        let mut missing = fingerprints.iter().filter(|print| present.binary_search(print).is_err());
        loop {
            let chunk: Vec<u64> = missing.by_ref().take(FINGERPRINTS_PER_LOAD).copied().collect();
            let last = chunk.len() < FINGERPRINTS_PER_LOAD;
            let Ticket { slice, incarnation } = ticket;
            let loaded =
                self.backend.load(self.scope(None), slice, incarnation, &chunk, last).await?;
            if last && loaded && !fingerprints.is_empty() {
                // A past slice may never be claimed again, and so never be retired.
                let _ = self.backend.compact(self.scope(None), slice).await;
            }
            if last || !loaded {
                return Ok(loaded);
            }
        }
    }

    /// Makes every slice cold and voids all tickets, for all instances, and refuses warming for
    /// `hold`. No hold is ever shortened. After an error, this filter invalidates the slices before
    /// it next uses one.
    pub async fn invalidate(&self, hold: Duration) -> Result<(), Error> {
        self.invalidation.request(hold);
        self.apply_invalidation().await
    }

    /// Takes or renews the table's lease. After a refusal, asking at least every two seconds
    /// keeps this filter's place in the queue. The lease only avoids contention.
    pub async fn take_lease(&self, ttl: Duration) -> Result<bool, Error> {
        self.drop_idle_mirrors();
        self.backend.take_lease(&self.table, self.owner, bounded(ttl)).await
    }

    /// Gives up the lease, or the place in the queue.
    pub async fn end_lease(&self) {
        // If the store is unreachable, either one expires.
        let _ = self.backend.end_lease(&self.table, self.owner).await;
    }

    fn scope(&self, definition: Option<u64>) -> Scope<'_> {
        Scope { table: &self.table, definition, hold: self.invalidation.hold_left() }
    }

    async fn apply_invalidation(&self) -> Result<(), Error> {
        self.invalidation.apply(|| self.backend.invalidate(self.scope(None))).await
    }

    fn drop_idle_mirrors(&self) {
        self.mirrors.trim(self.mirror_bytes_max, Instant::now());
    }

    /// What the ticket's incarnation already holds, sorted; nothing if that is not worth reading.
    async fn read_if_cheap(&self, ticket: &Ticket, to_load: usize) -> Result<Vec<u64>, Error> {
        if to_load == 0 {
            return Ok(Vec::new());
        }
        let (slice, tail_max) = (ticket.slice, tail_worth(to_load));
        let read =
            [Exchange { slice, seen: None, tail_max, unseen: Vec::new(), mirrored: Vec::new() }];
        let room = self.room().max(to_load);
        match self.backend.exchange(self.scope(None), &read, room).await?.pop() {
            Some(Outcome::Read { mut tail, now, .. }) if now.incarnation == ticket.incarnation => {
                tail.sort_unstable();
                Ok(tail)
            }
            _ => Ok(Vec::new()),
        }
    }
}

impl Drop for Filter {
    fn drop(&mut self) {
        self.mirrors.release(self.owner);
    }
}

/// One list per slice. The busiest come first, so that stragglers cannot take their room.
fn merge(claims: &[Claim<'_>]) -> Vec<(i64, Vec<u64>)> {
    let mut slices = BTreeMap::<i64, Vec<u64>>::new();
    for claim in claims {
        slices.entry(claim.slice).or_default().extend(claim.fingerprints);
    }
    let mut slices: Vec<_> = slices.into_iter().collect();
    slices.sort_by_key(|(_, fingerprints)| Reverse(fingerprints.len()));
    slices
}

fn answer(claims: &[Claim<'_>], verdicts: BTreeMap<i64, Verdict>) -> Vec<Answer> {
    let mut granted = BTreeMap::new();
    let answer = |claim: &Claim<'_>| {
        let verdict = &verdicts[&claim.slice];
        let granted = granted.entry(claim.slice).or_insert_with(|| vec![false; verdict.new.len()]);
        Answer { new: verdict.grant(claim.fingerprints, granted), warm: verdict.warm }
    };
    claims.iter().map(answer).collect()
}
