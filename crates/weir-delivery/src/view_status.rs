//! What a table's reports are waiting for, as an operator sees it.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ViewStatus {
    /// The groups that are wrong or unchecked. A correction or a gap whose groups are not known
    /// yet counts as one.
    pub groups: u64,
    pub oldest_ms: Option<u64>,
    /// The partitions that have gaps, in order.
    pub partitions: Vec<String>,
    /// Why weir cannot mend them now. It keeps trying.
    pub obstacles: Vec<String>,
    /// The partitions that take an operator, each with the reason.
    pub raised: Vec<(String, String)>,
    /// Whether some gap has yet to get a try that came to an end.
    pub is_pending: bool,
}
