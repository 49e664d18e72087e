//! Long work inside a task.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs work that takes long enough to hold up other tasks: a sort, an fsync.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
