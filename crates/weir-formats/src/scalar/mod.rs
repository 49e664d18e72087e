//! Scalars in the spellings that all text formats share. Quotes and escapes are already gone.

mod calendar;
mod expression;
mod extended;
mod float;
mod identifier;
mod moment;
mod number;
mod plain;
mod rules;
mod zone;

use std::collections::HashMap;

use weir_columns::{Column, DataType};

pub(crate) use self::number::Number;
use self::number::put;
pub(crate) use self::plain::Plain;
pub(crate) use self::rules::Rules;
pub(crate) use self::zone::Zone;
use crate::unsure::UnsureCause;

#[derive(Debug)]
pub(crate) enum Scalar {
    Integer {
        bytes: usize,
        signed: bool,
    },
    Decimal {
        bytes: usize,
        precision: u8,
        scale: u8,
    },
    BFloat16,
    Float32,
    Float64,
    Bool,
    String,
    FixedString(usize),
    Enum(Members),
    Uuid,
    Ipv4,
    Ipv6,
    Date,
    Date32,
    Moment(moment::Moment),
    /// `Time` has four bytes and `Time64` eight.
    Time {
        bytes: usize,
        scale: u8,
    },
    Nothing,
}

#[derive(Debug)]
pub(crate) struct Members {
    bytes: usize,
    by_name: HashMap<Vec<u8>, i16>,
    /// Ascending.
    numbers: Vec<i16>,
}

impl Scalar {
    pub fn new(data_type: &DataType) -> Self {
        let bytes = data_type.width().unwrap_or(0);
        match *data_type {
            DataType::Int { .. } => Self::Integer { bytes, signed: true },
            DataType::UInt { .. } => Self::Integer { bytes, signed: false },
            DataType::Decimal { precision, scale } => Self::Decimal { bytes, precision, scale },
            DataType::BFloat16 => Self::BFloat16,
            DataType::Float32 => Self::Float32,
            DataType::Float64 => Self::Float64,
            DataType::Bool => Self::Bool,
            DataType::String => Self::String,
            DataType::FixedString(_) => Self::FixedString(bytes),
            DataType::Enum { ref values, .. } => Self::Enum(Members {
                bytes,
                by_name: values.iter().cloned().collect(),
                numbers: values.iter().map(|(_, number)| *number).collect(),
            }),
            DataType::Uuid => Self::Uuid,
            DataType::Ipv4 => Self::Ipv4,
            DataType::Ipv6 => Self::Ipv6,
            DataType::Date => Self::Date,
            DataType::Date32 => Self::Date32,
            DataType::DateTime { ref zone } => Self::Moment(moment::Moment::new(None, zone)),
            DataType::DateTime64 { scale, ref zone } => {
                Self::Moment(moment::Moment::new(Some(scale), zone))
            }
            DataType::Time => Self::Time { bytes, scale: 0 },
            DataType::Time64 { scale } => Self::Time { bytes, scale },
            _ => Self::Nothing,
        }
    }

