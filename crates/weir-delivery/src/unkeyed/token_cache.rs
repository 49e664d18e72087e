//! The INSERTs seen lately, by token or content. `proto/records.md` specifies the bytes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use weir_columns::{Cursor, DecodeError, Put};
use weir_filter::Store;
use weir_journal::Seq;

use crate::entry::{up_to_version, versioned};
use crate::fault::Fault;
use crate::log::{Log, LogRecord};
use crate::parts::Watermarks;

const VERSION: u8 = 1;
/// The version byte of a record of watermarks.
const WATERMARKS: u8 = 2;
const MEMORY: Duration = Duration::from_secs(15 * 60);
/// ClickHouse itself remembers 10,000 at most by default.
const ENTRIES_MAX: usize = 200_000;
/// Releasing costs an fsync, so expired records go many at a time.
const RECORDS_PER_RELEASE: u64 = 64;

pub(crate) type Id = [u8; 16];

/// The first INSERT that came under an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TokenEntry {
    pub content: [u8; 16],
    pub journal_id: u64,
    pub seq: Seq,
    pub seen_ms: u64,
}

impl TokenEntry {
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

pub(crate) enum TokenRecord {
    Entries(Vec<(Id, TokenEntry)>),
    /// The table's watermarks, just after the records before `through` were delivered.
    Watermarks {
        journal_id: u64,
        through: Seq,
        marks: Watermarks,
    },
}

impl LogRecord for TokenRecord {
    const LOG_NAME: &str = "the token cache";

    fn encode(&self) -> Bytes {
        let mut out = Vec::new();
        match self {
            Self::Entries(token_entries) => {
                out.push(VERSION);
                for (id, token_entry) in token_entries {
                    out.extend_from_slice(id);
                    token_entry.encode(&mut out);
                }
            }
            Self::Watermarks { journal_id, through, marks } => {
                out.push(WATERMARKS);
                out.put_u64(*journal_id);
                out.put_u64(*through);
                marks.encode(&mut out);
            }
        }
        out.into()
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (version, mut input) = up_to_version(bytes, WATERMARKS)?;
        if version == WATERMARKS {
            let (journal_id, through) = (input.u64()?, input.u64()?);
            return Ok(Self::Watermarks {
                journal_id,
                through,
                marks: Watermarks::decode(&mut input)?,
            });
        }
        let mut token_entries = Vec::new();
        while !input.is_empty() {
            token_entries.push((input.array()?, TokenEntry::decode(&mut input)?));
        }
        Ok(Self::Entries(token_entries))
    }
}

/// What the log's records add up to.
#[derive(Default)]
struct Index {
    /// Each with the number of entries that came before it.
    token_entries: HashMap<Id, (TokenEntry, u64)>,
    count: u64,
    /// For each partition, oldest first.
    watermarks: HashMap<String, VecDeque<Watermark>>,
    /// Oldest first: the log's record, the time and the id.
    order: VecDeque<(Seq, u64, Id)>,
}

impl Index {
    fn apply(&mut self, seq: Seq, record: TokenRecord) {
        match record {
            TokenRecord::Entries(token_entries) => {
                for (id, token_entry) in token_entries {
                    self.token_entries.insert(id, (token_entry, self.count));
                    self.count += 1;
                    self.order.push_back((seq, token_entry.seen_ms, id));
                }
            }
            TokenRecord::Watermarks { journal_id, through, marks } => {
                for (partition, block) in marks.0 {
                    let mark = Watermark { record: seq, journal_id, through, block };
                    self.watermarks.entry(partition).or_default().push_back(mark);
                }
            }
        }
    }
}

pub(crate) struct TokenCache {
    log: Log<TokenRecord>,
    shared: Option<Store>,
    index: Index,
    /// Entries that [`Self::note_applied`] has yet to write.
    unwritten: Vec<(Id, TokenEntry)>,
}

impl TokenCache {
    pub fn new(log: Log<TokenRecord>, shared: Option<Store>) -> Self {
        Self { log, shared, index: Index::default(), unwritten: Vec::new() }
    }

    pub async fn recover(&mut self) -> Result<(), Fault> {
        let apply = |seq, record| {
            self.index.apply(seq, record);
            Ok(())
        };
        self.log.replay(apply).await
    }

