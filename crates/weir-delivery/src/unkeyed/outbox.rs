//! The blocks that are on their way to a table without a key. `proto/records.md` specifies the bytes.
//!
//! Such rows cannot be looked up, so after a failure the very same block must go out under the very
//! same token. The first record holds a batch's blocks, and each later one is a step taken on them.

use std::collections::VecDeque;

use bytes::Bytes;
use weir_columns::native::{self, Framing};
use weir_columns::{Block, Cursor, DecodeError, Put};
use weir_journal::{Journal, Seq};

use crate::context::blocking;
use crate::entry::versioned;
use crate::fault::Fault;
use crate::{KafkaOffset, Reach};

const VERSION: u8 = 1;
const SEALED: u8 = 0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Parcel {
    pub token: String,
    pub block: Block,
    /// The journal record of each row.
    pub seqs: Vec<Seq>,
    /// Whether the server may have seen it. Not stored: after a restart, the first parcel may.
    pub was_sent: bool,
}

/// What becomes of the first parcel.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    /// It is in the table or in the dead letters.
    Done = 1,
    /// The server refused it whole, and its halves take its place.
    Split = 2,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Sealed {
    /// The parcels replace the records before `through` in the journal with this id.
    pub journal_id: u64,
    pub through: Seq,
    pub parcels: VecDeque<Parcel>,
    /// For the books of the next process, since the records are gone from the journal.
    pub reach: Reach,
}

impl Sealed {
    fn encode(&self) -> Bytes {
        let mut out = vec![VERSION, SEALED];
        out.put_u64(self.journal_id);
        out.put_u64(self.through);
        out.put_size(self.parcels.len());
        for parcel in &self.parcels {
            out.put_string(&parcel.token);
            native::write_block(&parcel.block, Framing::Plain, &mut out);
            parcel.seqs.iter().for_each(|seq| out.put_varint(self.through - seq));
        }
        if let Some(oldest_ms) = self.reach.oldest_ms {
            out.put_u64(oldest_ms);
            out.put_size(self.reach.offsets.len());
            for of in &self.reach.offsets {
                out.put_string(&of.topic);
                out.put_varint(of.partition.into());
                out.put_u64(of.offset);
            }
        }
        out.into()
    }

    pub fn rows(&self) -> usize {
        self.parcels.iter().map(|parcel| parcel.seqs.len()).sum()
    }

    pub fn byte_size(&self) -> usize {
        self.parcels.iter().map(|of| of.block.byte_size() + size_of_val(&of.seqs[..])).sum()
    }

    /// The state after one more record.
    fn apply(state: Option<Self>, record: &[u8]) -> Result<Self, DecodeError> {
        let input = &mut versioned(record, VERSION)?;
        match (input.u8()?, state) {
            (SEALED, _) => {}
            (1, Some(sealed)) => return Ok(sealed.after(Step::Done)),
            (2, Some(sealed)) => return Ok(sealed.after(Step::Split)),
            _ => return Err(DecodeError::invalid("an unknown step")),
        }
        let (journal_id, through, count) = (input.u64()?, input.u64()?, input.size()?);
        let parcel = |_| {
            let token = input.text()?.to_owned();
            let block = native::read_block(input, Framing::Plain)?;
            let seqs = (0..block.rows()).map(|_| Ok(through.saturating_sub(input.varint()?)));
            let seqs = seqs.collect::<Result<_, DecodeError>>()?;
            Ok(Parcel { token, block, seqs, was_sent: false })
        };
        let parcels = (0..count).map(parcel).collect::<Result<_, DecodeError>>()?;
        Ok(Self { journal_id, through, parcels, reach: read_reach(input)? })
    }

    fn after(mut self, step: Step) -> Self {
        if let (Some(parcel), Step::Split) = (self.parcels.pop_front(), step) {
            let rows = Vec::from_iter(0..parcel.seqs.len());
            for (number, half) in rows.chunks(rows.len().div_ceil(2).max(1)).enumerate().rev() {
                self.parcels.push_front(Parcel {
                    token: format!("{}.{number}", parcel.token),
                    block: parcel.block.take(half),
                    seqs: half.iter().map(|row| parcel.seqs[*row]).collect(),
                    was_sent: false,
                });
            }
        }
        self
    }
}

fn read_reach(input: &mut Cursor<'_>) -> Result<Reach, DecodeError> {
    if input.is_empty() {
        return Ok(Reach::default());
    }
    let (oldest_ms, count) = (Some(input.u64()?), input.size()?);
    let offset = |_| {
        let (topic, partition) = (input.text()?.to_owned(), input.varint()? as u32);
        Ok(KafkaOffset { topic, partition, offset: input.u64()?, pending: true })
    };
    Ok(Reach { oldest_ms, offsets: (0..count).map(offset).collect::<Result<_, DecodeError>>()? })
}

