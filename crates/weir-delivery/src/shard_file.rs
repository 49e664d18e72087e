//! `state/shard`, which says what shard a journal is for. `proto/records.md` specifies the bytes.

use std::io;
use std::sync::Arc;

use weir_columns::{DecodeError, Put};
use weir_journal::Disk;

use crate::atomic_files::{AtomicFiles, checked, with_checksum};
use crate::entry::versioned;

const NAME: &str = "shard";
const VERSION: u8 = 1;

/// A shard, as `system.clusters` has listed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardAddress {
    pub cluster: String,
    pub number: u32,
    /// Each replica's host and native port.
    pub replicas: Vec<(String, u16)>,
}

impl ShardAddress {
    /// `None` for a journal that is for the configured replicas. It blocks.
    pub fn read(state: Arc<dyn Disk>) -> io::Result<Option<Self>> {
        let path = state.path(NAME);
        let damaged = |error| io::Error::other(format!("{path}: {error}"));
        match AtomicFiles(state).get(NAME) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Self::decode(&bytes?).map(Some).map_err(damaged),
        }
    }

    /// Call before the journal is opened. It blocks.
    pub fn write(&self, state: Arc<dyn Disk>) -> io::Result<()> {
        AtomicFiles(state).put(NAME, &self.encode())
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = vec![VERSION];
        out.put_string(&self.cluster);
        out.put_size(self.number as usize);
        out.put_size(self.replicas.len());
        for (host, port) in &self.replicas {
            out.put_string(host);
            out.put_size(usize::from(*port));
        }
        with_checksum(out)
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let input = &mut versioned(checked(bytes)?, VERSION)?;
        let (cluster, number, count) =
            (input.text()?.to_owned(), input.size()? as u32, input.size()?);
        let replica = |_| Ok((input.text()?.to_owned(), input.size()? as u16));
        let replicas = (0..count).map(replica).collect::<Result<_, DecodeError>>()?;
        Ok(Self { cluster, number, replicas })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_bytes() {
        let address =
            ShardAddress { cluster: "c".into(), number: 2, replicas: vec![("h".into(), 9000)] };
        let stored = with_checksum(b"\x01\x01c\x02\x01\x01h\xa8\x46".to_vec());
        assert_eq!(address.encode(), stored);
        assert_eq!(ShardAddress::decode(&stored).unwrap(), address);
        assert!(ShardAddress::decode(&stored[1..]).is_err());
    }
}
