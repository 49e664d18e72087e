//! A file of rows that have left the journal and are not delivered. `proto/records.md` specifies
//! the bytes.

use std::io;

use weir_columns::{DecodeError, Put};
use weir_journal::Seq;

use crate::atomic_files::{AtomicFiles, checked, with_checksum};
use crate::batch::Batch;
use crate::entry::{Entry, up_to_version};

const VERSION: u8 = 2;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct HeldFile {
    /// The rows are all that is left of the records before `through` in the journal with this id.
    pub journal_id: u64,
    pub through: Seq,
    /// The pending file that counts from this one on. Empty for none.
    pub promotes: String,
    /// The part that must be gone before the rows are sent. Empty for none.
    pub stray_part: String,
    pub records: Vec<Record>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub seq: Seq,
    pub overtaken: bool,
    /// Of all the rows that the record had.
    pub digest: u128,
    pub entry: Entry,
}

impl Record {
    /// These rows of a batch, given in order.
    pub fn of(batch: &Batch, rows: &[usize]) -> Vec<Self> {
        let record = |rows: &[usize]| Self {
            seq: batch.rows[rows[0]].seq,
            overtaken: batch.origin(rows[0]).overtaken,
            digest: batch.origin(rows[0]).digest,
            entry: batch.entry(rows),
        };
        rows.chunk_by(|a, b| batch.rows[*a].seq == batch.rows[*b].seq).map(record).collect()
    }
}

impl HeldFile {
    pub fn read(files: &AtomicFiles, name: &str) -> io::Result<Self> {
        let unreadable = |error| io::Error::other(format!("{}: {error}", files.0.path(name)));
        Self::decode(&files.get(name)?).map_err(unreadable)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![VERSION];
        out.put_u64(self.journal_id);
        out.put_u64(self.through);
        out.put_string(&self.promotes);
        out.put_string(&self.stray_part);
        for Record { seq, overtaken, digest, entry } in &self.records {
            out.put_u64(*seq);
            out.push((*overtaken).into());
            out.extend(digest.to_le_bytes());
            out.put_string(entry.encode());
        }
        with_checksum(out)
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (version, mut input) = up_to_version(checked(bytes)?, VERSION)?;
        let (journal_id, through) = (input.u64()?, input.u64()?);
        let (promotes, stray_part) = (input.text()?.to_owned(), input.text()?.to_owned());
        let mut records = Vec::new();
        while !input.is_empty() {
            let (seq, overtaken) = (input.u64()?, input.u8()? != 0);
            let digest = if version > 1 { u128::from_le_bytes(input.array()?) } else { 0 };
            records.push(Record { seq, overtaken, digest, entry: Entry::decode(input.string()?)? });
        }
        Ok(Self { journal_id, through, promotes, stray_part, records })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_fixture, fixture_v2};

    #[test]
    fn the_fixture_holds_one_overtaken_entry() {
        let entry = Entry::decode(&fixture_v2("entry.bin")).unwrap();
        let mut file = HeldFile {
            journal_id: 77,
            through: 12,
            promotes: "00000000000000a7".into(),
            stray_part: "all_3_3".into(),
            records: vec![Record { seq: 10, overtaken: true, digest: 0, entry }],
        };
        assert_eq!(HeldFile::decode(&fixture_v2("waiting")).unwrap(), file);
        file.records[0].digest = 0xD16E57;
        assert_fixture("waiting-2", &file.encode());
        assert_eq!(HeldFile::decode(&fixture_v2("waiting-2")).unwrap(), file);
    }
}
