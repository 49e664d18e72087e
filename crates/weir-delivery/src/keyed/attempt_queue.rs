//! The order of a round's attempts.
//!
//! Rows dated all over a year make an attempt for each of their partitions, which takes many
//! seconds. So a group with no row within the horizon, an outlier, comes after the others, and
//! outliers get only so much of each round. Those that are left stay in the batch.

use std::cmp::Reverse;
use std::time::Duration;

use tokio::time::Instant;

use super::keys::Scheme;
use super::warm::seconds;
use crate::plan::Group;

/// The outliers' time in each round is the table's `max_delay`, and at least this.
const SHARE_MIN: Duration = Duration::from_millis(100);

/// A group, and what is known of how the table's views take its rows.
pub(super) struct Task {
    pub group: Group,
    /// `None` until they have been tried out.
    pub views_refuse: Option<bool>,
}

pub(super) struct AttemptQueue {
    /// The next one last, each with whether it may be left for a later round.
    stack: Vec<(Task, bool)>,
    /// The first wave with rows that wait. No later wave may be attempted.
    stalled_wave: usize,
    share: Duration,
    first_stray: Option<Instant>,
}

impl AttemptQueue {
    pub fn new(
        groups: Vec<Group>,
        scheme: &Scheme,
        horizon: Duration,
        max_delay: Duration,
        now_ms: u64,
    ) -> Self {
        let (now, horizon) = ((now_ms / 1000) as i64, seconds(horizon));
        let classify = |group: Group| {
            let slices = scheme.time.as_ref().zip(scheme.time_slices(&group.block));
            let is_outlier = slices.is_some_and(|(time, mut slices)| {
                !slices.any(|slice| time.is_near(slice, now, horizon))
            });
            (Task { group, views_refuse: None }, is_outlier)
        };
        let mut stack = Vec::from_iter(groups.into_iter().rev().map(classify));
        // The outliers that were acknowledged first go first, so that none starves.
        stack.sort_by_cached_key(|(Task { group, .. }, is_outlier)| {
            Reverse((group.wave, group.rows.iter().min().copied().filter(|_| *is_outlier)))
        });
        Self { stack, stalled_wave: usize::MAX, share: max_delay.max(SHARE_MIN), first_stray: None }
    }

    pub fn next(&mut self) -> Option<Task> {
        let (task, is_outlier) = self.stack.pop()?;
        let is_late =
            is_outlier && self.first_stray.get_or_insert_with(Instant::now).elapsed() > self.share;
        (task.group.wave <= self.stalled_wave && !is_late).then_some(task)
    }

    /// Puts the parts of a refused group next. They are never put off to a later round, or
    /// bisecting might never end.
    pub fn put_next(&mut self, parts: Vec<Task>) {
        self.stack.extend(parts.into_iter().rev().map(|part| (part, false)));
    }

    /// Says that some of a group's rows wait, and with them all that must follow them.
    pub fn stall(&mut self, group: &Group, combines_rows: bool) {
        self.stalled_wave = group.wave;
        // The rest of a bisected block may hold rows that must follow these.
        if combines_rows {
            self.stack.retain(|(next, _)| next.group.partition != group.partition);
        }
    }
}
