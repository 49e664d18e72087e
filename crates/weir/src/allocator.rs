//! Keeps the C library from holding on to freed memory.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

const ARENAS: &str = "MALLOC_ARENA_MAX";

/// glibc gives threads arenas of their own, and reuses what is freed in one for no other. Batches
/// move between threads, so weir would keep several times its budget resident. The limit is read
/// when a program starts, so this starts the program again, as the same process.
pub fn limit_arenas() {
    if !cfg!(target_env = "gnu") || env::var_os(ARENAS).is_some() {
        return;
    }
    let mut arguments = env::args_os();
    let error = env::current_exe().map(|program| {
        let name = arguments.next().unwrap_or_default();
        Command::new(program).arg0(name).args(arguments).env(ARENAS, "2").exec()
    });
    let error = error.unwrap_or_else(|error| error);
    tracing::warn!("set {ARENAS}=2, or weir may pass [limits] memory: {error}");
}
