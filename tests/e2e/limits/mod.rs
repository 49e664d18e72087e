//! Limits, and INSERTs of any size.

mod each;
mod large;
mod memory;
mod stage;
