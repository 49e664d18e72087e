//! Refuses rows whose fields miss the key by mistake.
//!
//! ClickHouse skips a field that matches no column. Such rows would all get the default key, and
//! all but the first would be dropped as its duplicates.

use weir_catalog::Refusal;
use weir_formats::resembles;
use weir_upstream::TableName;
use weir_wire::Code;

/// In a shorter name, one letter more or less makes another word.
const TYPO_LENGTH_MIN: usize = 5;
const FIELDS_SHOWN_MAX: usize = 8;

/// How the fields of an INSERT fit a table's key.
pub struct KeyFields<'a> {
    /// The fields that match no column.
    pub unknown: &'a [String],
    /// The key and version columns that are absent from a row with such a field.
    pub missed: &'a [String],
    /// Whether such a row has no key at all.
    pub lacks_key: bool,
}

impl KeyFields<'_> {
    pub fn check(&self, table: &TableName) -> Result<(), Refusal> {
        let alike = self.missed.iter().find_map(|column| {
            Some((column, self.unknown.iter().find(|field| is_meant_for(field, column))?))
        });
        let (column, why) = match (alike, self.missed.first()) {
            (Some((column, field)), _) => {
                (column, format!("the field {field:?} resembles it, and matches no column"))
            }
            (None, Some(column)) if self.lacks_key && !self.unknown.is_empty() => {
                let shown = &self.unknown[..self.unknown.len().min(FIELDS_SHOWN_MAX)];
                (column, format!("the fields {shown:?} match no column"))
            }
            _ => return Ok(()),
        };
        let message = format!(
            "no field of these rows reaches the key column {column:?} of {table}: {why}. Check the \
             names' spelling and the delimiter"
        );
        Err(Refusal::new(Code::INCORRECT_DATA, message))
    }
}

pub fn is_meant_for(field: &str, column: &str) -> bool {
    let is_typo = || {
        column.len() >= TYPO_LENGTH_MIN
            && field.len().abs_diff(column.len()) <= 1
            && strsim::osa_distance(&field.to_lowercase(), &column.to_lowercase()) <= 1
    };
    resembles(field, column) || is_typo()
}
