//! What a Kafka topic hands the sink, the ways it comes to hand over a row twice, and the pacing.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::events::{Event, Generator};
pub use crate::group::Group;
use crate::sink::{Sink, SinkError};

pub const INSERTS_PER_SECOND: usize = 124;
pub const ROWS_PER_INSERT: usize = 19;
pub const PARTITIONS: usize = 8;
pub const DAY_MS: u64 = 86_400_000;

const MINUTE_MS: u64 = 60_000;

/// The rows of all the groups, in order.
pub fn rows_of(groups: &[Group]) -> Vec<Event> {
    groups.iter().flat_map(|group| group.rows.clone()).collect()
}

/// A topic of seeded rows. Its clock starts early in the previous minute and runs by 1/124 s a
/// group, so the first 6,000 groups fall on one day in any time zone.
#[derive(Debug)]
pub struct Topic {
    generator: Generator,
    start_ms: u64,
    groups: usize,
    next_offsets: [usize; PARTITIONS],
}

impl Topic {
    pub fn new(seed: u64) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().expect("the clock is before 1970");
        Self {
            generator: Generator::new(seed),
            start_ms: (now.as_millis() as u64 / MINUTE_MS - 1) * MINUTE_MS + 5000,
            groups: 0,
            next_offsets: [0; PARTITIONS],
        }
    }

    /// The next 19 new rows.
    pub fn group(&mut self) -> Group {
        let now_ms = self.start_ms + (self.groups * 1000 / INSERTS_PER_SECOND) as u64;
        let rows = self.generator.rows(ROWS_PER_INSERT, now_ms);
        self.produce(rows)
    }

    pub fn groups(&mut self, count: usize) -> Vec<Group> {
        (0..count).map(|_| self.group()).collect()
    }

    /// Gives any rows the next offsets of the next partition.
    pub fn produce(&mut self, rows: Vec<Event>) -> Group {
        let partition = self.groups % PARTITIONS;
        let position = Some((partition, self.next_offsets[partition]));
        self.groups += 1;
        self.next_offsets[partition] += rows.len();
        Group { position, rows }
    }

    /// New rows from a producer that retries: each group holds its first row twice, and its last
    /// row comes again in a group of its own.
    pub fn groups_with_retries(&mut self, count: usize) -> Vec<Group> {
        let mut groups = Vec::new();
        for _ in 0..count {
            let mut rows = self.generator.rows(ROWS_PER_INSERT, self.start_ms);
            let late = rows[ROWS_PER_INSERT - 1].clone();
            rows.push(rows[0].clone());
            groups.extend([self.produce(rows), self.produce(vec![late])]);
        }
        groups
    }

    /// New rows that settled this many days ago.
    pub fn old_rows(&mut self, count: usize, days: u64) -> Vec<Event> {
        self.generator.rows(count, self.start_ms - days * DAY_MS)
    }
}

/// What restarted tasks send for these consecutive groups: the same offsets of each partition,
/// cut at other boundaries and so under other tokens.
pub fn replay(groups: &[Group], rows_per_insert: usize) -> Vec<Group> {
    let mut replayed = Vec::new();
    for partition in 0..PARTITIONS {
        let is_own = |group: &&Group| group.position.is_some_and(|(own, _)| own == partition);
        let own: Vec<Group> = groups.iter().filter(is_own).cloned().collect();
        let Some((_, first)) = own.first().and_then(|group| group.position) else {
            continue;
        };
        let offsets = (first..).step_by(rows_per_insert);
        for (rows, offset) in rows_of(&own).chunks(rows_per_insert).zip(offsets) {
            let (position, rows) = (Some((partition, offset)), rows.to_vec());
            replayed.push(Group { position, rows });
        }
    }
    replayed
}

/// Sends 124 groups a second, each at its due time unless `in_flight_max` are still unanswered, and
/// calls `on_reply` after each. Returns how long the replies took.
pub fn play(
    sink: &Sink,
    groups: &[Group],
    in_flight_max: usize,
    on_reply: impl Fn() + Sync,
) -> Result<Vec<Duration>, SinkError> {
    // Encoding first keeps its cost out of the pace.
    let requests: Vec<_> = groups.iter().map(|group| sink.group_request(group)).collect();
    let (next, start) = (AtomicUsize::new(0), Instant::now());
    let sender = || {
        let mut reply_times = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(request) = requests.get(index) else {
                return Ok(reply_times);
            };
            let due = Duration::from_secs_f64(index as f64 / INSERTS_PER_SECOND as f64);
            thread::sleep(due.saturating_sub(start.elapsed()));
            let sent = Instant::now();
            sink.send(request)?;
            reply_times.push(sent.elapsed());
            on_reply();
        }
    };
    let by_sender: Result<Vec<_>, SinkError> = thread::scope(|scope| {
        let senders: Vec<_> = (0..in_flight_max).map(|_| scope.spawn(sender)).collect();
        senders.into_iter().map(|s| s.join().expect("a sender panicked")).collect()
    });
    Ok(by_sender?.concat())
}
