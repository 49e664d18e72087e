//! The rows that a step is about to put in place of stored ones. `proto/records.md` specifies the
//! bytes.

use std::sync::Arc;

use weir_columns::native::Framing;
use weir_columns::{Block, DecodeError, Put, native};

use crate::conditions::Conditions;
use crate::entry::versioned;

const VERSION: u8 = 1;

#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::keyed) struct Intent {
    /// Whether a new row may equal the old one, so that finding it does not show that it was stored.
    pub is_ambiguous: bool,
    /// The keys that get no new row.
    pub removed: Block,
    pub rows: Vec<(Block, Arc<Conditions>)>,
}

impl Intent {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.rows.iter().map(|(block, _)| block).chain([&self.removed])
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![VERSION, self.is_ambiguous.into()];
        native::write_block(&self.removed, Framing::Stored, &mut out);
        for (block, conditions) in &self.rows {
            out.put_string(conditions.as_bytes());
            native::write_block(block, Framing::Stored, &mut out);
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let input = &mut versioned(bytes, VERSION)?;
        let (is_ambiguous, removed) =
            (input.u8()? != 0, native::read_block(input, Framing::Stored)?);
        let mut rows = Vec::new();
        while !input.is_empty() {
            let conditions = Arc::new(Conditions::decode(input.string()?)?);
            rows.push((native::read_block(input, Framing::Stored)?, conditions));
        }
        Ok(Self { is_ambiguous, removed, rows })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::entry::Entry;
    use crate::testing::{assert_fixture, fixture_v2};

    #[test]
    fn the_fixture_replaces_some_rows_and_removes_one() {
        let Entry { mut rows, conditions, .. } = Entry::decode(&fixture_v2("entry.bin")).unwrap();
        let block = rows.shapes.remove(0);
        let intent = Intent {
            is_ambiguous: true,
            removed: block.take(&[0]),
            rows: vec![(block, conditions)],
        };
        assert_fixture("intent.bin", &intent.encode());
        assert_eq!(Intent::decode(&fixture_v2("intent.bin")).unwrap(), intent);
    }
}