    /// The entry that counts for each id: an earlier one, here or on another instance, or else the
    /// one given. Those before `not_before_ms` no longer count.
    pub(super) async fn first_entries(
        &mut self,
        table: &str,
        candidates: &[(Id, TokenEntry)],
        not_before_ms: u64,
    ) -> Result<Vec<TokenEntry>, Fault> {
        let Some((_, TokenEntry { seen_ms: now_ms, .. })) = candidates.first() else {
            return Ok(Vec::new());
        };
        let oldest_ms = not_before_ms.max(now_ms.saturating_sub(MEMORY.as_millis() as u64));
        self.expire(oldest_ms).await?;
        let mut fresh = HashSet::new();
        let mut unseen = candidates.to_vec();
        unseen.retain(|(id, _)| !self.index.token_entries.contains_key(id) && fresh.insert(*id));
        self.ask_other_instances(table, &mut unseen, oldest_ms).await;
        self.register(&unseen).await?;
        let persisted = |(id, own): &(Id, TokenEntry)| {
            self.index.token_entries.get(id).map_or(*own, |known| known.0)
        };
        Ok(candidates.iter().map(persisted).collect())
    }

    /// Like [`Self::first_entries`], for INSERTs that count only once they are delivered. After an
    /// error, the next call writes them.
    pub async fn note_applied(
        &mut self,
        table: &str,
        applied: Vec<(Id, TokenEntry)>,
        not_before_ms: u64,
    ) -> Result<(), Fault> {
        let mut all = std::mem::take(&mut self.unwritten);
        all.extend(applied);
        let written = self.first_entries(table, &all, not_before_ms).await;
        self.unwritten = if written.is_ok() { Vec::new() } else { all };
        written.map(drop)
    }

    /// The entry that counts for each id, here or on another instance, if there is one.
    pub async fn recall(
        &self,
        table: &str,
        ids: &[Id],
        now_ms: u64,
        not_before_ms: u64,
    ) -> Vec<Option<TokenEntry>> {
        let oldest_ms = not_before_ms.max(now_ms.saturating_sub(MEMORY.as_millis() as u64));
        let mut values = Vec::new();
        if let Some(store) = &self.shared {
            let blanks = Vec::from_iter(ids.iter().map(|id| (*id, Vec::new())));
            values = store.remember(table, &blanks, MEMORY).await.unwrap_or_default();
        }
        let entry = |(at, id): (usize, &Id)| {
            let local = self.index.token_entries.get(id).map(|(entry, _)| *entry);
            let shared = || TokenEntry::decode(&mut versioned(values.get(at)?, VERSION).ok()?).ok();
            local.or_else(shared).filter(|entry| entry.seen_ms >= oldest_ms)
        };
        ids.iter().enumerate().map(entry).collect()
    }

    /// Stores each entry under its id, in place of any other.
    pub(super) async fn register(
        &mut self,
        token_entries: &[(Id, TokenEntry)],
    ) -> Result<(), Fault> {
        if token_entries.is_empty() {
            return Ok(());
        }
        self.append(TokenRecord::Entries(token_entries.to_vec())).await
    }

    async fn append(&mut self, record: TokenRecord) -> Result<(), Fault> {
        let seq = self.log.append(&record).await?;
        self.index.apply(seq, record);
        Ok(())
    }

    /// How many blocks this instance had seen before the one that stands for this id.
    pub(super) fn position(&self, id: &Id) -> u64 {
        self.index.token_entries.get(id).map_or(self.index.count, |(_, position)| *position)
    }

    pub(super) fn count(&self) -> u64 {
        self.index.count
    }

    /// Notes the table's watermarks once the records before `through` are delivered.
    pub(super) async fn note_watermarks(
        &mut self,
        journal_id: u64,
        through: Seq,
        mut marks: Watermarks,
    ) -> Result<(), Fault> {
        let latest = |partition: &String| Some(self.index.watermarks.get(partition)?.back()?.block);
        marks.0.retain(|partition, block| latest(partition) != Some(*block));
        if marks.0.is_empty() {
            return Ok(());
        }
        self.append(TokenRecord::Watermarks { journal_id, through, marks }).await
    }

    /// A number that the block with this entry's rows does not exceed, if one is known.
    pub(super) fn watermark(&self, partition: &str, token_entry: &TokenEntry) -> Option<u64> {
        let follows = |mark: &&Watermark| {
            mark.journal_id == token_entry.journal_id && mark.through > token_entry.seq
        };
        self.index.watermarks.get(partition)?.iter().find(follows).map(|mark| mark.block)
    }

    /// While Redis is down, an instance knows only its own INSERTs.
    async fn ask_other_instances(
        &self,
        table: &str,
        unseen: &mut [(Id, TokenEntry)],
        oldest_ms: u64,
    ) {
        let Some(store) = self.shared.as_ref().filter(|_| !unseen.is_empty()) else { return };
        let entry = |(id, token_entry): &(Id, TokenEntry)| {
            let mut value = vec![VERSION];
            token_entry.encode(&mut value);
            (*id, value)
        };
        let entries: Vec<_> = unseen.iter().map(entry).collect();
        let persisted = store.remember(table, &entries, MEMORY).await.unwrap_or_default();
        for ((_, own), value) in unseen.iter_mut().zip(persisted) {
            match versioned(&value, VERSION).and_then(|mut input| TokenEntry::decode(&mut input)) {
                Ok(first) if first.seen_ms >= oldest_ms => *own = first,
                _ => {}
            }
        }
    }

