//! Which slices are worth warming, and when. No I/O.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::keyed::keys::{SHARDS, TimeColumn};

/// Slices this far ahead of the clock, or of a stream that lags, are warmed while they are empty.
const AHEAD_SECONDS: i64 = 600;
/// Rows this close to the clock are the live stream, whose slices are always worth warming.
const LIVE_SECONDS: i64 = 180;
/// Any other slice is read only once this many of its keys had to be looked up.
const SUSPECTS_TO_WARM: usize = 1000;
/// What a round's busiest slice is charged on top, so that a thin stream is warmed too.
const SUSPECTS_PER_ROUND: usize = SUSPECTS_TO_WARM / 4;
const SLICES_PER_JOB_MAX: usize = 8;
/// If the table has this many keys ahead of a stream, the stream is a replay and gains nothing.
const KEYS_AHEAD_MAX: usize = 100_000;

/// Slices that one read of the table serves.
#[derive(Debug, PartialEq, Eq)]
pub struct SliceRange {
    /// Ascending, and in one lane.
    pub slices: Vec<i64>,
    /// The read is given up at this many keys.
    pub keys_max: usize,
}

pub struct Schedule {
    horizon_seconds: i64,
    /// Cold slices that rows have touched, and how many keys each has cost.
    wanted: BTreeMap<i64, usize>,
    /// Since the last call of [`Self::due`]: the largest claim's size and slice.
    busiest: Option<(usize, i64)>,
    /// When, in seconds since 1970, the slices ahead of the clock are next looked at.
    ahead_due: i64,
    /// A lagging stream that gets this far needs more slices ahead of it.
    running_out: Range<i64>,
}

impl Schedule {
    pub fn new(horizon: Duration) -> Self {
        let (wanted, busiest, ahead_due, running_out) = Default::default();
        Self { horizon_seconds: seconds(horizon), wanted, busiest, ahead_due, running_out }
    }

    /// Records a claim. Slices outside the horizon are never created, so stray dates leave no
    /// state.
    pub fn note(
        &mut self,
        time: Option<&TimeColumn>,
        keys: usize,
        slice: i64,
        warm: bool,
        now: i64,
    ) {
        let is_near = |seconds| time.is_none_or(|time| time.is_near(slice, now, seconds));
        if !is_near(self.horizon_seconds) {
            return;
        }
        self.busiest = self.busiest.max(Some((keys, slice)));
        if !warm {
            let is_live = is_near(LIVE_SECONDS);
            *self.wanted.entry(slice).or_default() += if is_live { SUSPECTS_TO_WARM } else { keys };
            self.ahead_due = if is_live { 0 } else { self.ahead_due };
        }
    }

    /// Says that what was last due has not been warmed.
    pub fn note_failure(&mut self) {
        self.ahead_due = 0;
    }

    /// What to warm now, the most urgent first. A slice may come twice.
    pub fn due(&mut self, time: Option<&TimeColumn>, now: i64) -> Vec<SliceRange> {
        let whole = |slices| SliceRange { slices, keys_max: usize::MAX };
        let front = self.busiest.take().map(|(_, slice)| slice);
        let Some(time) = time else {
            let is_wanted = !std::mem::take(&mut self.wanted).is_empty();
            return Vec::from_iter(is_wanted.then(|| whole(Vec::from_iter(0..SHARDS))));
        };
        if let Some(keys) = front.and_then(|front| self.wanted.get_mut(&front)) {
            *keys += SUSPECTS_PER_ROUND;
        }
        let worthy = self.take_worthy(time, now);
        let mut due = Vec::from_iter(worthy.iter().map(|slice| whole(vec![*slice])));
        let Some(front) = front else { return due };
        if now >= self.ahead_due {
            let present = time.at(now, front);
            due.extend([whole(vec![present]), whole(following(time, present))]);
            self.ahead_due = now + AHEAD_SECONDS / 10;
        }
        if worthy.contains(&front) || self.running_out.contains(&front) {
            let mut slices = following(time, front);
            self.running_out = slices[slices.len() / 2]..slices[slices.len() - 1] + 1;
            slices.retain(|slice| time.is_near(*slice, now, self.horizon_seconds));
            due.push(SliceRange { slices, keys_max: KEYS_AHEAD_MAX });
        }
        due
    }

