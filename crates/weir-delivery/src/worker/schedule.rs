//! When the worker next works on the reports, and what its earlier tries came to. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;
use weir_upstream::TableName;
use weir_views::Problem;

use crate::views::Identity;

/// A pass holds up new rows, so they get this many times as long to themselves after it.
const REST_FACTOR: u32 = 4;
/// The rest is shorter if a correction that has just missed a pass would take longer than this.
const LATENCY: Duration = Duration::from_secs(9);
const RETRY_FIRST: Duration = Duration::from_millis(250);
const RETRY_MAX: Duration = Duration::from_secs(15);
/// For a marker that takes an operator, who may have repaired its partition from elsewhere.
const RAISED_RETRY: Duration = Duration::from_secs(300);
/// A try that fails gets no more than one part in this many of the time.
const RETRY_COST_FACTOR: u32 = 10;

#[derive(Default)]
pub(super) struct Schedule {
    /// No pass starts before this, unless somebody waits for it.
    pub rests_until: Option<Instant>,
    /// Whether the rows that waited after the last round took half a batch.
    pub is_crowded: bool,
    pub gaps: Retry,
    /// The gaps below this number have had a try.
    pub gaps_tried: u64,
    pub markers: BTreeMap<String, Retry>,
    /// The markers were listed when the next gap had this number.
    pub markers_listed: Option<u64>,
    /// The requests to mend the views that have been seen, and those that are done.
    pub requests_seen: u64,
    pub requests_done: u64,
    /// Since when each pass has failed to retract.
    pub failing_since: Option<Instant>,
    /// How many passes in a row have left further versions of their rows waiting.
    pub passes_behind: u32,
    /// The gap of the last retraction, if its corrections were not sent, and their identities.
    pub unapplied: Option<(u64, BTreeSet<Identity>)>,
    /// Since when the gaps have had groups that the table does not reproduce.
    pub unexplained_since: Option<Instant>,
    /// The targets whose views have failed, and when. One that is gone may be in the middle of
    /// being mended.
    pub failed_targets: BTreeMap<TableName, Instant>,
}

/// The tries at one piece of work.
#[derive(Default)]
pub(super) struct Retry {
    /// `None` if it is due.
    at: Option<Instant>,
    failures: u32,
    /// Whether the last try came to an end, though not a good one.
    pub is_stuck: bool,
    pub problems: Vec<Problem>,
}

impl Schedule {
    pub fn rest_after(&mut self, started: Instant) {
        let spent = started.elapsed();
        let rest = (spent * REST_FACTOR).min(LATENCY.saturating_sub(2 * spent).max(spent));
        self.rests_until = Some(Instant::now() + rest);
    }

    /// Makes everything due for a new request.
    pub fn see_request(&mut self, request: u64) {
        if std::mem::replace(&mut self.requests_seen, request) < request {
            self.markers_listed = None;
            for retry in self.markers.values_mut().chain([&mut self.gaps]) {
                (retry.at, retry.is_stuck) = (None, false);
            }
        }
    }
}

impl Retry {
    pub fn due(&self) -> Instant {
        self.at.unwrap_or_else(Instant::now)
    }

    pub fn is_due(&self) -> bool {
        self.at.is_none_or(|at| at <= Instant::now())
    }

    pub fn fail(&mut self, started: Instant, problems: Vec<Problem>, is_stuck: bool) {
        let pause = RETRY_FIRST.saturating_mul(1 << self.failures.min(16)).min(RETRY_MAX);
        self.failures = self.failures.saturating_add(1);
        let factor = if is_stuck { RETRY_COST_FACTOR } else { 1 };
        self.at = Some(Instant::now() + pause.max(started.elapsed() * factor));
        (self.problems, self.is_stuck) = (problems, is_stuck);
    }

    /// For a marker that has been raised to an operator.
    pub fn give_up(&mut self, started: Instant) {
        self.fail(started, Vec::new(), true);
        self.at = self.at.max(Some(Instant::now() + RAISED_RETRY));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn new_rows_get_most_of_the_time_unless_corrections_would_be_late() {
        let rest = |spent_ms| {
            let mut schedule = Schedule::default();
            schedule.rest_after(Instant::now() - Duration::from_millis(spent_ms));
            (schedule.rests_until.unwrap() - Instant::now()).as_millis()
        };
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!([200, 2000, 5000].map(rest), [800, 5000, 5000]);
    }
}
