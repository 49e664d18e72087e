//! One module for each command.

pub mod dead_letters;
pub mod journal;
pub mod serve;
