//! A durable log of typed records. The outbox, the token cache and the view intents are each one.

mod store;

use std::marker::PhantomData;

use bytes::Bytes;
use weir_columns::DecodeError;
use weir_journal::Seq;

pub(crate) use self::store::LogStore;
use crate::fault::Fault;

/// `proto/records.md` specifies the bytes of each kind.
pub(crate) trait LogRecord: Sized {
    /// What a message calls a log of these.
    const LOG_NAME: &str;

    fn encode(&self) -> Bytes;
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError>;
}

pub(crate) struct Log<R> {
    store: Box<dyn LogStore>,
    records: PhantomData<fn(R) -> R>,
}

impl<R: LogRecord> Log<R> {
    pub fn new(store: impl LogStore + 'static) -> Self {
        Self { store: Box::new(store), records: PhantomData }
    }

    /// Returns the record's number once it is durable.
    pub async fn append(&mut self, record: &R) -> Result<Seq, Fault> {
        self.store.append(record.encode()).await
    }

    /// Hands `apply` each record that has not been released, oldest first.
    pub async fn replay(
        &self,
        mut apply: impl FnMut(Seq, R) -> Result<(), DecodeError>,
    ) -> Result<(), Fault> {
        let mut unread = self.store.range();
        while !unread.is_empty() {
            for record in self.store.read(unread.start).await? {
                let applied =
                    R::decode(&record.payload).and_then(|decoded| apply(record.seq, decoded));
                applied.map_err(|error| {
                    Fault::fatal(format!("{} is unreadable: {error}", R::LOG_NAME))
                })?;
                unread.start = record.seq + 1;
            }
        }
        Ok(())
    }

    /// The numbers of the records that have not been released.
    pub fn range(&self) -> std::ops::Range<Seq> {
        self.store.range()
    }

    /// Durably gives up the records before `before`.
    pub async fn release(&mut self, before: Seq) -> Result<(), Fault> {
        assert!(before <= self.range().end, "only records that were appended can be released");
        self.store.release(before).await
    }

    pub async fn clear(&mut self) -> Result<(), Fault> {
        self.release(self.range().end).await
    }

    pub async fn close(&self) {
        self.store.close().await;
    }
}
