//! Keeps a copy of a table's directory in Redis, which another instance can adopt.
//! `proto/adoption.pml` models this, and `proto/redis.md` specifies the keys.
//!
//! The journal's records are copied as they come. Everything else goes in *checkpoints*, each of
//! which is atomic and shows the directory as it was between two steps of the worker. The worker
//! writes one before anything leaves for ClickHouse. So an heir finds what a restart would have
//! found, and an owner whose journal was adopted can send no more.

mod copier;
mod files;
mod restore;
mod store;
mod tenure;
mod upload;

pub(crate) use self::copier::{Admission, Copier};
pub(crate) use self::files::CopiedFiles;
pub use self::restore::restore;
pub use self::store::{
    Change, Contents, Copies, CopyError, CopyStore, LOGS, LogChange, Restart, Room, Tenure,
};
pub(crate) use self::tenure::TenureFile;
