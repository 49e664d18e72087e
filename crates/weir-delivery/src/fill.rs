//! The cells that weir fills just before sending.
//!
//! The server could fill them, but then weir could not split or sort by them, rows with and without
//! them would need separate parts, and a resend could land in another partition.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use weir_columns::{Column, DataType, Field};
use weir_upstream::{ColumnDefault, ColumnInfo};

const SECONDS_PER_DAY: i64 = 86_400;

/// The one-row value of a column that a client left out, if it has no DEFAULT or reads the clock.
pub(crate) fn fill(info: &ColumnInfo, zone: &str, now_ms: u64) -> Option<(Field, Column)> {
    let field = Field::new(&info.name, &info.type_name).ok()?;
    let mut column = Column::new(&field.data_type);
    match &info.default {
        // An omitted member of a Nested structure takes its length from its siblings.
        ColumnDefault::None if !info.name.contains('.') && !field.data_type.has_state() => {
            column.push_default(&field.data_type)
        }
        ColumnDefault::Expression(expression) => {
            let data_type = field.data_type.non_null();
            let value = clock(expression, data_type, zone, i64::try_from(now_ms).ok()?)?;
            column.push_scalar(&value.to_le_bytes()[..data_type.width()?]);
        }
        _ => return None,
    }
    Some((field, column))
}

/// One cell with no value.
pub(crate) fn blank(field: &Field) -> Column {
    let mut column = Column::new(&field.data_type);
    column.push_default(&field.data_type);
    column
}

fn clock(expression: &str, data_type: &DataType, zone: &str, now_ms: i64) -> Option<i64> {
    let seconds = now_ms / 1000;
    match (expression, data_type) {
        ("now()", DataType::DateTime { .. }) => Some(seconds),
        ("now()", DataType::DateTime64 { scale, .. }) => {
            seconds.checked_mul(10_i64.pow((*scale).into()))
        }
        ("now64()" | "now64(3)", DataType::DateTime64 { scale: scale @ 3.., .. }) => {
            now_ms.checked_mul(10_i64.pow(u32::from(*scale) - 3))
        }
        ("now()" | "today()", DataType::Date | DataType::Date32) => {
            let offset = TimeZone::get(zone).ok()?.to_offset(Timestamp::from_second(seconds).ok()?);
            Some((seconds + i64::from(offset.seconds())) / SECONDS_PER_DAY)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{column, numbers};

    /// 2027-01-15 23:30:00.250 in UTC, on day 20,833.
    const LATE_MS: u64 = 1_800_055_800_250;

    #[test]
    fn the_clock_fills_its_columns_in_their_unit_and_zone() {
        for (type_name, default, zone, value) in [
            ("DateTime", "now()", "UTC", 1_800_055_800),
            ("Nullable(DateTime)", "now()", "UTC", 1_800_055_800),
            ("DateTime64(3)", "now()", "UTC", 1_800_055_800_000),
            ("DateTime64(6)", "now64()", "UTC", 1_800_055_800_250_000),
            ("Date", "today()", "UTC", 20_833),
            ("Date32", "today()", "Asia/Tokyo", 20_834),
            ("UInt32", "", "UTC", 0),
        ] {
            let filled = fill(&column("x", type_name, default), zone, LATE_MS);
            assert_eq!(filled, Some(numbers("x", type_name, &[value])), "{type_name} {default}");
        }
    }

    #[test]
    fn anything_else_is_left_to_the_server() {
        for (name, type_name, default, zone) in [
            ("x", "String", "now()", "UTC"),
            ("x", "DateTime", "now() - 60", "UTC"),
            ("x", "DateTime64(1)", "now64()", "UTC"),
            ("x", "Date", "today()", "No/Where"),
            ("nested.x", "Array(UInt8)", "", "UTC"),
        ] {
            assert_eq!(fill(&column(name, type_name, default), zone, LATE_MS), None, "{type_name}");
        }
    }
}
