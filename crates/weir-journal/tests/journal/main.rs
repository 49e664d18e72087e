//! The journal through its public interface.

mod basics;
mod directory;
mod faults;
mod model;
mod recovery;
mod salvage;
mod support;
