//! The cells that differ in every row. Each has a fixed width, so it is written over a template.

use super::row::Row;

const BEGIN_LEAD_MS_MAX: u64 = 60_000;
/// Milliseconds since 1970 have this many digits from 2001 to 2286.
const MS_DIGITS: usize = 13;

#[derive(Clone, Copy)]
pub enum Hole {
    Id,
    ProviderTxn,
    RoundRef,
    OrderRef,
    SessionRef,
    BeginMs,
    SettleMs,
}

/// How numbers are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Numbers {
    Text,
    Binary,
}

impl Hole {
    pub fn is_string(self) -> bool {
        !matches!(self, Self::BeginMs | Self::SettleMs)
    }

    pub fn width(self, numbers: Numbers) -> usize {
        match self {
            Self::Id | Self::SessionRef => 36,
            Self::ProviderTxn => 18,
            Self::RoundRef => 24,
            Self::OrderRef => 14,
            Self::BeginMs | Self::SettleMs if numbers == Numbers::Text => MS_DIGITS,
            Self::BeginMs | Self::SettleMs => 8,
        }
    }

    /// Writes the row's value at the start of `out`. It follows from the row alone, so a duplicate
    /// equals its original.
    #[inline]
    pub fn fill(self, row: &Row, numbers: Numbers, out: &mut [u8]) {
        let random = |stream: u64| mix(row.seed.wrapping_add(stream));
        match self {
            // Ids sort as their seeds do.
            Self::Id => uuid(row.seed, random(1), out),
            Self::SessionRef => uuid(random(2), random(3), out),
            Self::ProviderTxn => digits(random(4), &mut out[..18]),
            Self::RoundRef => {
                out[..16].copy_from_slice(&hex(random(5)));
                out[16..24].copy_from_slice(&hex(random(6))[..8]);
            }
            Self::OrderRef => {
                letters(random(7), &mut out[..7]);
                letters(random(8), &mut out[7..14]);
            }
            Self::BeginMs => time(row.settle_ms - random(9) % BEGIN_LEAD_MS_MAX, numbers, out),
            Self::SettleMs => time(row.settle_ms, numbers, out),
        }
    }
}

fn mix(seed: u64) -> u64 {
    fastrand::Rng::with_seed(seed).u64(..)
}

fn time(ms: u64, numbers: Numbers, out: &mut [u8]) {
    match numbers {
        Numbers::Text => digits(ms, &mut out[..MS_DIGITS]),
        Numbers::Binary => out[..8].copy_from_slice(&ms.to_le_bytes()),
    }
}

pub fn uuid(high: u64, low: u64, out: &mut [u8]) {
    let (high, low, out) = (hex(high), hex(low), &mut out[..36]);
    out.fill(b'-');
    out[..8].copy_from_slice(&high[..8]);
    out[9..13].copy_from_slice(&high[8..12]);
    out[14..18].copy_from_slice(&high[12..]);
    out[19..23].copy_from_slice(&low[..4]);
    out[24..].copy_from_slice(&low[4..]);
}

fn hex(number: u64) -> [u8; 16] {
    const PAIRS: [[u8; 2]; 256] = pairs(16);
    let mut out = [0; 16];
    for (pair, byte) in out.as_chunks_mut().0.iter_mut().zip(number.to_be_bytes()) {
        *pair = PAIRS[usize::from(byte)];
    }
    out
}

/// The number's last digits.
#[inline]
fn digits(mut number: u64, out: &mut [u8]) {
    const PAIRS: [[u8; 2]; 100] = pairs(10);
    let (odd, pairs) = out.as_rchunks_mut();
    for pair in pairs.iter_mut().rev() {
        *pair = PAIRS[(number % 100) as usize];
        number /= 100;
    }
    odd.fill(b'0' + (number % 10) as u8);
}

fn letters(bits: u64, out: &mut [u8]) {
    const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    for (letter, byte) in out.iter_mut().zip(bits.to_le_bytes()) {
        *letter = ALPHABET[(usize::from(byte) * ALPHABET.len()) >> 8];
    }
}

/// Every two-digit number in this base.
const fn pairs<const COUNT: usize>(base: usize) -> [[u8; 2]; COUNT] {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut pairs = [[0; 2]; COUNT];
    let mut number = 0;
    while number < COUNT {
        pairs[number] = [DIGITS[number / base], DIGITS[number % base]];
        number += 1;
    }
    pairs
}
