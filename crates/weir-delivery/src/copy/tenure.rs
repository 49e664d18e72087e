//! The file that says that a journal may have a copy. `proto/records.md` specifies the bytes.

use std::io;
use std::sync::Arc;

use weir_columns::{DecodeError, Put};
use weir_journal::Disk;

use super::store::Tenure;
use crate::atomic_files::{AtomicFiles, checked, with_checksum};
use crate::entry::up_to_version;

const VERSION: u8 = 1;
pub(super) const NAME: &str = "copied";

/// It lies in the directory `state`.
pub(crate) struct TenureFile(AtomicFiles);

impl TenureFile {
    pub fn new(state: Arc<dyn Disk>) -> Self {
        Self(AtomicFiles(state))
    }

    pub fn path(&self) -> String {
        self.0.0.path(NAME)
    }

    pub fn read(&self) -> io::Result<Option<Tenure>> {
        if !self.0.0.list()?.iter().any(|name| name == NAME) {
            return Ok(None);
        }
        let unreadable = |error| io::Error::other(format!("{}: {error}", self.path()));
        decode(&self.0.get(NAME)?).map(Some).map_err(unreadable)
    }

    pub fn write(&self, tenure: Option<Tenure>) -> io::Result<()> {
        match tenure {
            Some(tenure) => self.0.put(NAME, &encode(tenure)),
            None => self.0.remove(NAME),
        }
    }
}

fn encode(Tenure { journal_id, epoch }: Tenure) -> Vec<u8> {
    let mut out = vec![VERSION];
    out.put_u64(journal_id);
    out.put_u64(epoch);
    with_checksum(out)
}

fn decode(bytes: &[u8]) -> Result<Tenure, DecodeError> {
    let (_, mut input) = up_to_version(checked(bytes)?, VERSION)?;
    Ok(Tenure { journal_id: input.u64()?, epoch: input.u64()? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_fixture;

    #[test]
    fn the_file_keeps_its_bytes() {
        let tenure = Tenure { journal_id: 0x0102_0304_0506_0708, epoch: 2 };
        assert_fixture("copied", &encode(tenure));
        assert_eq!(decode(&encode(tenure)).unwrap(), tenure);
    }
}
