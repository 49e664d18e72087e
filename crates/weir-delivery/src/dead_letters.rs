//! Acknowledged rows that could not be stored. `proto/records.md` specifies the bytes.

use std::io;
use std::sync::Arc;

use weir_columns::native::Framing;
use weir_columns::{Block, DecodeError, Put, native};
use weir_journal::Disk;

use crate::atomic_files::{AtomicFiles, checked, with_checksum};
use crate::conditions::Conditions;
use crate::entry::up_to_version;
use crate::rare_files::RareFiles;

const VERSION: u8 = 2;
const SUFFIX: &str = ".letter";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    pub written_ms: u64,
    pub reason: String,
    pub conditions: Arc<Conditions>,
    pub rows: Block,
}

impl DeadLetter {
    fn encode(&self) -> Vec<u8> {
        let mut out = vec![VERSION];
        out.put_u64(self.written_ms);
        out.put_string(&self.reason);
        out.put_string(self.conditions.as_bytes());
        native::write_block(&self.rows, Framing::Stored, &mut out);
        with_checksum(out)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (version, mut input) = up_to_version(checked(bytes)?, VERSION)?;
        let (written_ms, reason) = (input.u64()?, input.text()?.to_owned());
        let conditions = Conditions::decode(if version == 1 { &[] } else { input.string()? })?;
        let rows = native::read_block(&mut input, Framing::Stored)?;
        Ok(Self { written_ms, reason, conditions: Arc::new(conditions), rows })
    }
}

/// One table's dead letters, a file each. Reading them needs no lock.
pub struct DeadLetters {
    files: AtomicFiles,
    rare: RareFiles,
}

impl DeadLetters {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { files: AtomicFiles(disk), rare: RareFiles::default() }
    }

    /// Oldest first.
    pub fn ids(&self) -> io::Result<Vec<String>> {
        self.files.list(SUFFIX)
    }

    /// For the status. It can be late to see a file that was put there by hand.
    pub fn count(&self) -> io::Result<usize> {
        self.rare.list(|| self.ids()).map(|ids| ids.len())
    }

    pub fn read(&self, id: &str) -> io::Result<DeadLetter> {
        DeadLetter::decode(&self.export(id)?).map_err(io::Error::other)
    }

    /// The letter's file, for [`DeadLetter::decode`].
    pub fn export(&self, id: &str) -> io::Result<Vec<u8>> {
        self.files.get(&format!("{id}{SUFFIX}"))
    }

    pub(crate) fn import(&self, id: &str, file: &[u8]) -> io::Result<()> {
        self.rare.add(|| self.files.put(&format!("{id}{SUFFIX}"), file))
    }

    /// `id` is one of [`Self::ids`].
    pub fn remove(&self, id: &str) -> io::Result<()> {
        self.files.remove(&format!("{id}{SUFFIX}"))
    }

    /// Returns the letter's id once it is durable.
    pub(crate) fn write(&self, letter: &DeadLetter) -> io::Result<String> {
        let id = format!("{:013}-{:016x}", letter.written_ms, self.files.0.random());
        self.import(&id, &letter.encode())?;
        Ok(id)
    }
}

#[cfg(test)]
mod tests {
    use weir_journal::MemoryDisk;

    use super::*;
    use crate::testing::{NOW_MS, assert_fixture, conditions, fixture, fixture_v2, notes};

    const ID: &str = "1800000000000-00000000000000a7";

    #[test]
    fn the_fixture_is_listed_and_read() {
        let (dead_letters, name) =
            (DeadLetters::new(Arc::new(MemoryDisk::new(0))), [ID, SUFFIX].concat());
        dead_letters.files.put(&name, &fixture(&name)).unwrap();
        let reason = "Code: 469. DB::Exception: Constraint is violated".into();
        let letter = DeadLetter {
            written_ms: NOW_MS,
            reason,
            conditions: Arc::default(),
            rows: notes(&[(1, "a"), (3, "c")]),
        };
        assert_eq!(dead_letters.ids().unwrap(), [ID]);
        assert_eq!(dead_letters.read(ID).unwrap(), letter);
        let letter = DeadLetter { conditions: conditions(), ..letter };
        assert_fixture(&name, &letter.encode());
        assert_eq!(DeadLetter::decode(&fixture_v2(&name)).unwrap(), letter);
    }

    #[test]
    fn any_changed_byte_is_noticed() {
        let whole = fixture(&[ID, SUFFIX].concat());
        for at in 0..whole.len() {
            let mut bytes = whole.clone();
            bytes[at] ^= 4;
            assert!(DeadLetter::decode(&bytes).is_err(), "byte {at}");
        }
    }
}
