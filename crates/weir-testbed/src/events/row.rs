//! One row of the events table.

use std::collections::HashSet;
use std::fmt;

/// A `Decimal(20, 8)`, in units of 10^-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Money(pub i128);

impl Money {
    const UNITS_PER_WHOLE: u128 = 100_000_000;

    /// The sum of the rows' `amount`.
    pub fn total(rows: &[Event]) -> Self {
        Self(rows.iter().map(|row| row.amount.0).sum())
    }
}

/// As ClickHouse prints it: with no trailing zeros.
impl fmt::Display for Money {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let whole = self.0.unsigned_abs() / Self::UNITS_PER_WHOLE;
        let fraction = self.0.unsigned_abs() % Self::UNITS_PER_WHOLE;
        let text = format!("{sign}{whole}.{fraction:08}");
        formatter.pad(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// The business key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub settle_ms: u64,
    pub id: String,
    pub rev: i8,
}

/// A row. The columns that are not fields here follow from `seed`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub key: Key,
    /// Always positive, so that a row counted twice always shows in a sum.
    pub amount: Money,
    pub(super) seed: u64,
}

/// The first row of each key, in their order: what a table should hold after all were sent.
pub fn distinct<'a>(rows: impl IntoIterator<Item = &'a Event>) -> Vec<Event> {
    let mut seen = HashSet::new();
    let firsts = rows.into_iter().filter(|row| seen.insert(&row.key));
    firsts.cloned().collect()
}

pub(super) enum Cell {
    Text(String),
    Int8(i8),
    Int32(i32),
    UInt32(u32),
    UInt64(u64),
    Decimal(Money),
    NullableUInt64(Option<u64>),
    /// Left to the column's DEFAULT. Plain RowBinary cannot say so, and writes the inner cell.
    Omitted(Box<Cell>),
}

impl Cell {
    pub(super) fn omitted(self) -> Self {
        Self::Omitted(Box::new(self))
    }
}