    async fn expire(&mut self, oldest_ms: u64) -> Result<(), Fault> {
        while let Some((_, seen_ms, id)) = self.index.order.front().copied()
            && (seen_ms < oldest_ms || self.index.order.len() > ENTRIES_MAX)
        {
            self.index.order.pop_front();
            if self
                .index
                .token_entries
                .get(&id)
                .is_some_and(|(token_entry, _)| token_entry.seen_ms == seen_ms)
            {
                self.index.token_entries.remove(&id);
            }
        }
        let Range { start, end } = self.log.range();
        let needed = self.index.order.front().map_or(end, |(seq, ..)| *seq);
        let expired = needed.saturating_sub(start);
        if expired >= RECORDS_PER_RELEASE || (expired > 0 && self.index.order.is_empty()) {
            self.log.release(needed).await?;
            self.index.watermarks.retain(|_, marks| {
                marks.retain(|mark| mark.record >= needed);
                !marks.is_empty()
            });
        }
        Ok(())
    }

    pub async fn close(&self) {
        self.log.close().await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use weir_journal::{DiskJournal, Journal, MemoryDisk, Options};

    use super::*;
    use crate::testing::{NOW_MS, assert_fixture, fixture, parts};

    fn journal() -> DiskJournal {
        DiskJournal::open(Arc::new(MemoryDisk::new(0)), Options::default()).unwrap()
    }

    fn token_cache(journal: &DiskJournal, shared: Option<Store>) -> TokenCache {
        TokenCache::new(Log::new(journal.clone()), shared)
    }

    fn original() -> (Id, TokenEntry) {
        let record = fixture("repeats.bin");
        let (id, content) = (record[1..17].try_into().unwrap(), record[17..33].try_into().unwrap());
        (id, TokenEntry { content, journal_id: 77, seq: 10, seen_ms: NOW_MS })
    }

    /// Whether the original still stands for a repeat that comes this much later.
    async fn stands(token_cache: &mut TokenCache, later: Duration, not_before_ms: u64) -> bool {
        let (id, first) = original();
        let repeat = TokenEntry { seq: 99, seen_ms: NOW_MS + later.as_millis() as u64, ..first };
        token_cache.first_entries("db.t", &[(id, repeat)], not_before_ms).await.unwrap() == [first]
    }

    #[tokio::test]
    async fn the_fixture_stands_until_it_expires() {
        let journal = journal();
        let mut token_cache = token_cache(&journal, None);
        journal.append(fixture("repeats.bin").into()).await.unwrap();
        token_cache.recover().await.unwrap();
        assert!(stands(&mut token_cache, MEMORY, 0).await);
        assert!(!stands(&mut token_cache, MEMORY + Duration::from_millis(1), 0).await);
    }

    #[tokio::test]
    async fn an_entry_has_the_first_watermark_after_its_record() {
        let journal = journal();
        let mut token_cache = token_cache(&journal, None);
        for (through, part) in [(12, "all_0_5_1"), (10, "other_9_9_0"), (20, "all_0_8_2")] {
            token_cache
                .note_watermarks(77, through, Watermarks::of(&parts(&[(part, 1)])))
                .await
                .unwrap();
        }
        assert_fixture("repeats-watermarks.bin", &journal.read(0, 1).await.unwrap()[0].payload);
        assert_eq!(
            ["all", "other"].map(|partition| token_cache.watermark(partition, &original().1)),
            [Some(5), None]
        );
    }

    #[tokio::test]
    async fn an_entry_is_written_as_in_the_fixtures_and_shared_until_the_table_changes() {
        let store = Store::memory(1 << 20);
        let first_journal = journal();
        let mut first = token_cache(&first_journal, Some(store.clone()));
        first.first_entries("db.t", &[original()], 0).await.unwrap();
        assert_eq!(first_journal.read(0, 1).await.unwrap()[0].payload, fixture("repeats.bin"));
        let persisted = store.remember("db.t", &[(original().0, Vec::new())], MEMORY).await;
        assert_eq!(persisted.unwrap(), [fixture("repeats-redis.bin")]);
        let second = Duration::from_secs(1);
        assert!(stands(&mut token_cache(&journal(), Some(store.clone())), second, 0).await);
        assert!(!stands(&mut token_cache(&journal(), Some(store)), second, NOW_MS + 1).await);
    }
}
