//! The two kinds of expression that JDBC drivers write into Values in place of a literal.

use weir_columns::Column;

use super::number::{Number, put, small};
use super::rules::Rules;
use super::{Scalar, float};
use crate::settings::FloatParser::{Fast, OldFast, Precise};
use crate::unsure::UnsureCause;

/// A smaller literal has a narrower type, for which the server would choose another template.
const NANOSECONDS_MIN: i64 = 1 << 32;

impl Scalar {
    /// Adds a number that stands in quotes. The server casts it from a string, by rules that agree
    /// with a literal's only for plain digits that need no rounding.
    pub fn push_quoted_number(
        &self,
        text: &[u8],
        rules: Rules<'_>,
        column: &mut Column,
    ) -> Result<(), UnsureCause> {
        let plain = |number: &Number<'_>| number.exponent.is_none() && !number.whole.is_empty();
        let number = Number::parse(text).filter(plain).ok_or(UnsureCause::Value)?;
        UnsureCause::Value.unless(text[0] != b'+' && text[text.len() - 1] != b'.')?;
        // An older server chooses the parser of a cast apart from that of its formats.
        let parsers =
            if rules.settings.recent { rules.settings.floats } else { &[Precise, Fast, OldFast] };
        match *self {
            Self::Integer { .. } => self.push(text, rules, column),
            Self::Decimal { scale, .. } if number.fraction.len() <= scale.into() => {
                self.push(text, rules, column)
            }
            Self::Float32 => put(column, 4, float::parse(text, parsers).map(f32::to_le_bytes)),
            Self::Float64 => put(column, 8, float::parse(text, parsers).map(f64::to_le_bytes)),
            _ => Err(UnsureCause::Value),
        }
    }

    /// Adds `fromUnixTimestamp64Nano(digits)`. The cast to the column's scale cuts the rest off.
    pub fn push_nanoseconds(&self, digits: &[u8], column: &mut Column) -> Result<(), UnsureCause> {
        let nanoseconds = small(digits).and_then(|value| i64::try_from(value).ok());
        match (self, nanoseconds) {
            (Self::Moment(moment), Some(value @ NANOSECONDS_MIN..)) => {
                moment.push_nanoseconds(value, column)
            }
            _ => Err(UnsureCause::Value),
        }
    }
}
