//! Why Redis gave no answer.

/// After an error, the call may have taken effect.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the Redis settings are not usable: {0}")]
    Options(String),
    #[error("Redis at {address} failed: {reason}")]
    Store { address: String, reason: String },
}
