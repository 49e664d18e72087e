//! The lowest value among the records that are not released, in bounded memory.
//!
//! In a long backlog neighbouring records share an entry, so the answer may be that of a record
//! that was just released. It is never too high.

use std::collections::BTreeMap;

use weir_journal::Seq;

const ENTRIES_MAX: usize = 256;

#[derive(Default)]
pub(super) struct LowWatermark {
    /// By the first record of a span: the last record that was noted in it, and the lowest value.
    spans: BTreeMap<Seq, (Seq, u64)>,
    /// A span has two to this power of records.
    shift: u32,
}

impl LowWatermark {
    pub fn note(&mut self, seq: Seq, value: u64) {
        self.merge(seq, value);
        while self.spans.len() > ENTRIES_MAX {
            self.shift += 1;
            for (last, low) in std::mem::take(&mut self.spans).into_values() {
                self.merge(last, low);
            }
        }
    }

    fn merge(&mut self, seq: Seq, value: u64) {
        let span = self.spans.entry(seq >> self.shift << self.shift).or_insert((seq, value));
        *span = (span.0.max(seq), span.1.min(value));
    }

    pub fn release(&mut self, done: Seq) {
        self.spans.retain(|_, (last, _)| *last >= done);
        if self.spans.len() < ENTRIES_MAX / 4 {
            self.shift = if self.spans.is_empty() { 0 } else { self.shift.saturating_sub(1) };
        }
    }

    pub fn lowest(&self) -> Option<u64> {
        self.spans.values().map(|(_, low)| *low).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_backlog_stays_small_and_errs_low_by_under_one_percent() {
        let mut low_watermark = LowWatermark::default();
        (0..100_000).for_each(|seq| low_watermark.note(seq, seq));
        assert!(low_watermark.spans.len() <= ENTRIES_MAX);
        for done in (0..100_000).step_by(7_777) {
            low_watermark.release(done);
            assert!((done.saturating_sub(1000)..=done).contains(&low_watermark.lowest().unwrap()));
        }
        low_watermark.release(100_000);
        assert_eq!(low_watermark.lowest(), None);
    }
}
