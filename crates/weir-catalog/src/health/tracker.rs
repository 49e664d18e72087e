//! What a series of polls says of one replica. No I/O.

use std::collections::BTreeMap;

use weir_status::{Replica, ReplicaTable};
use weir_upstream::TableName;

use super::poll::{Reading, TableReading};

/// Keeper numbers the entries of a replication log with a signed 32-bit counter.
const LOG_NUMBERS: f64 = (1_u64 << 31) as f64;
const DAY_MS: u64 = 24 * 3600 * 1000;

pub struct ReplicaTracker {
    pub shown: Replica,
    last: Reading,
    logs: BTreeMap<TableName, Log>,
}

/// A log's index at three times. The pace is taken from the first, which is at most two days old.
#[derive(Clone, Copy)]
struct Log([(u64, u64); 3]);

impl Log {
    fn note(&mut self, now_ms: u64, index: u64) {
        let [first, middle, last] = self.0;
        self.0 = match (now_ms, index) {
            // Another table has taken the name.
            now if index < last.1 => [now; 3],
            now if now_ms.saturating_sub(middle.0) >= DAY_MS => [middle, now, now],
            now => [first, middle, now],
        };
    }

    fn used(&self) -> f64 {
        self.0[2].1 as f64 / LOG_NUMBERS
    }

    fn days_left(&self) -> Option<f64> {
        let [(since_ms, first), _, (now_ms, last)] = self.0;
        let days = now_ms.saturating_sub(since_ms) as f64 / DAY_MS as f64;
        (last > first).then(|| (LOG_NUMBERS - last as f64).max(0.) * days / (last - first) as f64)
    }
}

impl ReplicaTracker {
    pub fn new(name: String, seen_ms: u64) -> Self {
        let shown = Replica { name, seen_ms, ..Replica::default() };
        Self { shown, last: Reading::default(), logs: BTreeMap::new() }
    }

    /// The most replicas that any of its tables has.
    pub fn total(&self) -> Option<usize> {
        let totals = self.last.tables.values().map(|table| table.replicas as usize);
        totals.max().filter(|total| *total > 0 && self.shown.up)
    }

    pub fn absorb(&mut self, polled: Result<Reading, String>, now_ms: u64) {
        (self.shown.up, self.shown.error) = (polled.is_ok(), polled.as_ref().err().cloned());
        let Ok(reading) = polled else {
            (self.shown.keeper_requests, self.shown.tables) = (None, Vec::new());
            return;
        };
        self.shown.read_only_episodes += u64::from(starts_episode(&self.last, &reading));
        self.logs.retain(|name, _| reading.tables.contains_key(name));
        let table = |(name, reading): (&TableName, &TableReading)| {
            if reading.replicas > 0 && reading.log_index > 0 {
                let log =
                    self.logs.entry(name.clone()).or_insert(Log([(now_ms, reading.log_index); 3]));
                log.note(now_ms, reading.log_index);
            }
            let log = self.logs.get(name);
            ReplicaTable {
                name: name.to_string(),
                parts: reading.parts,
                read_only: reading.read_only,
                queue: reading.queue,
                delay_seconds: reading.delay_seconds,
                log_used: log.map(Log::used).or((reading.replicas > 0).then_some(0.)),
                log_days_left: log.and_then(Log::days_left),
            }
        };
        self.shown.tables = reading.tables.iter().map(table).collect();
        self.shown.seen_ms = now_ms;
        self.shown.version = reading.version.clone();
        self.shown.keeper_requests = reading.keeper_requests;
        self.shown.denied = reading.denied.clone();
        self.last = reading;
    }
}

/// An episode that falls between two polls leaves a new Keeper session behind.
fn starts_episode(before: &Reading, now: &Reading) -> bool {
    let is_read_only =
        |reading: &Reading| reading.tables.values().any(|table| table.read_only == Some(true));
    let sessions = before.keeper_sessions.zip(now.keeper_sessions);
    let renewed = sessions.is_some_and(|(before, now)| before > 0 && now > before);
    !is_read_only(before) && (is_read_only(now) || renewed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(read_only: bool, sessions: u64, log_index: u64) -> Result<Reading, String> {
        let table = TableReading {
            read_only: Some(read_only),
            log_index,
            replicas: 3,
            ..Default::default()
        };
        let tables = [(TableName::new("db", "t"), table)].into();
        Ok(Reading { keeper_sessions: Some(sessions), tables, ..Reading::default() })
    }

    #[test]
    fn an_episode_counts_once_whether_or_not_a_poll_sees_it() {
        let mut tracker = ReplicaTracker::new("r1".into(), 0);
        let polls =
            [(false, 1), (true, 1), (true, 2), (false, 3), (false, 3), (false, 4), (false, 1)];
        let counts = polls.map(|(read_only, sessions)| {
            tracker.absorb(reading(read_only, sessions, 1), 0);
            tracker.shown.read_only_episodes
        });
        assert_eq!(counts, [0, 1, 1, 1, 1, 2, 2]);
    }

    #[test]
    fn the_days_left_follow_the_recent_pace() {
        let mut tracker = ReplicaTracker::new("r1".into(), 0);
        let mut after = |days: u64, index: u64| {
            tracker.absorb(reading(false, 1, index), days * DAY_MS);
            let table = &tracker.shown.tables[0];
            (table.log_used, table.log_days_left)
        };
        const SIXTEENTH: u64 = 1 << 27;
        assert_eq!(after(0, 4 * SIXTEENTH), (Some(0.25), None));
        assert_eq!(after(1, 8 * SIXTEENTH), (Some(0.5), Some(2.)));
        assert_eq!(after(2, 9 * SIXTEENTH).1, Some(7.));
        assert_eq!(after(3, SIXTEENTH), (Some(0.0625), None));
    }
}