    /// Whether the server resolves escapes in it. It reads all other scalars as they stand.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::FixedString(_) | Self::Enum(_))
    }

    pub fn is_number(&self) -> bool {
        self.is_float() || matches!(self, Self::Integer { .. } | Self::Decimal { .. })
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::BFloat16 | Self::Float32 | Self::Float64)
    }

    /// Adds the value that `text` spells.
    #[inline]
    pub fn push(
        &self,
        text: &[u8],
        rules: Rules<'_>,
        column: &mut Column,
    ) -> Result<(), UnsureCause> {
        let floats = rules.settings.floats;
        match *self {
            Self::String => {
                column.push_scalar(text);
                Ok(())
            }
            Self::Integer { bytes, signed } => {
                put(column, bytes, number::integer(text, bytes, signed))
            }
            Self::Decimal { bytes, precision, scale } => {
                put(column, bytes, number::decimal(text, precision, scale))
            }
            Self::BFloat16 => {
                let upper_half = |value: f32| ((value.to_bits() >> 16) as u16).to_le_bytes();
                put(column, 2, float::parse(text, floats).map(upper_half))
            }
            Self::Float32 => put(column, 4, float::parse(text, floats).map(f32::to_le_bytes)),
            Self::Float64 => put(column, 8, float::parse(text, floats).map(f64::to_le_bytes)),
            Self::Bool => put(column, 1, boolean(text).map(|value| [u8::from(value)])),
            Self::FixedString(bytes) => push_padded(text, bytes, column),
            Self::Enum(ref members) => members.push(members.by_name.get(text).copied(), column),
            Self::Uuid => put(column, 16, identifier::uuid(text)),
            Self::Ipv4 => put(column, 4, identifier::ipv4(text)),
            Self::Ipv6 => put(column, 16, identifier::ipv6(text)),
            Self::Date => {
                let day = calendar::day(text).and_then(|day| u16::try_from(day).ok());
                put(column, 2, day.map(u16::to_le_bytes))
            }
            Self::Date32 => put(column, 4, calendar::day(text).map(i64::to_le_bytes)),
            Self::Moment(ref moment) => moment.push(moment.read_text(text, rules)?, column),
            Self::Time { bytes, scale } => {
                // The first servers with these types want three digits for the hours.
                UnsureCause::Value.unless(rules.settings.recent)?;
                put(column, bytes, calendar::duration(text, scale).map(i64::to_le_bytes))
            }
            Self::Nothing => Err(UnsureCause::Unsupported),
        }
    }

    /// Adds a field of CSV or TSV, where an enum is given by name or else by number.
    #[inline]
    pub fn push_field(
        &self,
        text: &[u8],
        rules: Rules<'_>,
        column: &mut Column,
    ) -> Result<(), UnsureCause> {
        match (self.push(text, rules, column), self) {
            (Err(_), Self::Enum(members)) => members.push_number(text, column),
            (pushed, _) => pushed,
        }
    }

    /// Adds a word that stands without quotes in JSON or in an SQL literal.
    #[inline]
    pub fn push_bare(
        &self,
        word: &[u8],
        rules: Rules<'_>,
        column: &mut Column,
    ) -> Result<(), UnsureCause> {
        match self {
            Self::Moment(moment) => moment.push(moment.read_number(word, rules)?, column),
            _ if self.is_number() || matches!(self, Self::Bool) => self.push(word, rules, column),
            _ => Err(UnsureCause::Value),
        }
    }

    /// Whether [`Self::admits`] holds for any bytes.
    pub fn admits_all(&self) -> bool {
        !matches!(self, Self::Bool | Self::Enum(_) | Self::Nothing)
    }

    /// Whether these bytes of a binary format are a value that every version stores as it is.
    #[inline]
    pub fn admits(&self, value: &[u8]) -> bool {
        match (self, value) {
            (Self::Bool, [byte]) => *byte <= 1,
            (Self::Enum(members), [byte]) => members.has(byte.cast_signed().into()),
            (Self::Enum(members), [low, high]) => members.has(i16::from_le_bytes([*low, *high])),
            (other, _) => !matches!(other, Self::Nothing),
        }
    }
}

impl Members {
    pub fn push_number(&self, text: &[u8], column: &mut Column) -> Result<(), UnsureCause> {
        let number = number::integer(text, 2, true).map(|n| i16::from_le_bytes([n[0], n[1]]));
        self.push(number.filter(|number| self.has(*number)), column)
    }

    fn push(&self, number: Option<i16>, column: &mut Column) -> Result<(), UnsureCause> {
        put(column, self.bytes, number.map(i16::to_le_bytes))
    }

    fn has(&self, number: i16) -> bool {
        self.numbers.binary_search(&number).is_ok()
    }
}

fn push_padded(text: &[u8], bytes: usize, column: &mut Column) -> Result<(), UnsureCause> {
    let (Column::Fixed { data, .. }, Some(padding)) = (column, bytes.checked_sub(text.len()))
    else {
        return Err(UnsureCause::Value);
    };
    data.extend_from_slice(text);
    data.resize(data.len() + padding, 0);
    Ok(())
}

fn boolean(text: &[u8]) -> Option<bool> {
    match text {
        b"true" | b"1" | b"True" | b"TRUE" => Some(true),
        b"false" | b"0" | b"False" | b"FALSE" => Some(false),
        _ => None,
    }
}
