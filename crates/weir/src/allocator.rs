//! Keeps the C library from holding on to freed memory.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

const SETTINGS: [(&str, usize); 3] = [
    // glibc gives threads arenas of their own, and reuses what is freed in one for no other.
    // Batches move between threads, so weir would keep several times its budget resident.
    ("MALLOC_ARENA_MAX", 2),
    // Left alone, this rises to the largest buffer freed. Large bodies then leave holes in the
    // heap, as much again as is in use.
    ("MALLOC_MMAP_THRESHOLD_", 1 << 20),
    // The most that glibc chooses itself. Fixing the other leaves this at 128 KiB, and each batch
    // would fault its pages in anew.
    ("MALLOC_TRIM_THRESHOLD_", 64 << 20),
];

/// The settings are read when a program starts, so this starts the program again, as the same
/// process, with those that the operator has not set.
pub fn configure() {
    let unset = SETTINGS.into_iter().filter(|(name, _)| env::var_os(name).is_none());
    let unset = Vec::from_iter(unset.map(|(name, value)| (name, value.to_string())));
    if !cfg!(target_env = "gnu") || unset.is_empty() {
        return;
    }
    let mut arguments = env::args_os();
    let error = env::current_exe().map(|program| {
        let name = arguments.next().unwrap_or_default();
        Command::new(program).arg0(name).args(arguments).envs(unset.clone()).exec()
    });
    let error = error.unwrap_or_else(|error| error);
    for (name, value) in unset {
        tracing::warn!("set {name}={value}, or weir may pass [limits] memory: {error}");
    }
}
