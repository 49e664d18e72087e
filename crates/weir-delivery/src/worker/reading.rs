//! Reads the journal: into batches, ahead of them, and for the row counts.

use std::sync::Arc;

use tokio::task::JoinSet;
use weir_columns::DecodeError;
use weir_journal::Seq;

use crate::batch::Batch;
use crate::context::{Context, blocking};
use crate::entry::Opened;
use crate::fault::Fault;

const READ_BYTES: usize = 1 << 20;
/// Room that is never written takes no memory, and a column that outgrows its room is moved.
const SPARE_FACTOR: f64 = 1.1;

/// A batch, and how far the journal has been read for it.
#[derive(Default)]
pub(super) struct Reading {
    pub batch: Batch,
    /// The first record that has not been read.
    pub next: Seq,
}

/// Where reading stops. A batch with no more than `rows_before` takes a record of any size.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub end: Seq,
    pub rows_before: usize,
    pub rows: usize,
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    End,
    Rows,
    Bytes,
}

impl Reading {
    pub async fn fill(&mut self, context: &Context, limits: Limits) -> Result<Stop, Fault> {
        assert!(limits.end <= *context.journal.end().borrow(), "only synced records are delivered");
        let mut bytes = self.batch.byte_size();
        let (first, mut is_sized) = (self.next, bytes > 0);
        while self.next < limits.end {
            if bytes > 0 && !std::mem::replace(&mut is_sized, true) {
                // Estimate the batch's final size from the records that have been read so far.
                let factors = [
                    (limits.end - first) as f64 / (self.next - first) as f64,
                    limits.rows as f64 / self.batch.rows.len() as f64,
                    limits.bytes as f64 / bytes as f64,
                ];
                self.batch
                    .reserve_times(factors.into_iter().fold(f64::MAX, f64::min) * SPARE_FACTOR);
            }
            let records = context.journal.read(self.next, READ_BYTES).await?;
            let stop = blocking(|| {
                for record in records.iter().take_while(|record| record.seq < limits.end) {
                    assert!(record.seq >= self.next, "no record enters a batch twice");
                    let damaged = |error| unreadable(record.seq, error);
                    let entry = Opened::new(&record.payload).map_err(damaged)?;
                    let taken = self.batch.rows.len() - limits.rows_before;
                    if taken > 0 && taken + entry.summary.rows > limits.rows {
                        return Ok(Some(Stop::Rows));
                    } else if taken > 0 && bytes >= limits.bytes {
                        return Ok(Some(Stop::Bytes));
                    }
                    context.accounting().receive(record.seq, entry.summary);
                    bytes += self.batch.absorb(record.seq, entry).map_err(damaged)?;
                    self.next = record.seq + 1;
                }
                Ok::<_, Fault>(None)
            })?;
            if let Some(stop) = stop {
                return Ok(stop);
            }
        }
        Ok(Stop::End)
    }
}

fn unreadable(seq: Seq, error: DecodeError) -> Fault {
    Fault::fatal(format!("journal record {seq}: {error}"))
}

/// The start of the next batch, decoded on another core while this one is sorted and sent.
#[derive(Default)]
pub(super) struct Ahead {
    task: JoinSet<Option<Reading>>,
    /// The most that it may hold.
    pub bytes: usize,
}

impl Ahead {
    pub fn start(&mut self, context: Arc<Context>, from: Seq, limits: Limits) {
        self.bytes = limits.bytes;
        self.task.spawn(async move {
            let mut reading = Reading { batch: Batch::default(), next: from };
            // The worker meets any fault again when it reads for itself.
            reading.fill(&context, limits).await.ok().map(|_| reading)
        });
    }

    pub async fn take(&mut self) -> Option<Reading> {
        self.bytes = 0;
        self.task.join_next().await?.ok()?
    }
}

/// Counts the records that an earlier process left. Delivery may be paused or failing meanwhile.
pub(super) async fn count_backlog(context: Arc<Context>) {
    loop {
        let (next, end) = {
            let accounting = context.accounting();
            (accounting.first_uncounted(), accounting.first_own)
        };
        if next >= end {
            return;
        }
        // If a record cannot be read, the worker reports that when it reaches the record.
        let Ok(records) = context.journal.read(next, READ_BYTES).await else { return };
        for record in records {
            let Ok(entry) = Opened::new(&record.payload) else { return };
            context.accounting().receive(record.seq, entry.summary);
        }
        if context.accounting().first_uncounted() == next {
            return;
        }
    }
}
