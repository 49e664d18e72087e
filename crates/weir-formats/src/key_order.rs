//! Predicts the next key of a JSON object. Clients repeat their order, so one comparison mostly
//! takes the place of finding the key's end and hashing it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use weir_columns::Field;

const PATTERN_BYTES: usize = 32;

/// Shared by all INSERTs of a layout, since one is too short to learn from. It holds only guesses,
/// which are checked against the input, and it is written only when they fail.
#[derive(Debug)]
pub(crate) struct KeyOrder {
    patterns: Vec<Pattern>,
    /// Entry 0 has the last two columns that came first, and entry `at + 1` the last two that
    /// followed column `at`. With two, a key that is sometimes left out causes no miss.
    followers: Vec<[AtomicUsize; 2]>,
}

/// `"name":`
#[derive(Debug)]
struct Pattern {
    length: usize,
    bits: [u128; 2],
    mask: [u128; 2],
}

impl Pattern {
    /// Matches no text.
    const NONE: Self = Self { length: 0, bits: [1, 0], mask: [0, 0] };

    fn new(name: &str) -> Self {
        let text = format!("\"{name}\":");
        if text.len() > PATTERN_BYTES || name.contains(['"', '\\']) {
            return Self::NONE;
        }
        let (mut bits, mut mask) = ([0; PATTERN_BYTES], [0; PATTERN_BYTES]);
        bits[..text.len()].copy_from_slice(text.as_bytes());
        mask[..text.len()].fill(0xFF);
        Self { length: text.len(), bits: halves(&bits), mask: halves(&mask) }
    }

    #[inline(always)]
    fn matches(&self, [low, high]: [u128; 2]) -> bool {
        (low & self.mask[0] ^ self.bits[0]) | (high & self.mask[1] ^ self.bits[1]) == 0
    }
}

#[inline(always)]
fn halves(bytes: &[u8; PATTERN_BYTES]) -> [u128; 2] {
    let halves = bytes.as_chunks().0;
    [u128::from_le_bytes(halves[0]), u128::from_le_bytes(halves[1])]
}

impl KeyOrder {
    pub fn new(fields: &[Field]) -> Self {
        let in_order = |slot: usize| [slot % fields.len().max(1); 2].map(AtomicUsize::new);
        Self {
            patterns: fields.iter().map(|field| Pattern::new(&field.name)).collect(),
            followers: (0..=fields.len()).map(in_order).collect(),
        }
    }

    /// The column whose key opens `text`, and the length up to its value, if it is a likely one.
    #[inline(always)]
    pub fn predicted(&self, slot: usize, text: &[u8]) -> Option<(usize, usize)> {
        let text = halves(text.first_chunk()?);
        self.followers[slot].iter().find_map(|follower| {
            let at = follower.load(Relaxed);
            self.patterns[at].matches(text).then(|| (at, self.patterns[at].length))
        })
    }

    /// The likely columns, for a key that is spelled or placed so that no pattern can match.
    pub fn likely(&self, slot: usize) -> [usize; 2] {
        self.followers[slot].each_ref().map(|follower| follower.load(Relaxed))
    }

    pub fn learn(&self, slot: usize, at: usize) {
        let [last, before] = &self.followers[slot];
        before.store(last.load(Relaxed), Relaxed);
        last.store(at, Relaxed);
    }
}
