//! A column of numbers, dates or times while a key is being evaluated.

use crate::column::Column;
use crate::types::DataType;

pub(super) struct Numbers {
    /// Never `Nullable` or `LowCardinality`, and at most eight bytes wide.
    pub data_type: DataType,
    pub values: Values,
    pub nulls: Option<Vec<u8>>,
}

pub(super) enum Values {
    /// Each is within the range of the column's type.
    Integers(Vec<i128>),
    Floats(Vec<f64>),
}

impl Numbers {
    /// Wraps each value into `data_type`, as a cast in C does.
    pub fn of_integers(data_type: DataType, mut values: Vec<i128>) -> Self {
        let spare = 128 - 8 * data_type.width().unwrap_or(16);
        if data_type.is_signed_integer() {
            values.iter_mut().for_each(|value| *value = *value << spare >> spare);
        } else {
            values.iter_mut().for_each(|value| *value &= (u128::MAX >> spare) as i128);
        }
        Self { data_type, values: Values::Integers(values), nulls: None }
    }

    pub fn of_floats(values: Vec<f64>) -> Self {
        Self { data_type: DataType::Float64, values: Values::Floats(values), nulls: None }
    }

    /// A literal has the narrowest type that holds it, and is signed only if it is negative.
    pub fn literal(value: i128, rows: usize) -> Option<Self> {
        let bytes = [1, 2, 4, 8].into_iter().find(|bytes| fits(value, value < 0, *bytes))?;
        Some(Self::of_integers(integer_type(value < 0, bytes), vec![value; rows]))
    }

    pub fn read(data_type: &DataType, column: &Column) -> Option<Self> {
        let data_type = data_type.non_null();
        let data = match column {
            Column::Nullable { nulls, values } => {
                return Some(Self::read(data_type, values)?.with_nulls(Some(nulls.clone())));
            }
            Column::Fixed { data, .. } => data,
            _ => return None,
        };
        let values = match (data_type, data_type.width()?) {
            (DataType::Float32, _) => {
                return Some(Self::of_floats(each(data, |bits| f32::from_le_bytes(bits).into())));
            }
            (DataType::Float64, _) => return Some(Self::of_floats(each(data, f64::from_le_bytes))),
            (DataType::BFloat16 | DataType::FixedString(_) | DataType::Decimal { .. }, _) => {
                return None;
            }
            (_, 1) => each(data, |bits| u8::from_le_bytes(bits).into()),
            (_, 2) => each(data, |bits| u16::from_le_bytes(bits).into()),
            (_, 4) => each(data, |bits| u32::from_le_bytes(bits).into()),
            (_, 8) => each(data, |bits| u64::from_le_bytes(bits).into()),
            _ => return None,
        };
        Some(Self::of_integers(data_type.clone(), values))
    }

    /// Makes these rows NULL too.
    pub fn with_nulls(mut self, more: Option<Vec<u8>>) -> Self {
        match (&mut self.nulls, more) {
            (Some(nulls), Some(more)) => {
                nulls.iter_mut().zip(more).for_each(|(null, also)| *null |= also)
            }
            (nulls @ None, more) => *nulls = more,
            (Some(_), None) => {}
        }
        self
    }

    pub fn into_column(self) -> Option<(DataType, Column)> {
        let width = self.data_type.width()?;
        let mut data = Vec::new();
        match &self.values {
            Values::Integers(values) => values
                .iter()
                .for_each(|value| data.extend_from_slice(&value.to_le_bytes()[..width])),
            Values::Floats(values) => {
                values.iter().for_each(|value| data.extend_from_slice(&value.to_le_bytes()))
            }
        }
        let column = Column::Fixed { width, data };
        Some(match self.nulls {
            Some(nulls) => (
                DataType::Nullable(Box::new(self.data_type)),
                Column::Nullable { nulls, values: Box::new(column) },
            ),
            None => (self.data_type, column),
        })
    }

    pub fn integers(&self) -> Option<&[i128]> {
        match &self.values {
            Values::Integers(values) => Some(values),
            Values::Floats(_) => None,
        }
    }

    /// Plain numbers as floats. `None` for dates, times and the like.
    pub fn floats(&self) -> Option<Vec<f64>> {
        match &self.values {
            Values::Floats(values) => Some(values.clone()),
            Values::Integers(values) => {
                self.shape().map(|_| values.iter().map(|value| *value as f64).collect())
            }
        }
    }

    /// Applies `step` to each integer. `None` if it fails for a row that is not NULL.
    pub fn map(
        &self,
        result: DataType,
        mut step: impl FnMut(i128) -> Option<i128>,
    ) -> Option<Self> {
        let values = self.integers()?.iter().enumerate();
        let values =
            values.map(|(row, value)| step(*value).or_else(|| self.is_null(row).then_some(0)));
        Some(Self::of_integers(result, values.collect::<Option<_>>()?))
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls[row] != 0)
    }

    /// For plain integers, whether they are signed and their bytes.
    pub fn shape(&self) -> Option<(bool, usize)> {
        match self.data_type {
            DataType::Int { bytes } => Some((true, bytes)),
            DataType::UInt { bytes } => Some((false, bytes)),
            DataType::Bool => Some((false, 1)),
            _ => None,
        }
    }

    pub fn zone(&self) -> Option<&str> {
        match &self.data_type {
            DataType::DateTime { zone } | DataType::DateTime64 { zone, .. } => zone.as_deref(),
            _ => None,
        }
    }
}

pub(super) fn integer_type(signed: bool, bytes: usize) -> DataType {
    if signed { DataType::Int { bytes } } else { DataType::UInt { bytes } }
}

pub(super) fn fits(value: i128, signed: bool, bytes: usize) -> bool {
    match signed {
        true => matches!(value >> (8 * bytes - 1), -1 | 0),
        false => value >> (8 * bytes) == 0,
    }
}

fn each<const WIDTH: usize, T>(data: &[u8], read: impl Fn([u8; WIDTH]) -> T) -> Vec<T> {
    data.as_chunks().0.iter().map(|bits| read(*bits)).collect()
}
