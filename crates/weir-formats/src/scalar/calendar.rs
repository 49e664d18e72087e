//! The parts of dates and times: days, clocks, fractions and offsets.

use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::number::{small, split_digits};

pub(super) const DAY_SECONDS: i64 = 86_400;
/// The years that every version holds. Others are clamped by some.
const YEARS: RangeInclusive<i64> = 1900..=2299;
const FRACTION_DIGITS_MAX: usize = 9;

/// Days since 1970, from `YYYY-MM-DD`. The month and the day may have one digit.
pub(super) fn day(text: &[u8]) -> Option<i64> {
    split_day(text).and_then(|(day, rest)| rest.is_empty().then_some(day))
}

pub(super) fn split_day(text: &[u8]) -> Option<(i64, &[u8])> {
    let (year, rest) = split_number(text, 4..=4).filter(|(year, _)| YEARS.contains(year))?;
    let (separator, rest) = rest.split_first().filter(|(byte, _)| matches!(byte, b'-' | b'/'))?;
    let (month, rest) = split_number(rest, 1..=2)?;
    let (day, rest) = split_number(rest.strip_prefix(&[*separator])?, 1..=2)?;
    let date = Date::new(year as i16, month as i8, day as i8).ok()?;
    Some((date.duration_since(Date::constant(1970, 1, 1)).as_secs() / DAY_SECONDS, rest))
}

/// The seconds of `h:mm:ss`, where the hours have this many digits.
pub(super) fn split_clock(text: &[u8], digits: RangeInclusive<usize>) -> Option<(i64, &[u8])> {
    let (hours, rest) = split_number(text, digits)?;
    let (minutes, rest) = split_sixtieths(rest.strip_prefix(b":")?)?;
    let (seconds, rest) = split_sixtieths(rest.strip_prefix(b":")?)?;
    Some((hours * 3600 + minutes * 60 + seconds, rest))
}

/// The ticks of a point and its digits, if they come next. Digits past the scale are cut.
pub(super) fn split_fraction(text: &[u8], scale: u8) -> Option<(i64, &[u8])> {
    let Some(text) = text.strip_prefix(b".") else {
        return Some((0, text));
    };
    let (value, rest) = split_number(text, 1..=FRACTION_DIGITS_MAX)?;
    Some((value * ticks_per_second(scale) / 10i64.pow((text.len() - rest.len()) as u32), rest))
}

/// The seconds east of UTC in `Z`, `+hh`, `+hhmm` or `+hh:mm`.
pub(super) fn offset(text: &[u8]) -> Option<i64> {
    let (sign, hours, minutes) = match *text {
        [b'Z'] => return Some(0),
        [sign, a, b] => (sign, [a, b], *b"00"),
        [sign, a, b, c, d] | [sign, a, b, b':', c, d] => (sign, [a, b], [c, d]),
        _ => return None,
    };
    let hours = small(&hours).filter(|hours| *hours <= 14)? as i64;
    let minutes = small(&minutes).filter(|minutes| *minutes < 60)? as i64;
    match sign {
        b'+' => Some(hours * 3600 + minutes * 60),
        b'-' => Some(-(hours * 3600 + minutes * 60)),
        _ => None,
    }
}

/// The ticks of a `Time` or `Time64`.
pub(super) fn duration(text: &[u8], scale: u8) -> Option<i64> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let (seconds, rest) = split_clock(text, 1..=3)?;
    let (ticks, rest) = if scale == 0 { (0, rest) } else { split_fraction(rest, scale)? };
    rest.is_empty().then(|| sign * (seconds * ticks_per_second(scale) + ticks))
}

pub(super) fn ticks_per_second(scale: u8) -> i64 {
    10i64.pow(scale.into())
}

fn split_sixtieths(text: &[u8]) -> Option<(i64, &[u8])> {
    split_number(text, 2..=2).filter(|(value, _)| *value < 60)
}

#[inline]
fn split_number(text: &[u8], count: RangeInclusive<usize>) -> Option<(i64, &[u8])> {
    let (digits, rest) = split_digits(text);
    Some((small(digits).filter(|_| count.contains(&digits.len()))? as i64, rest))
}
