//! The keys of cached answers.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

/// A keyed hash of everything that the answer depends on. It may cover a password.
pub type Key = blake3::Hash;

/// Builds a [`Key`] from parts that cannot run into each other.
pub struct KeyBuilder(blake3::Hasher);

impl KeyBuilder {
    /// The hash is keyed anew in each process, so a key in a memory dump is no password hash.
    pub fn new() -> Self {
        static SECRET: LazyLock<[u8; 32]> =
            LazyLock::new(|| std::array::from_fn(|at| RandomState::new().hash_one(at) as u8));
        Self(blake3::Hasher::new_keyed(&SECRET))
    }

    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        let part = part.as_ref();
        // Most parts are short names, and each 64 bytes cost a round of hashing.
        match u8::try_from(part.len()) {
            Ok(length) if length < u8::MAX => self.0.update(&[length]),
            _ => self.0.update(&[u8::MAX]).update(&part.len().to_le_bytes()),
        };
        self.0.update(part);
        self
    }

    pub fn finish(&self) -> Key {
        self.0.finalize()
    }
}
