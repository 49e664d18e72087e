//! Turns a function's name and arguments into an expression.

use super::arithmetic::Operator;
use super::calendar::DatePart;
use super::expr::Expr;
use super::function::Function;
use super::round::{Rounding, Unit};
use crate::types::DataType;

/// Keeps every product of a count and a unit far from overflow.
const INTERVAL_COUNT_MAX: i128 = 1_000_000;

pub(super) fn call(name: &str, mut arguments: Vec<Expr>) -> Option<Expr> {
    if name == "tuple" {
        return Some(Expr::Tuple(arguments));
    }
    if let Some(operator) = operator(name) {
        return Some(Expr::Binary(operator, Box::new(arguments.try_into().ok()?)));
    }
    if let Some(unit) = name.strip_prefix("toInterval") {
        let [Expr::Integer(count @ 1..=INTERVAL_COUNT_MAX)] = arguments[..] else { return None };
        return Some(Expr::Interval(Unit::named(unit)?, count as i64));
    }
    if name == "dateTrunc" && arguments.len() > 1 {
        arguments.swap(0, 1);
    }
    let (argument, constants) = arguments.split_first()?;
    let (function, rest) =
        with_constant(name, constants).or_else(|| Some((plain(name)?, constants)))?;
    let zone = match (rest, &function) {
        // The second argument of `fromUnixTimestamp` is a format.
        ([Expr::Text(zone)], _) if name != "fromUnixTimestamp" => Some(zone.clone()),
        (
            [],
            Function::Convert(DataType::DateTime { zone } | DataType::DateTime64 { zone, .. }),
        ) => zone.clone(),
        ([], _) => None,
        _ => return None,
    };
    Some(Expr::Call { function, argument: Box::new(argument.clone()), zone })
}

fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "plus" => Operator::Plus,
        "minus" => Operator::Minus,
        "multiply" => Operator::Multiply,
        "divide" => Operator::Divide,
        "intDiv" => Operator::IntDiv,
        "modulo" => Operator::Modulo,
        _ => return None,
    })
}

/// A function that takes the first of `constants`, and the constants that remain.
fn with_constant<'a>(name: &str, constants: &'a [Expr]) -> Option<(Function, &'a [Expr])> {
    let (first, rest) = constants.split_first()?;
    let function = match (name, first) {
        ("toDateTime64", Expr::Integer(scale @ 0..=9)) => {
            Function::Convert(DataType::DateTime64 { scale: *scale as u8, zone: None })
        }
        ("toStartOfWeek", Expr::Integer(mode @ 0..=9)) => {
            let unit = if mode % 2 == 0 { Unit::SundayWeek } else { Unit::Week };
            Function::Round(Rounding::Named, unit, 1)
        }
        ("toStartOfInterval", Expr::Interval(unit, count)) => {
            Function::Round(Rounding::Interval, *unit, *count)
        }
        ("dateTrunc", Expr::Text(unit)) => {
            Function::Round(Rounding::Truncate, Unit::named(unit)?, 1)
        }
        ("CAST", Expr::Text(target)) => Function::Convert(cast_target(target)?),
        _ => return None,
    };
    Some((function, rest))
}

/// Which zone a cast to a time without one yields depends on the server's version.
fn cast_target(name: &str) -> Option<DataType> {
    use DataType::{Date, DateTime, DateTime64, Int, UInt};
    name.parse().ok().filter(|target| {
        matches!(
            target,
            Int { bytes: ..=8 }
                | UInt { bytes: ..=8 }
                | Date
                | DateTime { zone: Some(_) }
                | DateTime64 { zone: Some(_), .. }
        )
    })
}

fn plain(name: &str) -> Option<Function> {
    let start_of = |unit, count| Function::Round(Rounding::Named, unit, count);
    if let Some(unit) = name.strip_prefix("fromUnixTimestamp64") {
        return Some(Function::FromTicks { scale: scale(unit)? });
    }
    if let Some(unit) = name.strip_prefix("toUnixTimestamp64") {
        return Some(Function::ToTicks { scale: scale(unit)? });
    }
    Some(match name {
        "negate" => Function::Negate,
        "toDate" | "DATE" => Function::Convert(DataType::Date),
        "toDate32" => Function::Convert(DataType::Date32),
        "toDateTime" | "fromUnixTimestamp" => Function::Convert(DataType::DateTime { zone: None }),
        "toFloat64" => Function::Convert(DataType::Float64),
        "toUnixTimestamp" => Function::Extract(DatePart::Timestamp),
        "toYYYYMM" => Function::Extract(DatePart::YearMonth),
        "toYYYYMMDD" => Function::Extract(DatePart::YearMonthDay),
        "toYYYYMMDDhhmmss" => Function::Extract(DatePart::DateAndTime),
        "toYear" => Function::Extract(DatePart::Year),
        "toQuarter" => Function::Extract(DatePart::Quarter),
        "toMonth" => Function::Extract(DatePart::Month),
        "toISOYear" => Function::Extract(DatePart::IsoYear),
        "toISOWeek" => Function::Extract(DatePart::IsoWeek),
        "toDayOfYear" => Function::Extract(DatePart::DayOfYear),
        "toDayOfMonth" => Function::Extract(DatePart::DayOfMonth),
        "toDayOfWeek" => Function::Extract(DatePart::DayOfWeek),
        "toHour" => Function::Extract(DatePart::Hour),
        "toMinute" => Function::Extract(DatePart::Minute),
        "toSecond" => Function::Extract(DatePart::Second),
        "toStartOfYear" => start_of(Unit::Year, 1),
        "toStartOfQuarter" => start_of(Unit::Quarter, 1),
        "toStartOfMonth" => start_of(Unit::Month, 1),
        "toMonday" => start_of(Unit::Week, 1),
        "toStartOfWeek" => start_of(Unit::SundayWeek, 1),
        "toStartOfDay" => start_of(Unit::Day, 1),
        "toStartOfHour" => start_of(Unit::Hour, 1),
        "toStartOfFifteenMinutes" => start_of(Unit::Minute, 15),
        "toStartOfTenMinutes" => start_of(Unit::Minute, 10),
        "toStartOfFiveMinutes" | "toStartOfFiveMinute" => start_of(Unit::Minute, 5),
        "toStartOfMinute" => start_of(Unit::Minute, 1),
        "toStartOfSecond" => Function::Round(Rounding::Interval, Unit::Second, 1),
        _ => match name.strip_prefix("to")?.parse().ok()? {
            integer @ (DataType::Int { bytes: ..=8 } | DataType::UInt { bytes: ..=8 }) => {
                Function::Convert(integer)
            }
            _ => return None,
        },
    })
}

fn scale(unit: &str) -> Option<u8> {
    let step = ["Second", "Milli", "Micro", "Nano"].iter().position(|name| *name == unit)?;
    Some(3 * step as u8)
}
