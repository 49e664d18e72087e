//! Conversions between numbers, dates and times.

use super::calendar::Clock;
use super::numbers::{Numbers, Values, fits};
use super::zone::{DAY_SECONDS, DAYS, Zone};
use crate::types::DataType;

pub(super) const DATE_MAX: i64 = u16::MAX as i64;
pub(super) const DATE_TIME_MAX: i64 = u32::MAX as i64;

pub(super) fn to_type(from: &Numbers, target: &DataType, zone: &mut Zone<'_>) -> Option<Numbers> {
    let clock = Clock::of(&from.data_type);
    match (target, clock) {
        (DataType::Float64, _) => from.floats().map(Numbers::of_floats),
        (DataType::Int { .. } | DataType::UInt { .. }, _) => to_integer(from, target),
        (DataType::Date, None) => number_to_date(from, zone),
        (DataType::Date | DataType::Date32, Some(clock)) => {
            let clamps = *target == DataType::Date && clock == Clock::Seconds;
            let lowest = if clamps { 0 } else { i64::MIN };
            from.map(target.clone(), |value| Some(clock.day(value, zone)?.max(lowest).into()))
        }
        (DataType::DateTime { .. }, None) => {
            let seconds = whole(from, f64::trunc)?;
            seconds.map(date_time(zone), |time| {
                // Older servers read the upper half of `UInt64` as negative.
                fits(time, true, 8).then(|| time.clamp(0, DATE_TIME_MAX.into()))
            })
        }
        (DataType::DateTime { .. }, Some(clock)) => {
            from.map(date_time(zone), |value| clock.time(value, zone).map(i128::from))
        }
        (DataType::DateTime64 { scale, .. }, _) => to_date_time64(from, *scale, zone),
        _ => None,
    }
}

pub(super) fn date_time(zone: &Zone<'_>) -> DataType {
    DataType::DateTime { zone: Some(zone.name.to_owned()) }
}

pub(super) fn date_time64(scale: u8, zone: &Zone<'_>) -> DataType {
    DataType::DateTime64 { scale, zone: Some(zone.name.to_owned()) }
}

pub(super) fn ticks_per_second(scale: u8) -> i128 {
    10_i128.pow(scale.into())
}

/// Plain numbers as integers, of no particular type. Floats go through `step`, and must be finite.
fn whole(from: &Numbers, step: impl Fn(f64) -> f64) -> Option<Numbers> {
    let values = match &from.values {
        Values::Integers(values) => from.shape().map(|_| values.clone())?,
        Values::Floats(values) => {
            let values = values.iter().map(|value| value.is_finite().then(|| step(*value) as i128));
            values.collect::<Option<_>>()?
        }
    };
    let (data_type, nulls) = (DataType::Int { bytes: 16 }, from.nulls.clone());
    Some(Numbers { data_type, values: Values::Integers(values), nulls })
}

/// Integers wrap. A float out of range gives what the processor gives, and a `DateTime64` throws.
fn to_integer(from: &Numbers, target: &DataType) -> Option<Numbers> {
    let (signed, bytes) = (target.is_signed_integer(), target.width()?);
    let exact = |value| fits(value, signed, bytes).then_some(value);
    match from.data_type {
        DataType::Float64 => whole(from, f64::trunc)?.map(target.clone(), exact),
        DataType::DateTime64 { scale, .. } => {
            from.map(target.clone(), |ticks| exact(ticks / ticks_per_second(scale)))
        }
        DataType::Time | DataType::Time64 { .. } => None,
        _ => from.map(target.clone(), Some),
    }
}

/// A number that fits a `Date` counts days, and a larger one counts seconds.
fn number_to_date(from: &Numbers, zone: &mut Zone<'_>) -> Option<Numbers> {
    // A fraction above the last day already makes the number a time.
    let step = |value: f64| if value.trunc() == DATE_MAX as f64 { value.ceil() } else { value };
    whole(from, step)?.map(DataType::Date, |value| {
        // Past 2106, newer servers clamp the time and older ones do not.
        match i64::from(u32::try_from(value.max(0)).ok()?) {
            day @ ..=DATE_MAX => Some(day.into()),
            time => Some(zone.local(time)?.div_euclid(DAY_SECONDS).into()),
        }
    })
}

fn to_date_time64(from: &Numbers, scale: u8, zone: &mut Zone<'_>) -> Option<Numbers> {
    let (result, second) = (date_time64(scale, zone), ticks_per_second(scale));
    let checked = |ticks: i128| {
        let day = i64::try_from(ticks).ok()?.div_euclid(second as i64 * DAY_SECONDS);
        DAYS.contains(&day).then_some(ticks)
    };
    match (&from.data_type, Clock::of(&from.data_type)) {
        (DataType::Float64, _) => whole(from, |value| value * second as f64)?.map(result, checked),
        (_, None) => whole(from, f64::trunc)?.map(result, |time| checked(time * second)),
        (_, Some(Clock::Ticks(theirs))) => {
            from.map(result, |ticks| checked(ticks * second / i128::from(theirs)))
        }
        // Older servers take a `Date` through a `DateTime`, and so wrap it after 2106.
        (DataType::Date, Some(clock)) => from.map(result, |value| {
            let time = clock.time(value, zone).filter(|time| *time <= DATE_TIME_MAX)?;
            checked(i128::from(time) * second)
        }),
        (_, Some(clock)) => {
            from.map(result, |value| checked(i128::from(clock.time(value, zone)?) * second))
        }
    }
}

pub(super) fn from_ticks(from: &Numbers, scale: u8, zone: &Zone<'_>) -> Option<Numbers> {
    from.shape()?;
    from.map(date_time64(scale, zone), |ticks| fits(ticks, true, 8).then_some(ticks))
}

pub(super) fn to_ticks(from: &Numbers, scale: u8) -> Option<Numbers> {
    let DataType::DateTime64 { scale: theirs, .. } = from.data_type else { return None };
    let (ours, theirs) = (ticks_per_second(scale), ticks_per_second(theirs));
    let rescale = |ticks| Some(ticks * ours / theirs).filter(|ticks| fits(*ticks, true, 8));
    from.map(DataType::Int { bytes: 8 }, rescale)
}
