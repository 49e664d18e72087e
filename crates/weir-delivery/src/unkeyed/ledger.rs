//! The INSERTs seen lately, by token or content. `proto/records.md` specifies the bytes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use weir_columns::{Cursor, DecodeError, Put};
use weir_filter::Store;
use weir_journal::{Journal, Seq};

use crate::entry::{up_to_version, versioned};
use crate::fault::Fault;
use crate::parts::Watermarks;

const VERSION: u8 = 1;
/// The version byte of a record of watermarks.
const WATERMARKS: u8 = 2;
const MEMORY: Duration = Duration::from_secs(15 * 60);
/// ClickHouse itself remembers 10,000 at most by default.
const SIGHTINGS_MAX: usize = 200_000;
/// Releasing costs an fsync, so expired records go many at a time.
const RECORDS_PER_RELEASE: u64 = 64;

pub(super) type Id = [u8; 16];

/// The first INSERT that came under an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sighting {
    pub content: [u8; 16],
    pub journal_id: u64,
    pub seq: Seq,
    pub seen_ms: u64,
}

impl Sighting {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.content);
        [self.journal_id, self.seq, self.seen_ms].into_iter().for_each(|n| out.put_u64(n));
    }

    fn decode(input: &mut Cursor<'_>) -> Result<Self, DecodeError> {
        let (content, journal_id) = (input.array()?, input.u64()?);
        Ok(Self { content, journal_id, seq: input.u64()?, seen_ms: input.u64()? })
    }
}

/// A partition's highest block, just after the records before `through` were delivered.
struct Watermark {
    record: Seq,
    journal_id: u64,
    through: Seq,
    block: u64,
}

pub(crate) struct Ledger {
    journal: Journal,
    shared: Option<Store>,
    /// Each with the number of sightings that came before it.
    sightings: HashMap<Id, (Sighting, u64)>,
    count: u64,
    /// For each partition, oldest first.
    watermarks: HashMap<String, VecDeque<Watermark>>,
    /// Oldest first: the ledger's record, the time and the id.
    order: VecDeque<(Seq, u64, Id)>,
}

impl Ledger {
    pub fn new(journal: Journal, shared: Option<Store>) -> Self {
        let (sightings, count, watermarks, order) = Default::default();
        Self { journal, shared, sightings, count, watermarks, order }
    }

    pub async fn recover(&mut self) -> Result<(), Fault> {
        let (mut next, end) = (self.journal.released(), *self.journal.end().borrow());
        while next < end {
            for record in self.journal.read(next, 1 << 20).await? {
                self.load(record.seq, &record.payload)
                    .map_err(|error| Fault::fatal(format!("the ledger is unreadable: {error}")))?;
                next = record.seq + 1;
            }
        }
        Ok(())
    }

    fn load(&mut self, seq: Seq, record: &[u8]) -> Result<(), DecodeError> {
        let (version, mut input) = up_to_version(record, WATERMARKS)?;
        let input = &mut input;
        if version == WATERMARKS {
            let (journal_id, through) = (input.u64()?, input.u64()?);
            for (partition, block) in Watermarks::decode(input)?.0 {
                let mark = Watermark { record: seq, journal_id, through, block };
                self.watermarks.entry(partition).or_default().push_back(mark);
            }
        }
        while !input.is_empty() {
            let (id, sighting) = (input.array()?, Sighting::decode(input)?);
            self.sightings.insert(id, (sighting, self.count));
            self.count += 1;
            self.order.push_back((seq, sighting.seen_ms, id));
        }
        Ok(())
    }

    /// The sighting that stands for each id: an earlier one, here or on another instance, or else
    /// the one given. Those before `not_before_ms` no longer count.
    pub(super) async fn first_sightings(
        &mut self,
        table: &str,
        candidates: &[(Id, Sighting)],
        not_before_ms: u64,
    ) -> Result<Vec<Sighting>, Fault> {
        let Some((_, Sighting { seen_ms: now_ms, .. })) = candidates.first() else {
            return Ok(Vec::new());
        };
        let oldest_ms = not_before_ms.max(now_ms.saturating_sub(MEMORY.as_millis() as u64));
        self.expire(oldest_ms).await?;
        let mut fresh = HashSet::new();
        let mut unseen = candidates.to_vec();
        unseen.retain(|(id, _)| !self.sightings.contains_key(id) && fresh.insert(*id));
        self.ask_other_instances(table, &mut unseen, oldest_ms).await;
        self.register(&unseen).await?;
        let standing = |(id, own): &(Id, Sighting)| self.sightings.get(id).map_or(*own, |of| of.0);
        Ok(candidates.iter().map(standing).collect())
    }

    /// Makes each sighting the one that stands for its id.
    pub(super) async fn register(&mut self, sightings: &[(Id, Sighting)]) -> Result<(), Fault> {
        let mut record = vec![VERSION];
        for (id, sighting) in sightings {
            record.extend_from_slice(id);
            sighting.encode(&mut record);
        }
        if sightings.is_empty() { Ok(()) } else { self.append(record).await }
    }

    async fn append(&mut self, record: Vec<u8>) -> Result<(), Fault> {
        let durable = self.journal.append(record.clone().into()).await?;
        self.load(durable.seq(), &record).map_err(Fault::fatal)
    }

