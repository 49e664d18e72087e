//! Limits, and INSERTs of any size.
