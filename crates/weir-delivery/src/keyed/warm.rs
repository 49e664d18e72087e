//! Loads the table's keys into cold slices, so that the filter can call other keys new.
//!
//! The slices are created first, so every later claim lands in them. A survey then shows that no
//! earlier attempt still runs, so every earlier key can be read. The reading goes on in the
//! background while rows flow.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tokio::task::JoinSet;
use tokio::time::Instant;
use weir_filter::{Claim, Filter, SLICE_FINGERPRINTS_MAX, Ticket};
use weir_upstream::{KeyRange, Survey, Vantage};

use super::keys::{Mark, SHARDS, Scheme, TimeColumn};
use crate::KeyPolicy;
use crate::context::{Context, blocking};
use crate::fault::Fault;

/// Slices this far ahead of the clock are warmed while they are still empty.
const AHEAD_SECONDS: i64 = 600;
/// Rows this close to the clock are the live stream, whose slices are always worth warming.
const LIVE_SECONDS: i64 = 180;
/// Any other slice is read only once this many of its keys had to be looked up.
const SUSPECTS_TO_WARM: usize = 1000;
const SLICES_PER_JOB_MAX: usize = 8;
/// Warming takes at most a fifth of the time.
const REST_FACTOR: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// After a range proved to hold more keys than the filter can.
const GIVE_UP_PAUSE: Duration = Duration::from_secs(600);
/// What a key costs in a mirror, generously.
const MIRRORED_KEY_BYTES: usize = 16;

pub(super) struct Warmer {
    horizon_seconds: i64,
    keys_max: usize,
    /// Cold slices that rows have touched, and how many keys each has cost.
    wanted: BTreeMap<i64, usize>,
    /// A slice of the live stream, which gives the lane to warm ahead in.
    live: Option<i64>,
    /// When, in seconds since 1970, the slices ahead are next looked at.
    ahead_due: i64,
    not_before: Instant,
    /// At most one. It returns when the next may start.
    job: JoinSet<Instant>,
}

impl Warmer {
    pub fn new(policy: &KeyPolicy) -> Self {
        Self {
            horizon_seconds: i64::try_from(policy.horizon.as_secs()).unwrap_or(i64::MAX / 2),
            keys_max: policy.mirror_bytes / MIRRORED_KEY_BYTES,
            wanted: BTreeMap::new(),
            live: None,
            ahead_due: 0,
            not_before: Instant::now(),
            job: JoinSet::new(),
        }
    }

    /// Slices outside the horizon are never created, so stray dates leave no state behind.
    pub fn note(&mut self, scheme: &Scheme, claim: &Claim<'_>, warm: bool, now_ms: u64) {
        let mut worth = SUSPECTS_TO_WARM;
        if let Some(time) = &scheme.time {
            let age = ((now_ms / 1000) as i64).saturating_sub(time.start(claim.slice));
            let within = |past: i64, future: i64| {
                (-future - time.seconds..past + time.seconds).contains(&age)
            };
            if !within(self.horizon_seconds, AHEAD_SECONDS) {
                return;
            }
            if within(LIVE_SECONDS, LIVE_SECONDS) {
                self.live = Some(claim.slice);
                self.ahead_due = if warm { self.ahead_due } else { 0 };
            } else {
                worth = claim.fingerprints.len();
            }
        }
        if !warm {
            *self.wanted.entry(claim.slice).or_default() += worth;
        }
    }

    /// Starts a job if one is due. Call it between attempts, which would count as rivals.
    pub async fn tend(
        &mut self,
        context: &Context,
        filter: &Arc<Filter>,
        scheme: &Scheme,
        vantage: &Vantage,
    ) {
        if let Some(Ok(not_before)) = self.job.try_join_next() {
            self.not_before = not_before;
        }
        if !self.job.is_empty() || Instant::now() < self.not_before {
            return;
        }
        let started = Instant::now();
        let now = ((context.clock)() / 1000) as i64;
        let slices = self.due(scheme, now);
        if slices.is_empty() {
            return;
        }
        let starting = async {
            let tickets = filter.begin_warming(scheme.definition, &slices).await?;
            if !tickets.is_empty() {
                let survey = context.replicas.survey(vantage, None).await?;
                let (filter, scheme, keys_max) = (filter.clone(), scheme.clone(), self.keys_max);
                let warmed = context.metrics.warmed.clone();
                self.job.spawn(Job { survey, filter, scheme, keys_max, warmed }.run(tickets, now));
            }
            Ok::<_, Fault>(())
        };
        if let Err(fault) = starting.await {
            tracing::debug!(table = %context.name(), ?fault, "the filter cannot be warmed now");
            self.ahead_due = 0;
            self.not_before = Instant::now() + started.elapsed() * REST_FACTOR;
        }
    }

