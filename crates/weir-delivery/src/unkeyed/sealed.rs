//! A batch that is cut into fixed blocks, and the steps taken on them. `proto/records.md` specifies
//! the bytes.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use weir_columns::native::Framing;
use weir_columns::{Block, Cursor, DecodeError, Put, native};
use weir_journal::Seq;

use crate::accounting::{BacklogStart, KafkaOffset};
use crate::bad_rows::members;
use crate::conditions::Conditions;
use crate::context::blocking;
use crate::entry::up_to_version;
use crate::log::LogRecord;
use crate::sending::Sending;

const VERSION: u8 = 2;
const SEALED: u8 = 0;
const DONE: u8 = 1;
const HALVE: u8 = 2;
const SPLIT: u8 = 3;
const SEND: u8 = 4;
const RESET: u8 = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SealedBlock {
    /// No other sealed block of any instance has it.
    pub name: String,
    pub block: Block,
    pub conditions: Arc<Conditions>,
    /// The journal record of each row.
    pub seqs: Vec<Seq>,
    /// For each row, a number that it shares with those that it must stay in order with. Not
    /// stored: without it, all rows stay in order.
    pub ties: Vec<usize>,
    /// Whether a view refuses its rows. `None` until the views have been tried out.
    pub views_refuse: Option<bool>,
    /// The INSERT that may have stored it.
    pub sending: Option<Sending>,
}

/// What becomes of the first sealed block.
pub(crate) enum Step {
    /// It is in the table, in the dead letters or in a held file.
    Done,
    /// Smaller blocks take its place, in the order of their numbers. Each row has the number of its
    /// own, or [`Step::GONE`]. `by_views` says that a view refuses the rows of the odd ones.
    Split {
        numbers: Vec<usize>,
        by_views: bool,
    },
    Send(Sending),
    /// Its INSERT has stored nothing.
    Reset,
}

impl Step {
    /// For a row that is in the dead letters.
    pub const GONE: usize = u32::MAX as usize;

    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Done => vec![VERSION, DONE],
            Self::Reset => vec![VERSION, RESET],
            Self::Split { numbers, by_views } => {
                let mut out = vec![VERSION, SPLIT, (*by_views).into()];
                numbers.iter().for_each(|number| out.put_size(*number));
                out
            }
            Self::Send(sending) => {
                let mut out = vec![VERSION, SEND];
                sending.encode(&mut out);
                out
            }
        }
    }
}

pub(crate) enum OutboxRecord {
    Seal(SealedBatch),
    Step(Step),
    /// Version 1: the first sealed block is done.
    DoneV1,
    /// Version 1: the first sealed block is split in the middle.
    HalveV1,
}

impl LogRecord for OutboxRecord {
    const LOG_NAME: &str = "the outbox";

