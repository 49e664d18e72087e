//! Which `Variant`, `Dynamic` and `JSON` values a decoder is sure of.

use weir_columns::dynamic::{RowReader, write_value};
use weir_columns::{Column, Cursor, DataType, Field};

use crate::format::Family;
use crate::shape::Shape;
use crate::unsure::UnsureCause;

/// Every server takes any well-formed type that is made of these, and of numbers.
const COMMON_WORDS: &str = "Array Nullable Nothing String Bool Int8 Int16 Int32 Int64 Int128 Int256 \
    UInt8 UInt16 UInt32 UInt64 UInt128 UInt256 Float32 Float64 Decimal Date Date32 DateTime \
    DateTime64 UTC UUID IPv4 IPv6 JSON max_dynamic_types max_dynamic_paths Dynamic max_types";

/// The families that can read an INSERT of these columns.
pub(crate) fn families(fields: &[Field]) -> Option<&'static [Family]> {
    let any = |test: fn(&DataType) -> bool| fields.iter().any(|field| test(&field.data_type));
    match any(DataType::has_opaque) {
        false => None,
        true if any(DataType::has_state) => Some(&[]),
        true if any(has_rules) => Some(&[Family::Native]),
        true => Some(&[Family::Native, Family::RowBinary, Family::Json]),
    }
}

/// Whether a server drops or makes up values inside it while it reads rows.
fn has_rules(data_type: &DataType) -> bool {
    match data_type {
        DataType::Json(json) => {
            let is_odd = |inner: &DataType| has_rules(inner) || !Shape::new(inner).default_is_zero;
            json.skips || json.typed.iter().any(|(_, inner)| is_odd(inner))
        }
        DataType::Variant(members) => members.iter().any(has_rules),
        other => other.children().iter().any(has_rules),
    }
}

/// A type that a server refuses would fail the whole batch, after the reply.
pub(crate) fn check_types(reader: &RowReader) -> Result<(), UnsureCause> {
    let is_common = |name: &str| {
        let name = name.replace("Map(String, ", "");
        let mut words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.all(|word| {
            word.bytes().all(|byte| byte.is_ascii_digit())
                || COMMON_WORDS.split_ascii_whitespace().any(|known| known == word)
        }) && !name.replace("'UTC'", "").contains(['\'', '`'])
    };
    UnsureCause::Unsupported.unless(reader.type_names().all(is_common))
}

/// As [`check_types`], for the values of a column.
pub(crate) fn check_column(data_type: &DataType, column: &Column) -> Result<(), UnsureCause> {
    let (mut reader, mut bytes, mut copy) =
        (RowReader::default(), Vec::new(), Column::new(data_type));
    for row in 0..column.len() {
        bytes.clear();
        copy.truncate(0);
        write_value(data_type, column, row, &mut bytes);
        reader.read(&mut Cursor::new(&bytes), data_type, &mut copy)?;
    }
    check_types(&reader)
}
