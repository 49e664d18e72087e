//! The handle that all tables share.

use std::sync::Arc;
use std::time::Duration;

use weir_redis::{Error, Probe, RedisOptions};

use crate::backend::{Backend, bounded};
use crate::filter::Filter;
use crate::memory::Memory;
use crate::mirrors::Mirrors;
use crate::redis::Redis;

/// Keeps a call short, since Redis serves nobody else meanwhile.
const ENTRIES_PER_CALL: usize = 512;

/// Where fingerprints are kept. Clones share it.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    memory: Option<Arc<Memory>>,
    mirrors: Arc<Mirrors>,
}

impl Store {
    /// A store in this process, which evicts what was used least recently to stay within budget.
    pub fn memory(bytes_max: usize) -> Store {
        let memory = Arc::new(Memory::new(bytes_max));
        Store { backend: memory.clone(), memory: Some(memory), mirrors: Arc::default() }
    }

    /// A store in Redis. It connects on first use.
    pub fn redis_with(options: &RedisOptions) -> Result<Store, Error> {
        Ok(Store { backend: Arc::new(Redis::new(options)?), memory: None, mirrors: Arc::default() })
    }

    /// A store in the Redis at one URL, whose keys all start with `namespace`.
    pub fn redis(url: &str, namespace: &str) -> Result<Store, Error> {
        let (urls, namespace) = (vec![url.to_owned()], namespace.to_owned());
        Self::redis_with(&RedisOptions { urls, namespace, ..RedisOptions::default() })
    }

    /// One instance's view of a table's slices. `mirror_bytes_max` bounds the mirrors of all this
    /// store's filters together: the least recently used go first, whichever table they are of.
    pub fn filter(&self, table: &str, mirror_bytes_max: usize) -> Filter {
        Filter::new(self.backend.clone(), table, self.mirrors.clone(), mirror_bytes_max)
    }

    /// What the mirrors of all its filters take, at most.
    pub fn mirror_bytes(&self) -> usize {
        self.mirrors.bytes()
    }

    /// Tries every command that weir needs, on keys of its own, and describes the server.
    /// `None` for a store in this process.
    pub async fn probe(&self) -> Result<Option<Probe>, Error> {
        self.backend.probe().await
    }

    /// Marks the namespace as serving `purpose`, for good, unless it is marked already. Returns
    /// the purpose that stands. A store in this process is shared with nobody, and always agrees.
    pub async fn claim_purpose(&self, purpose: &str) -> Result<String, Error> {
        self.backend.claim_purpose(purpose).await
    }

    /// Sets each id's value for `ttl` unless it has one, and returns the value that stands. An
    /// empty value only reads.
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
