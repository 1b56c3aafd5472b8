//! Keeps the memory that a process holds near the memory that it uses.

/// Call it before any thread starts.
///
/// glibc gives threads heaps of their own, and each keeps its largest buffers for good. With
/// merges that move from thread to thread, that more than doubles the peak.
pub fn use_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "no safe crate has this call")]
    // SAFETY: it takes two numbers, and changes a setting under the allocator's own lock.
    let _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}
