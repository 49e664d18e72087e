//! What a decoder makes of an INSERT.

use weir_columns::Block;

/// The rows of one INSERT.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rows {
    /// Has the layout's fields, but for optional ones that no row names.
    pub block: Block,
    /// For each column, the ascending rows in which a [`Fill::Deferred`] cell was omitted, or one
    /// that the layout reports. The type's default stands there.
    pub deferred: Vec<Vec<usize>>,
    /// The first 64 distinct field names that matched no column, cut to 256 bytes, and as many
    /// more that resemble a key column.
    pub skipped: Vec<String>,
    /// The key and version columns that are absent from a row with such a field.
    pub missed_keys: Vec<String>,
    /// Whether such a row has no key column at all.
    pub lacks_key: bool,
}
