//! Sets up the C library's allocator for large buffers that move between threads.

/// Call it before any thread starts.
///
/// glibc gives threads heaps of their own, and each keeps its largest buffers for good. With
/// merges that move from thread to thread, that more than doubles the peak. It also hands a large
/// buffer back to the system at once, so that the next pays for a fault on every page.
pub fn set_up_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, value) in [
        (libc::M_ARENA_MAX, 1),
        (libc::M_MMAP_THRESHOLD, 32 << 20),
        (libc::M_TRIM_THRESHOLD, 256 << 20),
    ] {
        #[expect(unsafe_code, reason = "no safe crate has this call")]
        // SAFETY: it takes two numbers, and changes a setting under the allocator's own lock.
        let _ = unsafe { libc::mallopt(setting, value) };
    }
}