    /// The slices to warm now, each with the time that it may live.
    fn due(&mut self, scheme: &Scheme, now: i64) -> Vec<(i64, Duration)> {
        let Some(time) = &scheme.time else {
            let shards = if std::mem::take(&mut self.wanted).is_empty() { 0 } else { SHARDS };
            return (0..shards).map(|shard| (shard, Duration::MAX)).collect();
        };
        let life = |slice: i64| time.start(slice) + time.seconds + self.horizon_seconds - now;
        self.wanted.retain(|slice, _| life(*slice) > 0);
        let worthy = self.wanted.iter().rev().filter(|(_, keys)| **keys >= SUSPECTS_TO_WARM);
        let mut slices: Vec<_> = worthy.map(|(slice, _)| *slice).take(SLICES_PER_JOB_MAX).collect();
        self.wanted.retain(|slice, _| !slices.contains(slice));
        if let Some(live) = self.live.take().filter(|_| now >= self.ahead_due) {
            let last = time.at(now + AHEAD_SECONDS.max(time.seconds), live);
            slices.extend((time.at(now, live)..=last).step_by(TimeColumn::LANES as usize));
            self.ahead_due = now + AHEAD_SECONDS / 10;
        }
        slices.sort_unstable();
        slices.dedup();
        slices.into_iter().map(|at| (at, Duration::from_secs(life(at).max(1) as u64))).collect()
    }
}

struct Job {
    survey: Survey,
    filter: Arc<Filter>,
    scheme: Scheme,
    keys_max: usize,
    warmed: Counter,
}

impl Job {
    /// Returns when the next job may start.
    async fn run(mut self, mut tickets: Vec<Ticket>, now: i64) -> Instant {
        let started = Instant::now();
        let mut pause = Duration::ZERO;
        tickets.sort_by_key(Ticket::slice);
        while !tickets.is_empty() {
            let together = self.read_together(&tickets, now);
            match self.warm(tickets.drain(..together).collect()).await {
                Ok(true) => {}
                Ok(false) if self.scheme.time.is_some() => {}
                Ok(false) => pause = GIVE_UP_PAUSE,
                Err(fault) => {
                    tracing::debug!(?fault, "the filter was not warmed");
                    return Instant::now() + RETRY_PAUSE;
                }
            }
        }
        Instant::now() + pause.max(started.elapsed() * REST_FACTOR)
    }

    /// How many of the tickets one read serves: all shards, all future slices, or one past slice.
    fn read_together(&self, tickets: &[Ticket], now: i64) -> usize {
        let Some(time) = &self.scheme.time else { return tickets.len() };
        let first = tickets[0].slice();
        let same_lane = |ticket: &&Ticket| (ticket.slice() - first) % TimeColumn::LANES == 0;
        if time.start(first) > now { tickets.iter().take_while(same_lane).count() } else { 1 }
    }

    /// False if the table has more keys for these slices than the filter can hold.
    async fn warm(&mut self, tickets: Vec<Ticket>) -> Result<bool, Fault> {
        let (first, last) = (tickets[0].slice(), tickets[tickets.len() - 1].slice());
        let time = self.scheme.time.as_ref();
        let range = KeyRange {
            key: self.scheme.fields.clone(),
            within: time.map(|of| (of.field.clone(), of.values(first).start..of.values(last).end)),
            rows_max: self.keys_max.min(SLICE_FINGERPRINTS_MAX * tickets.len()),
        };
        let (mut marks, mut misfit) = (Vec::<Mark>::new(), None);
        let mut collect = |block| match blocking(|| self.scheme.keys(&block)) {
            Ok(keys) => {
                // Each replica sends the same keys, so compacting when full keeps one copy's worth.
                if marks.len() + keys.marks.len() > marks.capacity() {
                    blocking(|| compact(&mut marks));
                }
                marks.extend(keys.marks);
            }
            Err(fault) => misfit = Some(fault),
        };
        if !self.survey.scan(&range, &mut collect).await? {
            return Ok(false);
        }
        misfit.map_or(Ok(()), Err)?;
        blocking(|| compact(&mut marks));
        for ticket in tickets {
            let from = marks.partition_point(|mark| mark.slice < ticket.slice());
            let own = marks[from..].iter().take_while(|mark| mark.slice == ticket.slice());
            let fingerprints: Vec<_> = own.map(|mark| mark.fingerprint).collect();
            self.warmed.inc_by(self.filter.finish_warming(ticket, &fingerprints).await?.into());
        }
        Ok(true)
    }
}

fn compact(marks: &mut Vec<Mark>) {
    marks.sort();
    marks.dedup();
}
