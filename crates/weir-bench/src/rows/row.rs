//! The values that differ from one generated row to the next.

/// All that a row's values follow from. Rows order as the table's sorting key does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub settle_ms: u64,
    pub seed: u64,
    pub pattern: usize,
}
