//! What a table's parts say: whether a row is committed, and what was written since a moment.

use std::collections::BTreeMap;

use weir_columns::{Cursor, DataType, DecodeError, Field, Put};
use weir_upstream::{Error, Part, PartName};
use weir_wire::Code;

/// The virtual column that names the part of a row.
pub(crate) const PART: &str = "_part";

pub(crate) fn part_field() -> Field {
    Field { name: PART.into(), type_name: "String".into(), data_type: DataType::String }
}

/// Whether a row is sure to be committed, given the parts in which each shows it. Two parts that
/// Keeper never committed can hold one row, if the first one's replica was absent when the second
/// was written. Such parts differ in their block number, and are never merged.
pub(crate) fn is_committed(replicas: impl Iterator<Item = Vec<PartName>>) -> bool {
    let mut elsewhere = Vec::new();
    for parts in replicas {
        if parts.iter().any(|part| part.is_merged() || elsewhere.contains(part)) {
            return true;
        }
        elsewhere.extend(parts);
    }
    false
}

/// `None` if weir's account may not read `system.parts`.
pub(crate) fn visible<T>(parts: Result<T, Error>) -> Result<Option<T>, Error> {
    match parts {
        Err(error) if error.code() == Some(Code::ACCESS_DENIED) => Ok(None),
        parts => parts.map(Some),
    }
}

/// The highest block number of each partition at some moment. Any later INSERT takes a higher one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Watermarks(pub BTreeMap<String, u64>);

impl Watermarks {
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Self {
        let mut highest = BTreeMap::new();
        for Part { name, .. } in parts.into_iter().filter(|part| part.active) {
            let block = highest.entry(name.partition.clone()).or_default();
            *block = name.max_block.max(*block);
        }
        Self(highest)
    }

    fn first_new_block(&self, partition: &str) -> u64 {
        self.0.get(partition).map_or(0, |block| block.saturating_add(1))
    }

    pub fn has_new_blocks(&self, part: &PartName) -> bool {
        part.max_block >= self.first_new_block(&part.partition)
    }

    pub fn has_only_new_blocks(&self, part: &PartName) -> bool {
        part.min_block >= self.first_new_block(&part.partition)
    }

    /// At most this many blocks have reached a replica with these parts since.
    pub fn new_blocks(&self, parts: &[Part]) -> u64 {
        let new = parts.iter().filter(|part| part.active && self.has_new_blocks(&part.name));
        let first = |name: &PartName| name.min_block.max(self.first_new_block(&name.partition));
        new.map(|part| part.name.max_block.saturating_sub(first(&part.name)) + 1).sum()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_size(self.0.len());
        for (partition, block) in &self.0 {
            out.put_string(partition);
            out.put_varint(*block);
        }
    }

    pub fn decode(input: &mut Cursor<'_>) -> Result<Self, DecodeError> {
        let count = input.size()?;
        let mark = |_| Ok((input.text()?.to_owned(), input.varint()?));
        (0..count).map(mark).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parts;

    #[test]
    fn only_blocks_above_their_partitions_watermark_are_new() {
        let marks = Watermarks::of(&parts(&[("a_0_4_1", 9), ("a_5_5_0", 1), ("b_7_7_0", 1)]));
        let later = parts(&[("a_0_7_2", 12), ("b_7_7_0_9", 1), ("c_3_3_1", 1)]);
        let has_new = Vec::from_iter(later.iter().map(|part| marks.has_new_blocks(&part.name)));
        assert_eq!((has_new, marks.new_blocks(&later)), (vec![true, false, true], 3));
    }
}
