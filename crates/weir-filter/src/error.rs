//! Why the filter gave no answer.

/// Why the store gave no answer. The call may have taken effect, and is always safe to repeat.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the Redis settings are not usable: {0}")]
    Options(String),
    #[error("the filter's store at {address} failed: {reason}")]
    Store { address: String, reason: String },
}
