//! Arithmetic with ClickHouse's result types and wrap-around.

use super::numbers::{Numbers, Values, fits, integer_type};
use crate::types::DataType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Plus,
    Minus,
    Multiply,
    Divide,
    IntDiv,
    Modulo,
}

/// Which of the server's two remainder functions `%` stands for. Only their result types differ.
#[derive(Clone, Copy)]
pub(super) enum Modulo {
    Current,
    Legacy,
}

/// Whether an integer type is signed, and its bytes.
type Shape = (bool, usize);

impl Operator {
    pub(super) fn apply(self, left: Numbers, right: Numbers, modulo: Modulo) -> Option<Numbers> {
        let result = match (left.integers(), right.integers()) {
            (Some(_), Some(_)) if self != Self::Divide => {
                self.on_integers(&left, &right, modulo)?
            }
            _ => self.on_floats(left.floats()?, &right.floats()?)?,
        };
        Some(result.with_nulls(left.nulls).with_nulls(right.nulls))
    }

    fn on_floats(self, mut left: Vec<f64>, right: &[f64]) -> Option<Numbers> {
        for (a, b) in left.iter_mut().zip(right) {
            match self {
                Self::Plus => *a += b,
                Self::Minus => *a -= b,
                Self::Multiply => *a *= b,
                Self::Divide => *a /= b,
                Self::IntDiv | Self::Modulo => return None,
            }
        }
        Some(Numbers::of_floats(left))
    }

    fn on_integers(self, left: &Numbers, right: &Numbers, modulo: Modulo) -> Option<Numbers> {
        let (a, b) = (self.left_shape(left)?, right.shape()?);
        let result = match self {
            Self::Plus | Self::Minus if left.shape().is_none() => left.data_type.clone(),
            _ => self.result_type(a, b, modulo),
        };
        let pairs = left.integers()?.iter().zip(right.integers()?);
        let values = pairs.map(|(x, y)| match self {
            Self::Plus => Some(x + y),
            Self::Minus => Some(x - y),
            Self::Multiply => Some(x.wrapping_mul(*y)),
            Self::IntDiv => divides_exactly(*x, a, *y, b).then(|| x / y),
            Self::Modulo => leaves_exact_remainder(*x, a, *y, b).then(|| x % y),
            Self::Divide => None,
        });
        Some(Numbers::of_integers(result, values.collect::<Option<_>>()?))
    }

    /// A date or a time on the left counts as its number of days or seconds.
    fn left_shape(self, left: &Numbers) -> Option<Shape> {
        let takes_times = matches!(self, Self::Plus | Self::Minus);
        match left.data_type {
            DataType::Date if takes_times => Some((false, 2)),
            DataType::DateTime { .. } if takes_times => Some((false, 4)),
            _ => left.shape(),
        }
    }

    fn result_type(self, a: Shape, b: Shape, modulo: Modulo) -> DataType {
        let signed = a.0 || b.0;
        match (self, modulo) {
            (Self::IntDiv, _) => integer_type(signed, a.1),
            (Self::Modulo, Modulo::Legacy) => integer_type(signed, b.1),
            (Self::Modulo, Modulo::Current) => {
                integer_type(a.0, if a.0 { wider(b.1) } else { b.1 })
            }
            _ => integer_type(signed || self == Self::Minus, wider(a.1.max(b.1))),
        }
    }
}

fn wider(bytes: usize) -> usize {
    (2 * bytes).min(8)
}

/// The server throws for these, or for the lowest value divided by -1.
fn is_defined(x: i128, a: Shape, y: i128) -> bool {
    y != 0 && (y != -1 || fits(-x, true, a.1))
}

/// If either type is signed, the server reinterprets both operands as signed.
fn divides_exactly(x: i128, a: Shape, y: i128, b: Shape) -> bool {
    let survives = fits(x, true, a.1) && fits(y, true, a.1.max(b.1));
    is_defined(x, a, y) && (survives || !(a.0 || b.0))
}

/// As in C, a negative operand turns unsigned beside a wide enough unsigned one.
fn leaves_exact_remainder(x: i128, a: Shape, y: i128, b: Shape) -> bool {
    let turns =
        |value: i128, own: Shape, other: Shape| value < 0 && !other.0 && other.1 >= own.1.max(4);
    is_defined(x, a, y) && !turns(x, a, b) && !turns(y, b, a)
}

pub(super) fn negate(argument: &Numbers) -> Option<Numbers> {
    if let Values::Floats(values) = &argument.values {
        return Some(Numbers::of_floats(values.iter().map(|value| -value).collect()));
    }
    let (signed, bytes) = argument.shape()?;
    argument
        .map(integer_type(true, if signed { bytes } else { wider(bytes) }), |value| Some(-value))
}

/// Adds or subtracts an interval of fixed length.
pub(super) fn shift(operator: Operator, times: Numbers, seconds: i64) -> Option<Numbers> {
    let seconds = match operator {
        Operator::Plus => i128::from(seconds),
        Operator::Minus => -i128::from(seconds),
        _ => return None,
    };
    let (step, signed, bytes) = match times.data_type {
        DataType::DateTime { .. } => (seconds, false, 4),
        DataType::DateTime64 { scale, .. } => (seconds * 10_i128.pow(scale.into()), true, 8),
        _ => return None,
    };
    let moved = |time| Some(time + step).filter(|time| fits(*time, signed, bytes));
    Some(times.map(times.data_type.clone(), moved)?.with_nulls(times.nulls))
}