pub(crate) struct Outbox {
    journal: Journal,
    pub sealed: Option<Sealed>,
    /// A step that has happened and could not be written yet.
    unwritten: Option<Step>,
}

impl Outbox {
    pub fn new(journal: Journal) -> Self {
        Self { journal, sealed: None, unwritten: None }
    }

    pub fn is_empty(&self) -> bool {
        self.journal.released() == *self.journal.end().borrow()
    }

    pub async fn recover(&mut self) -> Result<(), Fault> {
        let (mut next, end) = (self.journal.released(), *self.journal.end().borrow());
        while next < end {
            for record in self.journal.read(next, 1 << 20).await? {
                let state = Sealed::apply(self.sealed.take(), &record.payload);
                let unreadable = |error| Fault::fatal(format!("the outbox is unreadable: {error}"));
                self.sealed = Some(state.map_err(unreadable)?);
                next = record.seq + 1;
            }
        }
        if let Some(first) = self.sealed.as_mut().and_then(|sealed| sealed.parcels.front_mut()) {
            first.was_sent = true;
        }
        Ok(())
    }

    pub async fn seal(&mut self, sealed: Sealed) -> Result<(), Fault> {
        self.journal.append(blocking(|| sealed.encode())).await?;
        self.sealed = Some(sealed);
        Ok(())
    }

    /// Takes a step. The next call of [`Self::next`] makes it durable.
    pub fn step(&mut self, step: Step) {
        self.sealed = self.sealed.take().map(|sealed| sealed.after(step));
        self.unwritten = Some(step);
    }

    /// The parcel to send now. `None` once all are done, and the outbox is durably empty.
    pub async fn next(&mut self) -> Result<Option<&mut Parcel>, Fault> {
        if self.sealed.as_ref().is_some_and(|sealed| sealed.parcels.is_empty()) {
            let end = *self.journal.end().borrow();
            self.journal.release(end).await?;
            self.sealed = None;
        } else if let Some(step) = self.unwritten {
            self.journal.append(vec![VERSION, step as u8].into()).await?;
        }
        self.unwritten = None;
        Ok(self.sealed.as_mut().and_then(|sealed| sealed.parcels.front_mut()))
    }

    pub async fn close(&self) {
        self.journal.close().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{NOW_MS, block, fixture};

    fn replay(records: &[&str]) -> Sealed {
        let apply =
            |state, name| Sealed::apply(state, &fixture(&format!("outbox-{name}.bin"))).ok();
        records.iter().fold(None, apply).unwrap()
    }

    fn parcel(token: &str, ids: &[[i128; 1]], seqs: &[Seq]) -> Parcel {
        Parcel {
            token: token.into(),
            block: block(["id"], ids),
            seqs: seqs.into(),
            was_sent: false,
        }
    }

    #[test]
    fn the_fixtures_seal_split_and_finish_parcels() {
        let second = parcel("second", &[[4]], &[11]);
        let parcels = [parcel("first", &[[1], [2], [3]], &[10, 10, 11]), second.clone()].into();
        let sealed = Sealed { journal_id: 77, through: 12, parcels, reach: Reach::default() };
        assert_eq!(sealed.encode(), fixture("outbox-sealed.bin"));
        assert_eq!(replay(&["sealed"]), sealed);
        let halves = [parcel("first.0", &[[1], [2]], &[10, 10]), parcel("first.1", &[[3]], &[11])];
        assert_eq!(replay(&["sealed", "split"]).parcels, [&halves[..], &[second]].concat());
        assert_eq!(replay(&["sealed", "split", "done"]).parcels[0], halves[1]);
    }

    #[test]
    fn a_sealed_record_may_say_how_far_back_its_rows_reach() {
        let offset =
            KafkaOffset { topic: "payments".into(), partition: 3, offset: 4096, pending: true };
        let reach = Reach { oldest_ms: Some(NOW_MS), offsets: vec![offset] };
        let sealed = Sealed { reach, ..replay(&["sealed"]) };
        assert_eq!(sealed.encode(), fixture("outbox-reach.bin"));
        assert_eq!(replay(&["reach"]), sealed);
    }

    #[test]
    fn a_step_without_parcels_is_refused() {
        assert!(Sealed::apply(None, &fixture("outbox-done.bin")).is_err());
    }
}
