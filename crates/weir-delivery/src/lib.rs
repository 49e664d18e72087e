//! Batching and the delivery attempt.
