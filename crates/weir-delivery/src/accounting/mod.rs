//! Counts a table's rows: how many were received, what became of them, and how many are pending.
//!
//! A record is counted by whoever meets it first: the front end that appended it, the scan of a
//! recovered journal, or the worker. So no row is settled before it was received.

mod drops;
mod kafka;
mod key_text;
mod low_watermark;

use std::collections::BTreeMap;
use std::ops::Range;

use weir_journal::Seq;

pub(crate) use self::drops::{DROPS_MAX, Drops};
pub use self::drops::{DropReason, Dropped};
pub use self::kafka::KafkaOffset;
use self::kafka::Partitions;
pub(crate) use self::key_text::key_text;
use self::low_watermark::LowWatermark;

/// Rows since the table was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowCounts {
    pub received: u64,
    /// Those of `received` that an earlier process acknowledged.
    pub recovered: u64,
    pub stored: u64,
    pub duplicate: u64,
    pub stale: u64,
    pub dead_lettered: u64,
    /// Moved to the journal of the shard that has their keys.
    pub rerouted: u64,
}

impl RowCounts {
    pub fn settled(&self) -> u64 {
        self.stored + self.duplicate + self.stale + self.dead_lettered + self.rerouted
    }

    pub fn pending(&self) -> u64 {
        self.received.saturating_sub(self.settled())
    }
}

/// Rows that shadow mode forwarded, by what enforcing the key would have made of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShadowCounts {
    pub duplicate: u64,
    pub stale: u64,
    pub conflict: u64,
    pub unchecked: u64,
}

/// What the row counts need of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary<'a> {
    pub rows: usize,
    pub accepted_ms: u64,
    pub token: &'a [u8],
}

/// Where some undelivered records start, in time and in Kafka offsets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BacklogStart {
    pub oldest_ms: Option<u64>,
    pub offsets: Vec<KafkaOffset>,
}

pub(crate) struct Accounting {
    pub row_counts: RowCounts,
    pub shadow: ShadowCounts,
    /// The first record of this process.
    pub first_own: Seq,
    /// The records that have been counted, as the start and end of each run.
    counted: BTreeMap<Seq, Seq>,
    accepted: LowWatermark,
    partitions: Partitions,
    /// Of the outbox that an earlier process left, whose records the journal has let go.
    carried: BacklogStart,
}

impl Accounting {
    /// `backlog` is what the journal holds at its opening.
    pub fn new(backlog: Range<Seq>) -> Self {
        Self {
            row_counts: RowCounts::default(),
            shadow: ShadowCounts::default(),
            first_own: backlog.end,
            counted: [(0, backlog.start)].into(),
            accepted: LowWatermark::default(),
            partitions: Partitions::default(),
            carried: BacklogStart::default(),
        }
    }

    /// Does nothing for a record that it has seen.
    pub fn receive(&mut self, seq: Seq, summary: Summary<'_>) {
        if !self.mark(seq) {
            return;
        }
        self.row_counts.received += summary.rows as u64;
        self.row_counts.recovered += if seq < self.first_own { summary.rows as u64 } else { 0 };
        self.accepted.note(seq, summary.accepted_ms);
        self.partitions.note(seq, summary.token, summary.accepted_ms);
    }

    /// Counts rows that an earlier process moved out of the journal, to wait.
    pub fn recover(&mut self, seq: Seq, summary: Summary<'_>) {
        self.row_counts.received += summary.rows as u64;
        self.row_counts.recovered += summary.rows as u64;
        let seq = seq.min(self.first_own.saturating_sub(1));
        self.accepted.note(seq, summary.accepted_ms);
        self.partitions.note(seq, summary.token, summary.accepted_ms);
    }

    /// Counts a recovered outbox, in place of the records before `through`.
    pub fn carry(&mut self, rows: usize, backlog_start: BacklogStart, through: Seq) {
        self.row_counts.received += rows as u64;
        self.row_counts.recovered += rows as u64;
        self.carried = backlog_start;
        (self.first_uncounted()..through.min(self.first_own)).for_each(|seq| _ = self.mark(seq));
    }

    pub fn first_uncounted(&self) -> Seq {
        self.counted[&0]
    }

    /// Call when the records before `done`, and any outbox, are settled for good.
    pub fn release(&mut self, done: Seq) {
        self.accepted.release(done);
        self.partitions.release(done);
        self.carried = BacklogStart::default();
    }

    /// Where the undelivered records start.
    pub fn backlog_start(&self, now_ms: u64) -> BacklogStart {
        let oldest_ms = self.accepted.lowest().into_iter().chain(self.carried.oldest_ms).min();
        let mut offsets = self.partitions.offsets(now_ms);
        offsets.extend(self.carried.offsets.iter().cloned());
        offsets.sort_by(|a, b| a.rank().cmp(&b.rank()));
        offsets.dedup_by(|a, b| (&a.topic, a.partition) == (&b.topic, b.partition));
        BacklogStart { oldest_ms, offsets }
    }

    /// False if the record was marked before.
    fn mark(&mut self, seq: Seq) -> bool {
        let before = self.counted.range(..=seq).next_back().map(|(start, end)| (*start, *end));
        let start = match before {
            Some((_, end)) if seq < end => return false,
            Some((start, end)) if seq == end => start,
            _ => seq,
        };
        let end = self.counted.remove(&(seq + 1)).unwrap_or(seq + 1);
        self.counted.insert(start, end);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receive(accounting: &mut Accounting, seq: Seq) {
        let token = format!("pay-ments-3-{}-{}", seq * 10, seq * 10 + 9);
        accounting.receive(seq, Summary { rows: 10, accepted_ms: seq, token: token.as_bytes() });
    }

    #[test]
    fn a_record_counts_once_in_whatever_order_it_is_met() {
        let mut accounting = Accounting::new(5..8);
        [9, 8, 4, 5, 11, 5, 9, 7].into_iter().for_each(|seq| receive(&mut accounting, seq));
        assert_eq!((accounting.row_counts.received, accounting.row_counts.recovered), (50, 20));
        assert_eq!(accounting.first_uncounted(), 6);
        [6, 10].into_iter().for_each(|seq| receive(&mut accounting, seq));
        assert_eq!((accounting.first_uncounted(), accounting.counted.len()), (12, 1));
    }

    #[test]
    fn the_reach_follows_the_release_and_includes_an_outbox() {
        let backlog_start = |accounting: &Accounting| {
            let BacklogStart { oldest_ms, offsets } = accounting.backlog_start(0);
            (
                oldest_ms,
                Vec::from_iter(offsets.iter().map(|offset| (offset.offset, offset.pending))),
            )
        };
        let mut accounting = Accounting::new(0..0);
        (0..4).for_each(|seq| receive(&mut accounting, seq));
        accounting.release(2);
        assert_eq!(backlog_start(&accounting), (Some(2), vec![(20, true)]));

        let mut restarted = Accounting::new(2..5);
        restarted.carry(20, accounting.backlog_start(0), 4);
        (2..5).for_each(|seq| receive(&mut restarted, seq));
        assert_eq!(
            (restarted.row_counts.received, backlog_start(&restarted)),
            (30, backlog_start(&accounting))
        );
        restarted.release(5);
        assert_eq!(backlog_start(&restarted), (None, vec![(50, false)]));
    }
}
