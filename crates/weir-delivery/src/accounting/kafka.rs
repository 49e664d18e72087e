//! Kafka offsets, read from the sink's tokens: `<topic>-<partition>-<first>-<last>`.

use std::collections::BTreeMap;

use weir_journal::Seq;

use super::low_watermark::LowWatermark;

/// Bounded, since clients choose their tokens.
const PARTITIONS_MAX: usize = 1024;
const TOPIC_BYTES_MAX: usize = 249;
/// A partition that has been silent for this long has probably moved to another instance.
const IDLE_MS_MAX: u64 = 15 * 60 * 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KafkaOffset {
    pub topic: String,
    pub partition: u32,
    /// The lowest undelivered offset or, if nothing is `pending`, the next one to come.
    pub offset: u64,
    pub pending: bool,
}

impl KafkaOffset {
    /// Orders the offsets of one partition, so that the lower one is reported.
    pub(super) fn rank(&self) -> (&str, u32, bool, u64) {
        (&self.topic, self.partition, !self.pending, self.offset)
    }
}

#[derive(Default)]
struct Partition {
    undelivered: LowWatermark,
    /// The latest record, when it came, and the offset after it.
    latest: (Seq, u64, u64),
}

impl Partition {
    fn is_current(&self, now_ms: u64) -> bool {
        now_ms.saturating_sub(self.latest.1) < IDLE_MS_MAX || self.undelivered.lowest().is_some()
    }
}

/// By `<topic>-<partition>`.
#[derive(Default)]
pub(super) struct Partitions {
    known: BTreeMap<String, Partition>,
    /// When idle partitions were last removed.
    swept_ms: u64,
}

impl Partitions {
    pub fn note(&mut self, seq: Seq, token: &[u8], accepted_ms: u64) {
        let Some((name, first, last)) = parse(token) else { return };
        if !self.known.contains_key(name) && self.make_room(accepted_ms) {
            self.known.insert(name.to_owned(), Partition::default());
        }
        if let Some(partition) = self.known.get_mut(name) {
            partition.undelivered.note(seq, first);
            partition.latest = partition.latest.max((seq, accepted_ms, last.saturating_add(1)));
        }
    }

    fn make_room(&mut self, now_ms: u64) -> bool {
        if self.known.len() == PARTITIONS_MAX && now_ms.abs_diff(self.swept_ms) > 1000 {
            self.swept_ms = now_ms;
            self.known.retain(|_, partition| partition.is_current(now_ms));
        }
        self.known.len() < PARTITIONS_MAX
    }

    pub fn release(&mut self, done: Seq) {
        self.known.values_mut().for_each(|partition| partition.undelivered.release(done));
    }

    pub fn offsets(&self, now_ms: u64) -> Vec<KafkaOffset> {
        let offset = |(name, known): (&String, &Partition)| {
            let ((topic, partition), lowest) = (split(name)?, known.undelivered.lowest());
            let (offset, pending) = (lowest.unwrap_or(known.latest.2), lowest.is_some());
            Some(KafkaOffset { topic: topic.to_owned(), partition, offset, pending })
        };
        self.known
            .iter()
            .filter(|(_, partition)| partition.is_current(now_ms))
            .filter_map(offset)
            .collect()
    }
}

fn parse(token: &[u8]) -> Option<(&str, u64, u64)> {
    let (rest, last) = split::<u64>(str::from_utf8(token).ok()?)?;
    let (name, first) = split::<u64>(rest)?;
    let (topic, _) = split::<u32>(name)?;
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let is_topic = (1..=TOPIC_BYTES_MAX).contains(&topic.len()) && topic.bytes().all(legal);
    (is_topic && first <= last).then_some((name, first, last))
}

/// Takes off the last number, which must be spelled as Java prints one.
fn split<N: std::str::FromStr>(text: &str) -> Option<(&str, N)> {
    let (rest, digits) = text.rsplit_once('-')?;
    let plain = digits == "0" || digits.starts_with(|first| matches!(first, '1'..='9'));
    Some((rest, digits.parse().ok().filter(|_| plain)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sinks_tokens_are_read() {
        assert_eq!(parse(b"pay-2.v_1-0-10-28"), Some(("pay-2.v_1-0", 10, 28)));
        for token in ["", "a-1-2", "-1-2-3", "a-1-3-2", "a b-1-2-3", "day-2027-01-15", "a-1-+2-3"] {
            assert_eq!(parse(token.as_bytes()), None, "{token}");
        }
    }

    #[test]
    fn partitions_are_bounded_and_idle_ones_give_way() {
        let mut partitions = Partitions::default();
        (0..2000).for_each(|n| partitions.note(n, format!("t-{n}-5-6").as_bytes(), 0));
        assert_eq!(partitions.offsets(IDLE_MS_MAX).len(), PARTITIONS_MAX);
        partitions.release(2000);
        partitions.note(2000, b"new-0-1-1", IDLE_MS_MAX);
        assert_eq!(partitions.offsets(IDLE_MS_MAX).len(), 1);
    }
}
