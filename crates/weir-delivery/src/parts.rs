//! What the names of its parts say of a row that several replicas show.

use weir_columns::{DataType, Field};

/// The virtual column that names the part of a row.
pub(crate) const PART: &str = "_part";

/// What a lookup must also return if `copies` replicas have to agree.
pub(crate) fn part_field(copies: usize) -> Option<Field> {
    let (name, type_name) = (PART.into(), "String".into());
    (copies > 1).then_some(Field { name, type_name, data_type: DataType::String })
}

/// Whether replicas can owe a row to a commit, given the parts in which each shows it. Two parts
/// that Keeper never committed can hold one row, if the first one's replica was absent when the
/// second was written. Such parts differ in name and are never merged, so their level stays 0.
pub(crate) fn is_committed<'a>(replicas: impl Iterator<Item = Vec<&'a [u8]>>) -> bool {
    let mut elsewhere = Vec::new();
    for parts in replicas {
        if parts.iter().any(|part| !part.ends_with(b"_0") || elsewhere.contains(part)) {
            return true;
        }
        elsewhere.extend(parts);
    }
    false
}
