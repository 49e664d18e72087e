//! Floats, bit for bit as the server's parsers read them.

use std::ops::{Add, Mul, Neg};
use std::str::FromStr;

use super::extended::Extended;
use super::number::{Number, U64_DIGITS, small, without_leading_zeros};
use crate::settings::FloatParser;

/// The server's precise parser copies a number into a buffer of limited size.
const TEXT_BYTES_MAX: usize = 100;

pub(super) trait Float:
    Copy
    + PartialEq
    + FromStr
    + Into<f64>
    + Add<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
{
    fn from_u64(value: u64) -> Self;
    fn from_f64(value: f64) -> Self;
    fn is_normal(self) -> bool;
}

macro_rules! impl_float {
    ($float:ty) => {
        impl Float for $float {
            fn from_u64(value: u64) -> Self {
                value as Self
            }

            fn from_f64(value: f64) -> Self {
                value as Self
            }

            fn is_normal(self) -> bool {
                self.is_normal()
            }
        }
    };
}

impl_float!(f32);
impl_float!(f64);

pub(super) fn parse<F: Float>(text: &[u8], parsers: &[FloatParser]) -> Option<F> {
    let Some(number) = Number::parse(text).filter(|_| text.len() <= TEXT_BYTES_MAX) else {
        return special(text);
    };
    let mut values = parsers.iter().map(|parser| match parser {
        FloatParser::Precise => precise(text, &number),
        fast_one => fast(&number, *fast_one),
    });
    values.next()?.filter(|first| values.all(|other| other == Some(*first)))
}

fn special<F: Float>(text: &[u8]) -> Option<F> {
    match text {
        b"nan" | b"NaN" => Some(F::from_f64(f64::NAN)),
        b"inf" | b"+inf" | b"Inf" | b"Infinity" => Some(F::from_f64(f64::INFINITY)),
        b"-inf" | b"-Inf" | b"-Infinity" => Some(F::from_f64(f64::NEG_INFINITY)),
        _ => None,
    }
}

/// The nearest float, unless the number overflows or vanishes.
fn precise<F: Float>(text: &[u8], number: &Number<'_>) -> Option<F> {
    let value: F = str::from_utf8(text).ok()?.parse().ok()?;
    let is_zero = || number.whole.iter().chain(number.fraction).all(|digit| *digit == b'0');
    (value.into().is_finite() && (value.into() != 0.0 || is_zero())).then_some(value)
}

/// The whole part and the fraction are rounded apart and added, and the sum is multiplied by a
/// rounded power of ten. Each part counts 19 digits at most.
fn fast<F: Float>(number: &Number<'_>, parser: FloatParser) -> Option<F> {
    let (whole, dropped) = leading_digits(number.whole);
    let mut value = match dropped {
        0 => F::from_u64(whole),
        _ if whole == 0 => return None,
        _ => F::from_f64(narrow(ten_to(dropped, parser)?.times(whole))?),
    };
    let (fraction, dropped) = leading_digits(without_leading_zeros(number.fraction));
    if fraction != 0 {
        let factor = ten_to(dropped - number.fraction.len() as i32, parser)?;
        value = value + F::from_f64(narrow(factor.times(fraction))?);
    }
    if let Some(power) = number.exponent.filter(|power| *power != 0) {
        value = value * narrow(ten_to(power, parser)?)?;
    }
    value.into().is_finite().then(|| if number.negative { -value } else { value })
}

fn ten_to(power: i32, parser: FloatParser) -> Option<Extended> {
    let extended = Extended::ten_to(power)?;
    let is_coarse = parser == FloatParser::OldFast && matches!(power.abs(), 10 | 30 | 50 | 70);
    if is_coarse { narrow(extended).map(Extended::from_f64) } else { Some(extended) }
}

/// The value of the first 19 digits, and the number of digits after them.
fn leading_digits(digits: &[u8]) -> (u64, i32) {
    let (kept, dropped) = digits.split_at(digits.len().min(U64_DIGITS));
    (small(kept).unwrap_or(0), dropped.len() as i32)
}

/// Rounds to the float's precision. A subnormal result would round at another bit, and is `None`.
fn narrow<F: Float>(value: Extended) -> Option<F> {
    let bits = F::from_u64(value.significand).into().to_bits();
    let exponent = (bits >> 52) as i32 + value.exponent;
    let scaled = f64::from_bits(bits & ((1 << 52) - 1) | (exponent as u64) << 52);
    let narrowed = F::from_f64(scaled);
    ((1..2047).contains(&exponent) && narrowed.is_normal() && narrowed.into() == scaled)
        .then_some(narrowed)
}
