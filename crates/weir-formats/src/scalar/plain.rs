//! The commonest spellings of numbers, found and converted in one pass, eight digits at a time.
//!
//! This is a shortcut: it takes a subset of what [`Scalar::push`] takes, with the same values, and
//! leaves all else untouched for the general readers.

use weir_columns::Column;

use super::Scalar;
use super::number::U64_DIGITS;

/// Holds a sign, two runs of digits with the point between them, and the byte after.
const WINDOW_BYTES: usize = 64;
type Window = [u8; WINDOW_BYTES];

const POWERS: [u64; U64_DIGITS + 1] = {
    let (mut powers, mut at) = ([1; U64_DIGITS + 1], 1);
    while at <= U64_DIGITS {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Plain {
    /// The largest size of a positive and of a negative value.
    Integer {
        positive_max: u64,
        negative_max: u64,
    },
    Decimal {
        whole_digits: u8,
        scale: u8,
    },
    /// Not a number that has a shortcut.
    Other,
}

impl Plain {
    pub fn of(scalar: &Scalar) -> Self {
        match *scalar {
            Scalar::Integer { bytes: bytes @ ..=8, signed } => {
                let positive_max = u64::MAX >> (64 - 8 * bytes + usize::from(signed));
                let negative_max = if signed { positive_max + 1 } else { 0 };
                Self::Integer { positive_max, negative_max }
            }
            Scalar::Decimal { bytes: ..=16, precision, scale }
                if usize::from(scale) <= U64_DIGITS =>
            {
                Self::Decimal { whole_digits: precision - scale, scale }
            }
            _ => Self::Other,
        }
    }

    /// Adds the number that opens `text`, if a byte follows it that `ends` it. Returns its length.
    #[inline(always)]
    pub fn push(
        &self,
        text: &[u8],
        ends: impl Fn(u8) -> bool,
        column: &mut Column,
    ) -> Option<usize> {
        if matches!(self, Self::Other) {
            return None;
        }
        let short;
        let window = match text.first_chunk() {
            Some(window) => window,
            None => {
                short = padded(text);
                &short
            }
        };
        let (value, length) = self.read(window)?;
        if !ends(*text.get(length)?) {
            return None;
        }
        let (nulls, values) = match column {
            Column::Nullable { nulls, values } => (Some(nulls), &mut **values),
            values => (None, values),
        };
        let Column::Fixed { width, data } = values else { return None };
        let end = data.len() + *width;
        data.extend_from_slice(&value.to_le_bytes());
        data.truncate(end);
        nulls.into_iter().for_each(|nulls| nulls.push(0));
        Some(length)
    }

    #[inline(always)]
    fn read(&self, window: &Window) -> Option<(i128, usize)> {
        let negative = window[0] == b'-';
        let start = usize::from(negative);
        let (whole, count) = digits(window, start)?;
        let mut end = start + count;
        let size = match *self {
            Self::Integer { positive_max, negative_max } => {
                let fits = whole <= if negative { negative_max } else { positive_max };
                let has_odd_zero = window[start] == b'0' && end > 1;
                (fits && !has_odd_zero).then_some(u128::from(whole))?
            }
            Self::Decimal { whole_digits, scale } if count <= whole_digits.into() => {
                let mut size = u128::from(whole) * u128::from(POWERS[usize::from(scale)]);
                if window[end] == b'.' {
                    let (fraction, count) = digits(window, end + 1)?;
                    size += u128::from(fraction * POWERS[usize::from(scale).checked_sub(count)?]);
                    end += 1 + count;
                }
                size
            }
            _ => return None,
        };
        Some((if negative { -size.cast_signed() } else { size.cast_signed() }, end))
    }
}

#[cold]
fn padded(text: &[u8]) -> Window {
    let mut window = [0; WINDOW_BYTES];
    window[..text.len()].copy_from_slice(text);
    window
}

/// The value and the length of a run of digits, unless it is empty or passes 64 bits.
#[inline(always)]
fn digits(window: &Window, start: usize) -> Option<(u64, usize)> {
    let (first, count) = up_to_eight(*window[start..].first_chunk()?);
    if count < 8 {
        return (count > 0).then_some((first, count));
    }
    let (second, count) = up_to_eight(*window[start + 8..].first_chunk()?);
    let value = first * POWERS[count] + second;
    if count < 8 {
        return Some((value, 8 + count));
    }
    let (third, count) = up_to_eight(*window[start + 16..].first_chunk()?);
    (count < 8).then_some((value.checked_mul(POWERS[count])?.checked_add(third)?, 16 + count))
}

/// The value and the count of the digits that open these bytes.
#[inline(always)]
fn up_to_eight(bytes: [u8; 8]) -> (u64, usize) {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    let lanes = u64::from_le_bytes(bytes) ^ (EACH * b'0' as u64);
    // A lane over 9 gets its top bit set. A carry can only spoil the lanes after such a one.
    let others = (lanes.wrapping_add(EACH * 0x76) | lanes) & (EACH * 0x80);
    let count = others.trailing_zeros() / 8;
    // The digits move to the top, so that zeros lead. Then neighbours join: in twos, fours, eights.
    let ones = lanes.unbounded_shl(64 - 8 * count);
    let twos = (ones * 10 + (ones >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_FFFF_0000_FFFF;
    ((fours * 10_000 + (fours >> 32)) & 0xFFFF_FFFF, count as usize)
}

#[cfg(test)]
mod tests {
    use weir_columns::DataType;

    use super::*;
    use crate::Settings;
    use crate::scalar::{Rules, Zone};

    /// Near a power of two or of ten, or of any length, and now and then damaged.
    fn spelling(rng: &mut fastrand::Rng) -> Vec<u8> {
        let run = |rng: &mut fastrand::Rng| match rng.u8(..3) {
            0 => ((1_i128 << rng.u8(..70)) + rng.i128(-1..=1)).to_string(),
            1 => (10_i128.pow(rng.u32(..26)) - rng.i128(0..=1)).to_string(),
            _ => (0..rng.u8(..26) >> rng.u8(..3)).map(|_| rng.digit(10)).collect(),
        };
        let fraction = if rng.bool() { format!(".{}", run(rng)) } else { String::new() };
        let mut text = format!("{}{}{fraction}", ["", "-"][rng.usize(..2)], run(rng)).into_bytes();
        if rng.u8(..8) == 0 {
            text.insert(rng.usize(..=text.len()), b"/:e+-.\xB0\xBA\xFF\0"[rng.usize(..10)]);
        }
        text
    }

    #[test]
    fn the_shortcut_agrees_with_the_general_reader() {
        let (settings, rng) = (&Settings::new([]), &mut fastrand::Rng::with_seed(1));
        let rules = Rules { settings, server_zone: &Zone::Utc };
        let names = "Int8 UInt8 Int16 UInt16 Int32 UInt32 Int64 UInt64 Decimal(9,0) Decimal(3,2) \
            Decimal(18,9) Decimal(20,8) Decimal(38,0) Decimal(38,19) Nullable(Int32)";
        for name in names.split(' ') {
            let data_type: DataType = name.parse().unwrap();
            let scalar = Scalar::new(data_type.non_null());
            let (mut quick, mut general) = (Column::new(&data_type), Column::new(&data_type));
            for _ in 0..10_000 {
                let text = spelling(rng);
                let input = [&text[..], b",", &b"9".repeat(rng.usize(..70))].concat();
                let pushed = Plain::of(&scalar).push(&input, |next| next == b',', &mut quick);
                if let Some(length) = pushed {
                    assert_eq!(length, text.len());
                    let pushed = scalar.push(&text, rules, &mut general);
                    assert_eq!(pushed, Ok(()), "{name} {}", text.escape_ascii());
                }
            }
            assert!(quick.len() > 100 && quick == general, "{name}");
        }
    }
}
