//! The proof that an INSERT may be acknowledged.

use std::sync::Arc;

use weir_catalog::TableHandle;
use weir_journal::Durable;

/// A front end needs one to acknowledge an INSERT. It counts rows only together with the
/// [`Durable`] of the journal record that holds them, so no reply can come before the sync.
pub struct Receipt {
    rows: usize,
    bytes: usize,
    /// Each with its journal.
    records: Vec<(Arc<TableHandle>, Durable)>,
}

impl Receipt {
    /// For an INSERT without rows, or whose rows are yet to be added.
    pub(crate) fn empty() -> Self {
        Self { rows: 0, bytes: 0, records: Vec::new() }
    }

    pub(crate) fn add(&mut self, record: (Arc<TableHandle>, Durable), rows: usize, bytes: usize) {
        self.rows += rows;
        self.bytes += bytes;
        self.records.push(record);
    }

    pub(crate) fn records(&self) -> &[(Arc<TableHandle>, Durable)] {
        &self.records
    }

    /// Each journal that has one of its records, once.
    pub(crate) fn journals(&self) -> impl Iterator<Item = &Arc<TableHandle>> {
        let mut journals = Vec::from_iter(self.records.iter().map(|(handle, _)| handle));
        journals.sort_by_key(|handle| Arc::as_ptr(handle));
        journals.dedup_by_key(|handle| Arc::as_ptr(handle));
        journals.into_iter()
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