    fn encode(&self) -> Bytes {
        match self {
            Self::Seal(sealed) => blocking(|| sealed.encode()),
            Self::Step(step) => step.encode().into(),
            Self::DoneV1 => vec![1, DONE].into(),
            Self::HalveV1 => vec![1, HALVE].into(),
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (version, mut input) = up_to_version(bytes, VERSION)?;
        Ok(match (version, input.u8()?) {
            (_, SEALED) => Self::Seal(SealedBatch::decode(version, &mut input)?),
            (1, DONE) => Self::DoneV1,
            (1, HALVE) => Self::HalveV1,
            (_, DONE) => Self::Step(Step::Done),
            (_, RESET) => Self::Step(Step::Reset),
            (_, SEND) => Self::Step(Step::Send(Sending::decode(&mut input)?)),
            (_, SPLIT) => {
                let (by_views, mut numbers) = (input.u8()? != 0, Vec::new());
                while !input.is_empty() {
                    numbers.push(input.varint()? as usize);
                }
                Self::Step(Step::Split { numbers, by_views })
            }
            _ => return Err(DecodeError::invalid("an unknown step")),
        })
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct SealedBatch {
    /// The sealed blocks replace the records before `through` in the journal with this id.
    pub journal_id: u64,
    pub through: Seq,
    pub sealed_blocks: VecDeque<SealedBlock>,
    /// For the next process's report on its backlog, since the records are gone from the journal.
    pub backlog_start: BacklogStart,
    /// Version 1 sent the first sealed block under its name, and wrote no step for that.
    pub ends_in_version_1: bool,
}

impl SealedBatch {
    pub fn encode(&self) -> Bytes {
        let mut out = vec![VERSION, SEALED];
        out.put_u64(self.journal_id);
        out.put_u64(self.through);
        out.put_size(self.sealed_blocks.len());
        for sealed_block in &self.sealed_blocks {
            out.put_string(&sealed_block.name);
            out.put_string(sealed_block.conditions.as_bytes());
            native::write_block(&sealed_block.block, Framing::Stored, &mut out);
            sealed_block
                .seqs
                .iter()
                .for_each(|seq| out.put_varint(self.through.wrapping_sub(*seq)));
        }
        if let Some(oldest_ms) = self.backlog_start.oldest_ms {
            out.put_u64(oldest_ms);
            out.put_size(self.backlog_start.offsets.len());
            for offset in &self.backlog_start.offsets {
                out.put_string(&offset.topic);
                out.put_varint(offset.partition.into());
                out.put_u64(offset.offset);
            }
        }
        out.into()
    }

    pub fn rows(&self) -> usize {
        self.sealed_blocks.iter().map(|sealed_block| sealed_block.seqs.len()).sum()
    }

    pub fn byte_size(&self) -> usize {
        let bytes = |sealed_block: &SealedBlock| {
            sealed_block.block.byte_size()
                + size_of_val(&sealed_block.seqs[..])
                + size_of_val(&sealed_block.ties[..])
        };
        self.sealed_blocks.iter().map(bytes).sum()
    }

    /// The state after one more record.
    pub fn apply(state: Option<Self>, record: OutboxRecord) -> Result<Self, DecodeError> {
        let first = state.as_ref().and_then(|sealed| sealed.sealed_blocks.front());
        let rows = first.map_or(0, |sealed_block| sealed_block.seqs.len());
        match (state, record) {
            (_, OutboxRecord::Seal(sealed)) => Ok(sealed),
            (None, _) => Err(DecodeError::invalid("a step without blocks")),
            (_, OutboxRecord::Step(Step::Split { numbers, .. })) if numbers.len() != rows => {
                Err(DecodeError::invalid("a split of another number of rows"))
            }
            (Some(mut sealed), OutboxRecord::Step(step)) => {
                sealed.finish_replay();
                Ok(sealed.after(&step))
            }
            (Some(sealed), OutboxRecord::DoneV1) => Ok(sealed.after(&Step::Done)),
            (Some(sealed), OutboxRecord::HalveV1) => {
                let numbers = (0..rows).map(|row| row / rows.div_ceil(2)).collect();
                Ok(sealed.after(&Step::Split { numbers, by_views: false }))
            }
        }
    }

    /// Call after the last record.
    pub fn finish_replay(&mut self) {
        if let Some(first) = self.sealed_blocks.front_mut().filter(|_| self.ends_in_version_1) {
            first.sending = Some(Sending { token: first.name.clone(), ..Sending::default() });
        }
        self.ends_in_version_1 = false;
    }

    fn decode(version: u8, input: &mut Cursor<'_>) -> Result<Self, DecodeError> {
        let (journal_id, through, count) = (input.u64()?, input.u64()?, input.size()?);
        let sealed_block = |_| {
            let name = input.text()?.to_owned();
            let conditions =
                Conditions::decode(if version == 1 { &[] } else { input.string()? })?.into();
            let block = native::read_block(input, Framing::Stored)?;
            let seqs = (0..block.rows()).map(|_| Ok(through.wrapping_sub(input.varint()?)));
            let seqs = seqs.collect::<Result<_, DecodeError>>()?;
            Ok(SealedBlock { name, block, conditions, seqs, ..SealedBlock::default() })
        };
        let sealed_blocks = (0..count).map(sealed_block).collect::<Result<_, DecodeError>>()?;
        Ok(Self {
            journal_id,
            through,
            sealed_blocks,
            backlog_start: read_backlog_start(input)?,
            ends_in_version_1: version == 1,
        })
    }

    pub fn after(mut self, step: &Step) -> Self {
        let Some(sealed_block) = self.sealed_blocks.pop_front() else { return self };
        match step {
            Step::Done => {}
            Step::Reset => {
                self.sealed_blocks.push_front(SealedBlock { sending: None, ..sealed_block })
            }
            Step::Send(sending) => self
                .sealed_blocks
                .push_front(SealedBlock { sending: Some(sending.clone()), ..sealed_block }),
            Step::Split { numbers, by_views } => {
                assert_eq!(
                    numbers.len(),
                    sealed_block.seqs.len(),
                    "a split says where each row goes"
                );
                for (number, rows) in
                    members(numbers).into_iter().rev().filter(|member| member.0 != Step::GONE)
                {
                    let views_refuse =
                        by_views.then_some(number % 2 == 1).or(sealed_block.views_refuse);
                    self.sealed_blocks.push_front(SealedBlock {
                        views_refuse,
                        ..sealed_block.part(number, &rows)
                    });
                }
            }
        }
        self
    }
}

impl SealedBlock {
    /// A block with some of the rows. It gets no token: under this block's, the server would drop
    /// it as a repeat.
    fn part(&self, number: usize, rows: &[usize]) -> Self {
        Self {
            name: format!("{}.{number}", self.name),
            block: self.block.take(rows),
            conditions: self.conditions.clone(),
            seqs: rows.iter().map(|row| self.seqs[*row]).collect(),
            ties: rows.iter().filter_map(|row| self.ties.get(*row).copied()).collect(),
            views_refuse: self.views_refuse,
            sending: self
                .sending
                .clone()
                .map(|sending| Sending { token: String::new(), ..sending }),
        }
    }
}

fn read_backlog_start(input: &mut Cursor<'_>) -> Result<BacklogStart, DecodeError> {
    if input.is_empty() {
        return Ok(BacklogStart::default());
    }
    let (oldest_ms, count) = (Some(input.u64()?), input.size()?);
    let offset = |_| {
        let (topic, partition) = (input.text()?.to_owned(), input.varint()? as u32);
        Ok(KafkaOffset { topic, partition, offset: input.u64()?, pending: true })
    };
    Ok(BacklogStart {
        oldest_ms,
        offsets: (0..count).map(offset).collect::<Result<_, DecodeError>>()?,
    })
}

#[cfg(test)]
mod tests;
