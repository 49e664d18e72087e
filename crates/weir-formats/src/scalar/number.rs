//! Integers and decimals of up to 256 bits.

use weir_columns::Column;

use crate::unsure::UnsureCause;

/// Any run of this many digits fits 64 bits.
pub(super) const U64_DIGITS: usize = 19;
const EXPONENT_DIGITS_MAX: usize = 3;

/// The parts of a number in decimal notation. At least one of `whole` and `fraction` has digits.
pub(crate) struct Number<'a> {
    pub negative: bool,
    pub whole: &'a [u8],
    pub fraction: &'a [u8],
    pub exponent: Option<i32>,
}

impl<'a> Number<'a> {
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, rest) = split_sign(text);
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            [] => None,
            [b'e' | b'E', rest @ ..] => {
                let (negative, digits) = split_sign(rest);
                let size = small(digits).filter(|_| digits.len() <= EXPONENT_DIGITS_MAX)? as i32;
                Some(if negative { -size } else { size })
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { negative, whole, fraction, exponent })
    }
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

#[inline]
pub(super) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

pub(super) fn without_leading_zeros(digits: &[u8]) -> &[u8] {
    &digits[digits.iter().position(|digit| *digit != b'0').unwrap_or(digits.len())..]
}

/// The value of 1 to 19 digits.
#[inline]
pub(super) fn small(digits: &[u8]) -> Option<u64> {
    if !(1..=U64_DIGITS).contains(&digits.len()) {
        return None;
    }
    let add =
        |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    digits.iter().try_fold(0, add)
}

/// An integer that fits `bytes`, in little-endian order. The server wraps one that does not,
/// and 25.3 refuses a plus sign or a leading zero in some formats.
#[inline]
pub(super) fn integer(text: &[u8], bytes: usize, signed: bool) -> Option<[u8; 32]> {
    let (negative, digits) = match split_sign(text) {
        (_, [b'0', _, ..]) => return None,
        (false, _) => (false, text),
        negative => negative,
    };
    let size = match small(digits) {
        Some(size) => Wide([size, 0, 0, 0]),
        None if digits.is_empty() => return None,
        None => Wide::default().with_digits(digits)?,
    };
    let bits = bytes as u32 * 8;
    let fits = match (signed, negative) {
        (false, _) => !negative && size.bits() <= bits,
        (true, false) => size.bits() < bits,
        (true, true) => size.bits() < bits || (size.bits() == bits && size.is_power_of_two()),
    };
    fits.then(|| size.to_bytes(negative))
}

/// A decimal's scaled integer, in little-endian order. Digits past the scale are cut, not rounded.
#[inline]
pub(super) fn decimal(text: &[u8], precision: u8, scale: u8) -> Option<[u8; 32]> {
    let Number { negative, whole, fraction, exponent } = Number::parse(text)?;
    let (whole, precision) = (without_leading_zeros(whole), usize::from(precision));
    // The server keeps `precision` digits as they are written, and only then moves the point.
    if exponent.is_some() && whole.len() + fraction.len() > precision {
        return None;
    }
    let places = whole.len() as i64 + i64::from(exponent.unwrap_or(0)) + i64::from(scale);
    let places = usize::try_from(places).unwrap_or(0);
    if places > precision {
        return None;
    }
    let whole = &whole[..whole.len().min(places)];
    let fraction = &fraction[..fraction.len().min(places - whole.len())];
    let size = Wide::default().with_digits(whole)?.with_digits(fraction)?;
    Some(size.with_zeros(places - whole.len() - fraction.len())?.to_bytes(negative))
}

/// An unsigned number of 256 bits, low limb first.
#[derive(Clone, Copy, Default)]
struct Wide([u64; 4]);

impl Wide {
    #[inline]
    fn with_digits(self, digits: &[u8]) -> Option<Self> {
        digits.chunks(U64_DIGITS).try_fold(self, |sum, run| sum.shifted(run.len(), small(run)?))
    }

    #[inline]
    fn with_zeros(mut self, mut zeros: usize) -> Option<Self> {
        while zeros > 0 {
            let step = zeros.min(U64_DIGITS);
            (self, zeros) = (self.shifted(step, 0)?, zeros - step);
        }
        Some(self)
    }

    /// `self * 10^places + low`, unless that overflows.
    #[inline]
    fn shifted(self, places: usize, low: u64) -> Option<Self> {
        let (factor, mut carry) = (10u64.pow(places as u32), low);
        let limbs = self.0.map(|limb| {
            let product;
            (product, carry) = limb.carrying_mul(factor, carry);
            product
        });
        (carry == 0).then_some(Self(limbs))
    }

    #[inline]
    fn bits(self) -> u32 {
        let top = self.0.iter().rposition(|limb| *limb != 0).unwrap_or(0);
        (top as u32 + 1) * 64 - self.0[top].leading_zeros()
    }

    fn is_power_of_two(self) -> bool {
        self.0.iter().map(|limb| limb.count_ones()).sum::<u32>() == 1
    }

    /// In two's complement.
    #[inline]
    fn to_bytes(self, negative: bool) -> [u8; 32] {
        let (mut bytes, mut borrow) = ([0; 32], false);
        for (out, mut limb) in bytes.as_chunks_mut().0.iter_mut().zip(self.0) {
            if negative {
                (limb, borrow) = 0u64.borrowing_sub(limb, borrow);
            }
            *out = limb.to_le_bytes();
        }
        bytes
    }
}

/// Adds the low `bytes` of a little-endian value.
#[inline]
pub(super) fn put<const N: usize>(
    column: &mut Column,
    bytes: usize,
    value: Option<[u8; N]>,
) -> Result<(), UnsureCause> {
    column.push_scalar(&value.ok_or(UnsureCause::Value)?[..bytes]);
    Ok(())
}
