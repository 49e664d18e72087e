//! Loads the table's keys into cold slices, so that the filter can call other keys new.
//!
//! The slices are created first, so every later claim lands in them. A survey then shows that no
//! earlier attempt still runs, so every earlier key can be read. The reading goes on in the
//! background while rows flow.

mod schedule;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tokio::task::JoinSet;
use tokio::time::Instant;
use weir_filter::{Claim, Filter, SLICE_FINGERPRINTS_MAX, Ticket};
use weir_upstream::{KeyRange, PinState, Survey, TableName};

pub(super) use self::schedule::seconds;
use self::schedule::{Schedule, SliceRange};
use super::keys::{Mark, Scheme};
use super::upsert::ChangeLog;
use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::policy::KeyPolicy;

/// Warming takes at most a fifth of the time.
const REST_FACTOR: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// After a range proved to hold more keys than the filter can.
const GIVE_UP_PAUSE: Duration = Duration::from_secs(600);

pub(super) struct Warmer {
    schedule: Schedule,
    not_before: Instant,
    /// At most one. It returns when the next may start.
    job: JoinSet<Instant>,
}

impl Warmer {
    pub fn new(policy: &KeyPolicy) -> Self {
        let schedule = Schedule::new(policy.horizon);
        Self { schedule, not_before: Instant::now(), job: JoinSet::new() }
    }

    pub fn note(&mut self, scheme: &Scheme, claim: &Claim<'_>, warm: bool, now_ms: u64) {
        let (keys, now) = (claim.fingerprints.len(), (now_ms / 1000) as i64);
        self.schedule.note(scheme.time.as_ref(), keys, claim.slice, warm, now);
    }

    /// Starts a job if one is due. Call it between attempts, since warming waits for every running
    /// INSERT of weir's.
    pub async fn warm_if_due(
        &mut self,
        context: &Context,
        filter: &Arc<Filter>,
        (policy, scheme): (&KeyPolicy, &Scheme),
        pin_state: &PinState,
    ) {
        if let Some(Ok(not_before)) = self.job.try_join_next() {
            self.not_before = not_before;
        }
        if !self.job.is_empty() || Instant::now() < self.not_before {
            return;
        }
        let started = Instant::now();
        let now = ((context.clock)() / 1000) as i64;
        let time = scheme.time.as_ref();
        let slice_ranges = self.schedule.due(time, now);
        let slices = slice_ranges.iter().flat_map(|slice_range| &slice_range.slices);
        let lives = slices.map(|slice| (*slice, self.schedule.life(time, *slice, now)));
        let slices = Vec::from_iter(BTreeMap::from_iter(lives));
        if slices.is_empty() {
            return;
        }
        let starting = async {
            let tickets = filter.begin_warming(scheme.definition, &slices).await?;
            if !tickets.is_empty() {
                let survey = context.replicas.survey(pin_state, None).await?;
                let mut shards = vec![(survey, scheme.change_log.clone())];
                for sibling in context.siblings().all {
                    let pinned = sibling.replicas.pinned().await?;
                    let log =
                        Scheme::new(policy, &pinned.table, pinned.shared_identity())?.change_log;
                    shards.push((sibling.replicas.survey(&pinned.pin_state(), None).await?, log));
                }
                let (filter, scheme) = (filter.clone(), scheme.clone());
                let warmed = context.metrics.warmed.clone();
                let job = Job { shards, table: context.name().clone(), filter, scheme, warmed };
                self.job.spawn(job.run(slice_ranges, tickets));
            }
            Ok::<_, Fault>(())
        };
        if let Err(fault) = starting.await {
            tracing::debug!(table = %context.name(), ?fault, "the filter cannot be warmed now");
            self.schedule.note_failure();
            self.not_before = Instant::now() + started.elapsed() * REST_FACTOR;
        }
    }
}

struct Job {
    /// The replicas of each, and its change log.
    shards: Vec<(Survey, Option<ChangeLog>)>,
    table: TableName,
    filter: Arc<Filter>,
    scheme: Scheme,
    warmed: Counter,
}

impl Job {
    /// Returns when the next job may start.
    async fn run(mut self, slice_ranges: Vec<SliceRange>, tickets: Vec<Ticket>) -> Instant {
        let started = Instant::now();
        let mut pause = Duration::ZERO;
        let mut tickets =
            BTreeMap::from_iter(tickets.into_iter().map(|ticket| (ticket.slice(), ticket)));
        for SliceRange { slices, keys_max } in slice_ranges {
            let own = slices.iter().filter_map(|slice| tickets.remove(slice)).collect();
            match self.warm(own, keys_max).await {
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

    /// False if the table has more keys for these slices than `keys_max`, or than a mirror holds.
    async fn warm(&mut self, tickets: Vec<Ticket>, keys_max: usize) -> Result<bool, Fault> {
        let (Some(first), Some(last)) = (tickets.first(), tickets.last()) else { return Ok(true) };
        let (first, last) = (first.slice(), last.slice());
        let time = self.scheme.time.as_ref();
        let range = KeyRange {
            key: self.scheme.fields.clone(),
            within: time
                .map(|time| (time.field.clone(), time.values(first).start..time.values(last).end)),
            rows_max: keys_max.min(self.filter.room()).min(SLICE_FINGERPRINTS_MAX * tickets.len()),
        };
        let (mut marks, mut mismatch) = (Vec::<Mark>::new(), None);
        for (survey, log) in &mut self.shards {
            let has_copies = survey.servers().len() > 1;
            let mut collect = |block| match blocking(|| self.scheme.keys(&block)) {
                Ok(keys) => {
                    // Each replica sends the same keys, so compacting when full keeps one copy's worth.
                    if has_copies && marks.len() + keys.marks.len() > marks.capacity() {
                        blocking(|| compact(&mut marks));
                    }
                    marks.extend(keys.marks);
                }
                Err(fault) => mismatch = Some(fault),
            };
            if !survey.scan(&range, &mut collect).await? {
                return Ok(false);
            }
            mismatch.take().map_or(Ok(()), Err)?;
            // After the table, since a key enters the log before its row is deleted.
            if let Some(log) = log {
                let found =
                    log.marks(survey, &self.table, &self.scheme, first..last + 1, range.rows_max);
                let Some(absent) = found.await? else { return Ok(false) };
                marks.extend(absent);
            }
            if marks.len() >= range.rows_max {
                blocking(|| compact(&mut marks));
            }
            if marks.len() >= 2 * range.rows_max {
                return Ok(false);
            }
        }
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
    marks.sort_unstable_by_key(Mark::rank);
    marks.dedup();
}
