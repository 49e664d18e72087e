//! The handle that all tables share.

use std::sync::Arc;
use std::time::Duration;

use crate::backend::{Backend, bounded};
use crate::memory::Memory;
use crate::redis::Redis;
use crate::{Error, Filter};

/// Keeps a call short, since Redis serves nobody else meanwhile.
const ENTRIES_PER_CALL: usize = 512;

/// Where fingerprints are kept. Clones share it.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    memory: Option<Arc<Memory>>,
}

impl Store {
    /// A store in this process, which evicts what was used least recently to stay within budget.
    pub fn memory(bytes_max: usize) -> Store {
        let memory = Arc::new(Memory::new(bytes_max));
        Store { backend: memory.clone(), memory: Some(memory) }
    }

    /// A store in Redis, whose keys all start with `namespace`. Connects on first use.
    pub fn redis(url: &str, namespace: &str) -> Result<Store, Error> {
        Ok(Store { backend: Arc::new(Redis::new(url, namespace)?), memory: None })
    }

    /// One instance's view of a table's slices.
    pub fn filter(&self, table: &str, mirror_bytes_max: usize) -> Filter {
        Filter::new(self.backend.clone(), table, mirror_bytes_max)
    }

    /// Sets each id's value for `ttl` unless it has one, and returns the value that stands.
    pub async fn remember(
        &self,
        table: &str,
        entries: &[([u8; 16], Vec<u8>)],
        ttl: Duration,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let mut standing = Vec::with_capacity(entries.len());
        for chunk in entries.chunks(ENTRIES_PER_CALL) {
            standing.extend(self.backend.remember(table, chunk, bounded(ttl)).await?);
        }
        Ok(standing)
    }

    /// For simulators: empties a memory store, as FLUSHALL would. Does nothing to Redis.
    pub fn lose_all(&self) {
        if let Some(memory) = &self.memory {
            memory.lose_all();
        }
    }

    /// For simulators: while down, a memory store fails every call. Does nothing to Redis.
    pub fn set_down(&self, down: bool) {
        if let Some(memory) = &self.memory {
            memory.set_down(down);
        }
    }
}
