//! The keys of cached answers.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use weir_columns::Put;

/// A keyed hash of everything that the answer depends on. It may cover a password.
pub type Key = blake3::Hash;

/// Builds a [`Key`] from parts that cannot run into each other.
pub struct KeyBuilder(Vec<u8>);

impl Default for KeyBuilder {
    fn default() -> Self {
        const USUAL_BYTES: usize = 768;
        Self(Vec::with_capacity(USUAL_BYTES))
    }
}

impl KeyBuilder {
    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        self.0.put_string(part);
        self
    }

    pub fn finish(&self) -> Key {
        digest(&self.0)
    }
}

/// The hash is keyed anew in each process, so a key in a memory dump is no password hash.
pub fn digest(bytes: &[u8]) -> Key {
    static SECRET: LazyLock<[u8; 32]> =
        LazyLock::new(|| std::array::from_fn(|at| RandomState::new().hash_one(at) as u8));
    blake3::keyed_hash(&SECRET, bytes)
}
