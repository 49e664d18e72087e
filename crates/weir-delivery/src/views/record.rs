//! Rows about which the views may be wrong, as they are stored. `proto/records.md` specifies the
//! bytes.

use bytes::Bytes;
use weir_columns::native::Framing;
use weir_columns::{Block, Cursor, DecodeError, Put, native};
use weir_views::DoubtKind;
use xxhash_rust::xxh3::xxh3_64;

use crate::atomic_files::{checked, with_checksum};
use crate::entry::versioned;
use crate::log::LogRecord;

const VERSION: u8 = 1;
const KINDS: [DoubtKind; 4] =
    [DoubtKind::Sent, DoubtKind::Refused, DoubtKind::Superseded, DoubtKind::Resent];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ViewRecord {
    pub kind: DoubtKind,
    pub written_ms: u64,
    /// As `system.parts` spells them.
    pub partitions: Vec<String>,
    /// The table's columns whose values cannot be worked out from `rows`.
    pub omitted: Vec<String>,
    pub rows: Block,
}

impl ViewRecord {
    /// For each row, a hash of its values.
    pub fn row_hashes(&self) -> impl Iterator<Item = u64> {
        let mut bytes = Vec::new();
        (0..self.rows.rows()).map(move |row| {
            bytes.clear();
            self.rows.columns.iter().for_each(|column| column.write_cell(row, &mut bytes));
            xxh3_64(&bytes)
        })
    }
}

impl LogRecord for ViewRecord {
    const LOG_NAME: &str = "a record of rows for the views";

    fn encode(&self) -> Bytes {
        let kind = KINDS.iter().position(|kind| *kind == self.kind).unwrap_or(0);
        let mut out = vec![VERSION, kind as u8];
        out.put_u64(self.written_ms);
        for names in [&self.partitions, &self.omitted] {
            out.put_size(names.len());
            names.iter().for_each(|name| out.put_string(name));
        }
        native::write_block(&self.rows, Framing::Stored, &mut out);
        with_checksum(out).into()
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let input = &mut versioned(checked(bytes)?, VERSION)?;
        let kind =
            *KINDS.get(usize::from(input.u8()?)).ok_or(DecodeError::invalid("an unknown kind"))?;
        let names = |input: &mut Cursor<'_>| -> Result<Vec<String>, DecodeError> {
            (0..input.size()?).map(|_| Ok(input.text()?.to_owned())).collect()
        };
        let (written_ms, partitions, omitted) = (input.u64()?, names(input)?, names(input)?);
        Ok(Self {
            kind,
            written_ms,
            partitions,
            omitted,
            rows: native::read_block(input, Framing::Stored)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{NOW_MS, assert_fixture, fixture_v2, notes};

    #[test]
    fn the_fixture_is_read() {
        let record = ViewRecord {
            kind: DoubtKind::Superseded,
            written_ms: NOW_MS,
            partitions: vec!["202701".into()],
            omitted: vec!["seen".into()],
            rows: notes(&[(1, "a"), (3, "c")]),
        };
        assert_fixture("0000000000000007.rows", &record.encode());
        assert_eq!(ViewRecord::decode(&fixture_v2("0000000000000007.rows")).unwrap(), record);
    }
}
