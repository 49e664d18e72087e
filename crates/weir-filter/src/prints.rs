//! Sets of fingerprints. They are hashes already, so one multiplication is enough to place them.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hasher};

use crate::backend::random;

pub type Prints = HashSet<u64, Spread>;

/// Seeded at random, so that no choice of keys crowds one bucket.
#[derive(Clone, Copy)]
pub struct Spread(u64);

impl Default for Spread {
    fn default() -> Self {
        Self(random())
    }
}

impl BuildHasher for Spread {
    type Hasher = Self;

    fn build_hasher(&self) -> Self {
        *self
    }
}

impl Hasher for Spread {
    fn write_u64(&mut self, print: u64) {
        const GOLDEN_RATIO: u128 = 0x9E37_79B9_7F4A_7C15;
        let product = u128::from(self.0 ^ print) * GOLDEN_RATIO;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u64((*byte).into()));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
