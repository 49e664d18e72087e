//! Keeps glibc from holding on to freed memory. Other C libraries need no tuning.

/// Applies each setting whose environment variable the operator has not set. Call it before any
/// thread starts, since glibc fixes the number of arenas when it creates the second.
#[cfg(target_env = "gnu")]
pub fn configure() {
    let settings = [
        // glibc gives threads arenas of their own, and reuses what is freed in one for no other.
        // Batches move between threads, so weir would keep several times its budget resident.
        ("MALLOC_ARENA_MAX", libc::M_ARENA_MAX, 2),
        // Left alone, this rises to the largest buffer freed. Large bodies then leave holes in the
        // heap, as much again as is in use.
        ("MALLOC_MMAP_THRESHOLD_", libc::M_MMAP_THRESHOLD, 1 << 20),
        // The most that glibc chooses itself. Fixing the other leaves this at 128 KiB, and each
        // batch would fault its pages in anew.
        ("MALLOC_TRIM_THRESHOLD_", libc::M_TRIM_THRESHOLD, 64 << 20),
    ];
    for (variable, parameter, value) in settings {
        // SAFETY: `mallopt` takes two integers, and no other thread allocates yet.
        #[expect(unsafe_code, reason = "std has no call for this")]
        if std::env::var_os(variable).is_none() && unsafe { libc::mallopt(parameter, value) } == 0 {
            tracing::warn!("set {variable}={value}, or weir may pass [limits] memory");
        }
    }
}

#[cfg(not(target_env = "gnu"))]
pub fn configure() {}
