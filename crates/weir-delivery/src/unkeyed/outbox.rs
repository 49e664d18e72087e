//! The log of the blocks that are on their way to a table without a key. Its first record seals a
//! batch, and each later one is a step taken on the first block that is left.

use weir_journal::Journal;

use super::sealed::{Parcel, Sealed, Step};
use crate::context::blocking;
use crate::fault::Fault;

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
        self.sealed.iter_mut().for_each(Sealed::finish_replay);
        Ok(())
    }

    pub async fn seal(&mut self, sealed: Sealed) -> Result<(), Fault> {
        self.journal.append(blocking(|| sealed.encode())).await?;
        self.sealed = Some(sealed);
        Ok(())
    }

    /// Takes a step. The next call of [`Self::next`] makes it durable.
    pub fn step(&mut self, step: Step) {
        self.sealed = self.sealed.take().map(|sealed| sealed.after(&step));
        self.unwritten = Some(step);
    }

    /// The parcel to send now. `None` once all are done, and the outbox is durably empty.
    pub async fn next(&mut self) -> Result<Option<&mut Parcel>, Fault> {
        if self.sealed.as_ref().is_some_and(|sealed| sealed.parcels.is_empty()) {
            let end = *self.journal.end().borrow();
            self.journal.release(end).await?;
            self.sealed = None;
        } else if let Some(step) = &self.unwritten {
            self.journal.append(step.encode().into()).await?;
        }
        self.unwritten = None;
        Ok(self.sealed.as_mut().and_then(|sealed| sealed.parcels.front_mut()))
    }

    pub async fn close(&self) {
        self.journal.close().await;
    }
}
