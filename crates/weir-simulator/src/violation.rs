//! The promises that a run checks.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// An acknowledged row is in the table with its values, or rightly in the dead letters.
    Kept,
    /// No key is stored twice, and no row more often than it was accepted.
    Once,
    /// Rows that merges combine are stored in the order of their acknowledgement.
    Order,
    /// A view counts no key twice, and in the end its sums are those of the current rows.
    Views,
    /// `committed` and `flush` return only once the rows are settled.
    NeverEarly,
    /// Once the faults stop, every row is settled.
    Drains,
    /// No busy loop, and silence once there is nothing to do.
    Paced,
    /// The books count each row once, and under what became of it.
    Books,
    /// Once a pause has returned, the instance writes nothing.
    Paused,
    /// weir neither panics nor exits while its disk works.
    Runs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub property: Property,
    pub detail: String,
}
