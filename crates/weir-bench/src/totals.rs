//! What a run has sent, to compare with the table.

use std::fmt;
use std::ops::AddAssign;

use indicatif::HumanCount;
use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub rows: u64,
    /// Distinct business keys.
    pub keys: u64,
    /// The sum of `amount`, times 100.
    pub cents: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.keys += other.keys;
        self.cents += other.cents;
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [rows, keys, whole] = [self.rows, self.keys, self.cents / 100].map(HumanCount);
        write!(f, "{rows} rows, {keys} keys, sum(amount) {whole}.{:02}", self.cents % 100)
    }
}
