//! Decides from what the replicas show whether an INSERT that has ended stored its block. No I/O.
//!
//! The block lies in one partition, so it became one part or none. That part has a block number
//! above the watermark, which tells it from earlier INSERTs of the same rows.

use weir_upstream::{Part, PartName, TableInfo};

use crate::parts::{Watermarks, is_committed};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    Stored,
    NotStored,
    /// One replica alone shows the rows, in this part.
    Uncommitted(PartName),
    Unknown,
}

/// For each replica and each row of the block, the parts that show it.
pub(super) type PartsByRow = Vec<Vec<Vec<PartName>>>;

pub(super) struct Evidence<'a> {
    pub table: &'a TableInfo,
    pub rows: usize,
    pub copies: usize,
    /// `None` if they were not noted.
    pub watermarks: Option<&'a Watermarks>,
    /// Of all replicas. `None` if weir may not see them.
    pub parts: Option<Vec<Part>>,
    /// By all columns that can be searched.
    pub whole_rows: Option<PartsByRow>,
    /// By the columns that survive merges, where merges combine rows.
    pub surviving: Option<PartsByRow>,
}

impl Evidence<'_> {
    /// False only if it is sure that nothing has been written since.
    pub fn has_new_parts(&self) -> bool {
        self.parts.as_ref().is_none_or(|parts| parts.iter().any(|part| self.is_new(&part.name)))
    }

    pub fn finding(&self) -> Finding {
        let new_parts = self.parts.iter().flatten().filter(|part| self.is_new(&part.name));
        let new_parts: Vec<_> = new_parts.collect();
        let is_missing = |seen: &PartsByRow, row: usize| {
            self.new_parts_of(seen, row).all(|parts| parts.is_empty())
        };
        let surviving = if self.table.combines_rows() { &self.surviving } else { &self.whole_rows };
        if let Some(seen) = surviving.as_ref().filter(|_| !self.table.has_ttl)
            && (0..self.rows).any(|row| is_missing(seen, row))
        {
            return Finding::NotStored;
        }
        let Some(seen) = self
            .whole_rows
            .as_ref()
            .filter(|seen| (0..self.rows).all(|row| !is_missing(seen, row)))
        else {
            return self.without_whole_rows(&new_parts);
        };
        let lone = (0..self.rows).find(|row| !self.is_committed(seen, *row));
        match lone.and_then(|row| self.new_parts_of(seen, row).flatten().next()) {
            Some(part) => Finding::Uncommitted(part),
            None if self.is_own_part_among(seen, &new_parts) => Finding::Stored,
            None => Finding::Unknown,
        }
    }

    /// No block becomes a part with more rows than it has.
    fn without_whole_rows(&self, new_parts: &[&Part]) -> Finding {
        let is_other = |part: &&Part| !part.name.is_merged() && part.rows > self.rows as u64;
        match self.parts.is_some() && new_parts.iter().all(is_other) {
            true => Finding::NotStored,
            false => Finding::Unknown,
        }
    }

    fn is_new(&self, part: &PartName) -> bool {
        self.watermarks.is_none_or(|marks| marks.has_new_blocks(part))
    }

    fn new_parts_of<'b>(
        &'b self,
        seen: &'b PartsByRow,
        row: usize,
    ) -> impl Iterator<Item = Vec<PartName>> + 'b {
        seen.iter().map(move |replica| {
            replica[row].iter().filter(|part| self.is_new(part)).cloned().collect()
        })
    }

    fn is_committed(&self, seen: &PartsByRow, row: usize) -> bool {
        let holders = self.new_parts_of(seen, row).filter(|parts| !parts.is_empty()).count();
        self.copies == 1 || (holders >= self.copies && is_committed(self.new_parts_of(seen, row)))
    }

    /// A part that merged new blocks with old ones may have the rows from the old ones. It counts
    /// only if one of the new blocks had just as many rows.
    fn is_own_part_among(&self, seen: &PartsByRow, new_parts: &[&Part]) -> bool {
        let (Some(marks), rows) = (self.watermarks, self.rows as u64) else { return false };
        let shows_all = |holder: &PartName| {
            (0..self.rows).all(|row| seen.iter().any(|replica| replica[row].contains(holder)))
        };
        let holders: Vec<_> = self.new_parts_of(seen, 0).flatten().filter(shows_all).collect();
        let lies_in = |part: &PartName, holder: &PartName| {
            part.partition == holder.partition
                && (holder.min_block..=holder.max_block).contains(&part.min_block)
        };
        new_parts.iter().any(|Part { name, rows: size, .. }| match name.is_merged() {
            true => *size >= rows && marks.has_only_new_blocks(name) && holders.contains(name),
            false => *size == rows && holders.iter().any(|holder| lies_in(name, holder)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Finding::{NotStored, Stored, Uncommitted, Unknown};
    use super::*;
    use crate::testing::{parts, table};

    /// For a block of two rows, sent after block 4. Each replica shows both in the part named for
    /// it.
    fn finding(engine: &str, now: &[(&str, u64)], shown_in: &[&str]) -> Finding {
        let marks = Watermarks::of(&parts(&[("all_0_4_1", 9)]));
        let replica = |name: &&str| vec![Vec::from_iter(PartName::parse(name.as_bytes())); 2];
        let evidence = Evidence {
            table: &table(engine, &["id"], "", "id"),
            rows: 2,
            copies: shown_in.len().min(2),
            watermarks: Some(&marks),
            parts: Some(parts(now)),
            whole_rows: Some(shown_in.iter().map(replica).collect()),
            surviving: None,
        };
        evidence.finding()
    }

    #[test]
    fn the_same_rows_from_an_earlier_insert_prove_nothing() {
        assert_eq!(finding("MergeTree", &[("all_0_4_1", 9)], &["all_0_4_1"]), NotStored);
        assert_eq!(finding("MergeTree", &[("all_5_5_0", 2)], &["all_0_4_1"]), NotStored);
        assert_eq!(
            finding("MergeTree", &[("all_0_5_2", 12), ("all_5_5_0", 3)], &["all_0_5_2"]),
            Unknown
        );
    }

    #[test]
    fn a_new_part_of_the_blocks_size_with_its_rows_is_the_block() {
        assert_eq!(finding("MergeTree", &[("all_5_5_0", 2)], &["all_5_5_0"]), Stored);
        assert_eq!(
            finding("MergeTree", &[("all_0_5_2", 11), ("all_5_5_0", 2)], &["all_0_5_2"]),
            Stored
        );
    }

    #[test]
    fn a_part_on_one_replica_is_not_committed_whatever_its_level() {
        let lone = Uncommitted(PartName::parse(b"all_5_5_1").unwrap());
        assert_eq!(finding("SummingMergeTree", &[("all_5_5_1", 2)], &["all_5_5_1", "", ""]), lone);
        assert_eq!(
            finding("SummingMergeTree", &[("all_5_5_1", 2)], &["all_5_5_1", "all_5_5_1", ""]),
            Stored
        );
    }

    #[test]
    fn rows_that_a_merge_may_have_summed_cannot_be_told() {
        assert_eq!(finding("SummingMergeTree", &[("all_0_5_2", 9)], &[""]), Unknown);
    }
}
