//! The records of one of the sink's INSERTs.

use crate::events::Event;

/// The rows of one INSERT.
#[derive(Clone, Debug)]
pub struct Group {
    /// The Kafka partition and the offset of the first row. Rows sent by hand have none.
    pub position: Option<(usize, usize)>,
    pub rows: Vec<Event>,
}

impl Group {
    /// Rows from outside Kafka, which are sent with no token.
    pub fn by_hand(rows: Vec<Event>) -> Self {
        let position = None;
        Self { position, rows }
    }

    /// The sink's `insert_deduplication_token`.
    pub fn token(&self) -> Option<String> {
        let (partition, first) = self.position?;
        let last = first + self.rows.len().saturating_sub(1);
        Some(format!("events-{partition}-{first}-{last}"))
    }
}