    /// How many blocks this instance had seen before the one that stands for this id.
    pub(super) fn position(&self, id: &Id) -> u64 {
        self.sightings.get(id).map_or(self.count, |(_, position)| *position)
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// Notes the table's watermarks once the records before `through` are delivered.
    pub(super) async fn note_watermarks(
        &mut self,
        journal_id: u64,
        through: Seq,
        mut marks: Watermarks,
    ) -> Result<(), Fault> {
        let latest = |partition: &String| Some(self.watermarks.get(partition)?.back()?.block);
        marks.0.retain(|partition, block| latest(partition) != Some(*block));
        let mut record = vec![WATERMARKS];
        record.put_u64(journal_id);
        record.put_u64(through);
        marks.encode(&mut record);
        if marks.0.is_empty() { Ok(()) } else { self.append(record).await }
    }

    /// A number that the block with this sighting's rows does not exceed, if one is known.
    pub(super) fn watermark(&self, partition: &str, sighting: &Sighting) -> Option<u64> {
        let follows = |mark: &&Watermark| {
            mark.journal_id == sighting.journal_id && mark.through > sighting.seq
        };
        self.watermarks.get(partition)?.iter().find(follows).map(|mark| mark.block)
    }

    /// While Redis is down, an instance knows only its own INSERTs.
    async fn ask_other_instances(
        &self,
        table: &str,
        unseen: &mut [(Id, Sighting)],
        oldest_ms: u64,
    ) {
        let Some(store) = self.shared.as_ref().filter(|_| !unseen.is_empty()) else { return };
        let entry = |(id, sighting): &(Id, Sighting)| {
            let mut value = vec![VERSION];
            sighting.encode(&mut value);
            (*id, value)
        };
        let entries: Vec<_> = unseen.iter().map(entry).collect();
        let standing = store.remember(table, &entries, MEMORY).await.unwrap_or_default();
        for ((_, own), value) in unseen.iter_mut().zip(standing) {
            match versioned(&value, VERSION).and_then(|mut input| Sighting::decode(&mut input)) {
                Ok(first) if first.seen_ms >= oldest_ms => *own = first,
                _ => {}
            }
        }
    }

    async fn expire(&mut self, oldest_ms: u64) -> Result<(), Fault> {
        while let Some((_, seen_ms, id)) = self.order.front().copied()
            && (seen_ms < oldest_ms || self.order.len() > SIGHTINGS_MAX)
        {
            self.order.pop_front();
            if self.sightings.get(&id).is_some_and(|(sighting, _)| sighting.seen_ms == seen_ms) {
                self.sightings.remove(&id);
            }
        }
        let end = *self.journal.end().borrow();
        let needed = self.order.front().map_or(end, |(seq, ..)| *seq);
        let expired = needed.saturating_sub(self.journal.released());
        if expired >= RECORDS_PER_RELEASE || (expired > 0 && self.order.is_empty()) {
            self.journal.release(needed).await?;
            self.watermarks.retain(|_, marks| {
                marks.retain(|mark| mark.record >= needed);
                !marks.is_empty()
            });
        }
        Ok(())
    }

    pub async fn close(&self) {
        self.journal.close().await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use weir_journal::{MemoryDisk, Options};

    use super::*;
    use crate::testing::{NOW_MS, assert_fixture, fixture, parts};

    fn ledger(shared: Option<Store>) -> Ledger {
        Ledger::new(
            Journal::open(Arc::new(MemoryDisk::new(0)), Options::default()).unwrap(),
            shared,
        )
    }

    fn original() -> (Id, Sighting) {
        let record = fixture("repeats.bin");
        let (id, content) = (record[1..17].try_into().unwrap(), record[17..33].try_into().unwrap());
        (id, Sighting { content, journal_id: 77, seq: 10, seen_ms: NOW_MS })
    }

    /// Whether the original still stands for a repeat that comes this much later.
    async fn stands(ledger: &mut Ledger, later: Duration, not_before_ms: u64) -> bool {
        let (id, first) = original();
        let repeat = Sighting { seq: 99, seen_ms: NOW_MS + later.as_millis() as u64, ..first };
        ledger.first_sightings("db.t", &[(id, repeat)], not_before_ms).await.unwrap() == [first]
    }

    #[tokio::test]
    async fn the_fixture_stands_until_it_expires() {
        let mut ledger = ledger(None);
        ledger.journal.append(fixture("repeats.bin").into()).await.unwrap();
        ledger.recover().await.unwrap();
        assert!(stands(&mut ledger, MEMORY, 0).await);
        assert!(!stands(&mut ledger, MEMORY + Duration::from_millis(1), 0).await);
    }

    #[tokio::test]
    async fn a_sighting_has_the_first_watermark_after_its_record() {
        let mut ledger = ledger(None);
        for (through, part) in [(12, "all_0_5_1"), (10, "other_9_9_0"), (20, "all_0_8_2")] {
            ledger
                .note_watermarks(77, through, Watermarks::of(&parts(&[(part, 1)])))
                .await
                .unwrap();
        }
        assert_fixture(
            "repeats-watermarks.bin",
            &ledger.journal.read(0, 1).await.unwrap()[0].payload,
        );
        assert_eq!(["all", "other"].map(|of| ledger.watermark(of, &original().1)), [Some(5), None]);
    }

    #[tokio::test]
    async fn a_sighting_is_written_as_in_the_fixtures_and_shared_until_the_table_changes() {
        let store = Store::memory(1 << 20);
        let mut first = ledger(Some(store.clone()));
        first.first_sightings("db.t", &[original()], 0).await.unwrap();
        assert_eq!(first.journal.read(0, 1).await.unwrap()[0].payload, fixture("repeats.bin"));
        let standing = store.remember("db.t", &[(original().0, Vec::new())], MEMORY).await;
        assert_eq!(standing.unwrap(), [fixture("repeats-redis.bin")]);
        let second = Duration::from_secs(1);
        assert!(stands(&mut ledger(Some(store.clone())), second, 0).await);
        assert!(!stands(&mut ledger(Some(store)), second, NOW_MS + 1).await);
    }
}