    /// How long a slice may live: until the horizon has passed its end.
    pub fn life(&self, time: Option<&TimeColumn>, slice: i64, now: i64) -> Duration {
        time.map_or(Duration::MAX, |time| {
            let end = time.start(slice) + time.seconds + self.horizon_seconds;
            Duration::from_secs((end - now).max(1) as u64)
        })
    }

    /// The live slices first, and then the latest.
    fn take_worthy(&mut self, time: &TimeColumn, now: i64) -> Vec<i64> {
        self.wanted.retain(|slice, _| time.is_near(*slice, now, self.horizon_seconds));
        let worthy = self.wanted.iter().rev().filter(|(_, keys)| **keys >= SUSPECTS_TO_WARM);
        let mut slices = Vec::from_iter(worthy.map(|(slice, _)| *slice));
        slices.sort_by_key(|slice| !time.is_near(*slice, now, LIVE_SECONDS));
        slices.truncate(SLICES_PER_JOB_MAX);
        self.wanted.retain(|slice, _| !slices.contains(slice));
        slices
    }
}

/// Cut to what can be added to any time.
pub fn seconds(horizon: Duration) -> i64 {
    horizon.as_secs().min(u32::MAX.into()) as i64
}

/// The slices that the next minutes of a stream fall in. At least one.
fn following(time: &TimeColumn, slice: i64) -> Vec<i64> {
    let count = (AHEAD_SECONDS / time.seconds).max(1);
    (1..=count).map(|ahead| slice + ahead * TimeColumn::LANES).collect()
}

#[cfg(test)]
mod tests {
    use weir_columns::Field;

    use super::*;

    const NOW: i64 = 1_798_200_000;

    struct Stream(Schedule, TimeColumn);

    impl Stream {
        fn new() -> Self {
            let time = TimeColumn::new(&Field::new("t", "DateTime").unwrap(), None).unwrap();
            Self(Schedule::new(Duration::from_secs(86_400)), time)
        }

        /// One round with one claim. Gives the stretches that are due, in minutes from now.
        fn round(&mut self, minute: i64, keys: usize, warm: bool) -> Vec<[i64; 2]> {
            let Self(schedule, time) = self;
            schedule.note(Some(time), keys, time.at(NOW + minute * 60, 0), warm, NOW);
            let minute = |slice: Option<&i64>| (time.start(*slice.unwrap()) - NOW) / 60;
            let due = schedule.due(Some(time), NOW);
            due.iter()
                .map(|range| [minute(range.slices.first()), minute(range.slices.last())])
                .collect()
        }
    }

    #[test]
    fn dates_outside_the_horizon_leave_nothing() {
        let mut stream = Stream::new();
        for minute in [-NOW / 60, -1442, 1442, 40_000_000] {
            assert!(stream.round(minute, 1_000_000, false).is_empty());
        }
        assert!(stream.0.wanted.is_empty());
    }

    #[test]
    fn a_stream_behind_the_clock_is_warmed_ahead_of_itself() {
        let mut stream = Stream::new();
        assert_eq!(stream.round(-60, 5000, false), [[-60, -60], [0, 0], [1, 10], [-59, -50]]);
        assert!(stream.round(-55, 5000, true).is_empty());
        assert_eq!(stream.round(-54, 5000, true), [[-53, -44]]);
    }

    #[test]
    fn a_thin_stream_is_warmed_after_a_few_rounds() {
        let mut stream = Stream::new();
        let is_warmed = [(); 4].map(|()| stream.round(-60, 1, false).contains(&[-60, -60]));
        assert_eq!(is_warmed, [false, false, false, true]);
    }
}
