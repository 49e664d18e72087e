//! One sender's rows: new ones, late ones, and copies of those that were acknowledged.

use std::time::{SystemTime, UNIX_EPOCH};

use fastrand::Rng;

use super::Encoder;
use super::row::Row;
use crate::options::Shape;
use crate::totals::Totals;

/// How long before it is sent a row may have settled, which puts a batch out of order.
const LAG_MS_MAX: u64 = 2000;
const LATE_MS_MAX: u64 = 14 * 86_400_000;
const REPLAYED_ROWS_PER_MS: u64 = 100;
const REMEMBERED_ROWS_MAX: usize = 1 << 14;

pub struct Source<'a> {
    shape: &'a Shape,
    encoder: &'a Encoder,
    rng: Rng,
    pattern: usize,
    /// The rows of the last [`Self::draw`], and the totals of those among them that are new.
    rows: Vec<Row>,
    new: Totals,
    /// Acknowledged rows. A newer one replaces a random older one, so copies are of every age.
    remembered: Vec<Row>,
}

impl<'a> Source<'a> {
    pub fn new(shape: &'a Shape, encoder: &'a Encoder) -> Self {
        let mut rng = Rng::new();
        let pattern = rng.usize(..encoder.patterns());
        let (rows, remembered) = (Vec::new(), Vec::new());
        Self { shape, encoder, rng, pattern, rows, new: Totals::default(), remembered }
    }

    /// The rows of the run's INSERT with this number.
    pub fn draw(&mut self, number: u64) -> &[Row] {
        let now_ms = self.shape.replay_from.map_or_else(now_ms, |from| self.seek(from, number));
        self.rows.clear();
        self.new = Totals::default();
        for _ in 0..self.shape.rows() {
            let row = if !self.remembered.is_empty() && self.rng.f64() < self.shape.duplicates {
                self.remembered[self.rng.usize(..self.remembered.len())]
            } else {
                self.new_row(now_ms)
            };
            self.rows.push(row);
        }
        if self.shape.sorted {
            self.rows.sort_unstable();
        }
        &self.rows
    }

    /// Makes the next rows depend on nothing but the arguments, and returns their time.
    fn seek(&mut self, from_ms: u64, number: u64) -> u64 {
        self.rng = Rng::with_seed(Rng::with_seed(from_ms).u64(..) ^ Rng::with_seed(number).u64(..));
        self.pattern = self.rng.usize(..self.encoder.patterns());
        from_ms + number * self.shape.rows() as u64 / REPLAYED_ROWS_PER_MS
    }

    fn new_row(&mut self, now_ms: u64) -> Row {
        let age_max = if self.rng.f64() < self.shape.late { LATE_MS_MAX } else { LAG_MS_MAX };
        self.pattern += 1;
        if self.pattern == self.encoder.patterns() {
            self.pattern = 0;
        }
        self.new += Totals { rows: 1, keys: 1, cents: self.encoder.cents(self.pattern) };
        let settle_ms = now_ms - self.rng.u64(..age_max);
        Row { settle_ms, seed: self.rng.u64(..), pattern: self.pattern }
    }

    /// Notes that the drawn rows were acknowledged, and returns what they add to the table.
    pub fn acknowledge(&mut self) -> Totals {
        for row in self.rows.iter().filter(|_| self.shape.duplicates > 0.0) {
            if self.remembered.len() < REMEMBERED_ROWS_MAX {
                self.remembered.push(*row);
            } else {
                self.remembered[self.rng.usize(..REMEMBERED_ROWS_MAX)] = *row;
            }
        }
        self.new
    }
}

pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
