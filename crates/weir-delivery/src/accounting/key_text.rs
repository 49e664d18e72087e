//! A row's key for a person to read. Times are in UTC, and a rare type shows as its bytes.

use std::net::{Ipv4Addr, Ipv6Addr};

use jiff::Timestamp;
use uuid::Uuid;
use weir_columns::{Block, Column, DataType};

pub(crate) fn key_text(block: &Block, row: usize, key: &[String]) -> String {
    let part = |name: &String| {
        let (field, column) = block.column(name)?;
        let text = value(field.data_type.non_null(), column, row);
        Some(format!("{name}={}", text.unwrap_or_else(|| bytes(column, row))))
    };
    key.iter().filter_map(part).collect::<Vec<_>>().join(", ")
}

fn value(data_type: &DataType, column: &Column, row: usize) -> Option<String> {
    if matches!(column, Column::Nullable { nulls, .. } if nulls[row] != 0) {
        return Some("NULL".into());
    }
    let (raw, number) = (column.scalar(row)?, |signed| column.integer(row, signed));
    let wide = || raw.try_into().ok().map(u128::from_le_bytes);
    let moment = |seconds: i128, pattern: &str| {
        Some(Timestamp::from_second(seconds.try_into().ok()?).ok()?.strftime(pattern).to_string())
    };
    Some(match data_type {
        DataType::Int { .. } => number(true).or(wide().map(u128::cast_signed))?.to_string(),
        DataType::UInt { .. } => number(false).map(i128::cast_unsigned).or(wide())?.to_string(),
        DataType::Bool => (number(false)? != 0).to_string(),
        DataType::String => str::from_utf8(raw).ok()?.into(),
        DataType::FixedString(_) => str::from_utf8(raw).ok()?.trim_end_matches('\0').into(),
        DataType::Enum { values, .. } => {
            let (name, _) =
                values.iter().find(|(_, value)| number(true) == Some((*value).into()))?;
            String::from_utf8_lossy(name).into()
        }
        DataType::Decimal { scale, .. } => {
            let value = number(true).or(wide().map(u128::cast_signed))?;
            let (unit, sign) = (10_u128.checked_pow((*scale).into())?, ["", "-"]);
            let (whole, part) = (value.unsigned_abs() / unit, value.unsigned_abs() % unit);
            format!("{}{whole}{}", sign[usize::from(value < 0)], fraction(part, *scale))
        }
        DataType::Uuid => Uuid::from_u128(wide()?.rotate_left(64)).to_string(),
        DataType::Ipv4 => Ipv4Addr::from(u32::try_from(number(false)?).ok()?).to_string(),
        DataType::Ipv6 => Ipv6Addr::from(wide()?.swap_bytes()).to_string(),
        DataType::Date => moment(number(false)? * 86_400, "%F")?,
        DataType::Date32 => moment(number(true)? * 86_400, "%F")?,
        DataType::DateTime { .. } => moment(number(false)?, "%F %T")?,
        DataType::DateTime64 { scale, .. } => {
            let (ticks, unit) = (number(true)?, 10_i128.checked_pow((*scale).into())?);
            let part = ticks.rem_euclid(unit).unsigned_abs();
            moment(ticks.div_euclid(unit), "%F %T")? + &fraction(part, *scale)
        }
        _ => return None,
    })
}

fn fraction(part: u128, scale: u8) -> String {
    if scale == 0 { String::new() } else { format!(".{part:0digits$}", digits = scale.into()) }
}

fn bytes(column: &Column, row: usize) -> String {
    let mut cell = Vec::new();
    match column.scalar(row) {
        Some(raw) => cell.extend_from_slice(raw),
        None => column.write_cell(row, &mut cell),
    }
    cell.iter().take(256).fold("0x".into(), |text, byte| text + &format!("{byte:02x}"))
}
