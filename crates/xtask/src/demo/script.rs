//! The traffic that the demo plays, the same on both sides.

use weir_testbed::events::{Event, distinct};
use weir_testbed::traffic;
use weir_testbed::traffic::{Group, INSERTS_PER_SECOND, Topic};

/// ClickHouse's default for a replicated table.
pub const DEDUP_WINDOW_BLOCKS: u32 = 1000;

/// Long enough for the first INSERTs to leave the window, as they do in production.
const STEADY_INSERTS: usize = 12 * INSERTS_PER_SECOND;
const RETRIED_INSERTS: usize = 24;
const REPLAYED_INSERTS: usize = 600;
const REPLAY_ROWS_PER_INSERT: usize = 500;
const PRODUCER_RETRIES: usize = 40;
const OLD_ROWS: usize = 3000;
const OLD_ROWS_STORED: usize = 2000;
const OLD_ROWS_AGE_DAYS: u64 = 13;

const _: () = assert!(STEADY_INSERTS - RETRIED_INSERTS > DEDUP_WINDOW_BLOCKS as usize);

/// One way for a row to come twice.
pub struct Entrance {
    pub name: &'static str,
    pub groups: Vec<Group>,
}

pub struct Script {
    /// In the table before weir first runs.
    pub history: Vec<Event>,
    pub steady: Vec<Group>,
    pub entrances: [Entrance; 4],
}

impl Script {
    pub fn new() -> Self {
        let mut topic = Topic::new(1);
        let steady = topic.groups(STEADY_INSERTS);
        let latest = &steady[STEADY_INSERTS - REPLAYED_INSERTS..];
        let old = topic.old_rows(OLD_ROWS, OLD_ROWS_AGE_DAYS);
        let history = old[..OLD_ROWS_STORED].to_vec();
        let entrances = [
            ("sink retries after a timeout", steady[..RETRIED_INSERTS].to_vec()),
            ("task restarts and replays", traffic::replay(latest, REPLAY_ROWS_PER_INSERT)),
            ("producer retries", topic.groups_with_retries(PRODUCER_RETRIES)),
            ("13-day-old rows sent by hand", vec![Group::by_hand(old)]),
        ];
        Self {
            history,
            steady,
            entrances: entrances.map(|(name, groups)| Entrance { name, groups }),
        }
    }

    pub fn inserts(&self) -> usize {
        self.groups().count()
    }

    /// What the table should hold at the end.
    pub fn true_rows(&self) -> Vec<Event> {
        let sent = self.groups().flat_map(|group| &group.rows);
        distinct(self.history.iter().chain(sent))
    }

    /// Says why the server's own deduplication misses these duplicates.
    pub fn window_note(&self) -> String {
        let window_seconds = DEDUP_WINDOW_BLOCKS as usize / INSERTS_PER_SECOND;
        let blocks_later = self.steady.len();
        format!(
            "Both tables remember their last {DEDUP_WINDOW_BLOCKS} blocks, as a replicated table \
             does by default\n\
             (replicated_deduplication_window = {DEDUP_WINDOW_BLOCKS}). At \
             {INSERTS_PER_SECOND} INSERTs a second that is {window_seconds} s, and the\n\
             real sink retries after 30 s. The retries here keep their tokens and come \
             {blocks_later} INSERTs later."
        )
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        let repeats = self.entrances.iter().flat_map(|entrance| &entrance.groups);
        self.steady.iter().chain(repeats)
    }
}
