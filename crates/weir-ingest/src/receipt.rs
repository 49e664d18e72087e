//! The proof that an INSERT may be acknowledged.

use weir_journal::Durable;

/// A front end needs one to acknowledge an INSERT. It counts rows only together with the
/// [`Durable`] of the journal record that holds them, so no reply can come before the sync.
pub struct Receipt {
    rows: usize,
    bytes: usize,
    records: Vec<Durable>,
}

impl Receipt {
    /// For an INSERT without rows, or whose rows are yet to be added.
    pub(crate) fn empty() -> Self {
        Self { rows: 0, bytes: 0, records: Vec::new() }
    }

    pub(crate) fn add(&mut self, record: Durable, rows: usize, bytes: usize) {
        let is_later = self.records.last().is_none_or(|last| last.seq() < record.seq());
        assert!(is_later, "the pieces of an INSERT are journaled in order");
        self.rows += rows;
        self.bytes += bytes;
        self.records.push(record);
    }

    pub(crate) fn records(&self) -> &[Durable] {
        &self.records
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
