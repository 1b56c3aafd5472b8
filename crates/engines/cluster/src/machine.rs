//! How much this machine can hold.

use caligo_report::{Result, fail, size};

#[cfg(target_os = "linux")]
pub fn memory_of_machine() -> u64 {
    let system = rustix::system::sysinfo();
    let installed = (system.totalram as u128 * u128::from(system.mem_unit)) as u64;
    // A container's limit, if it has one.
    let limit = std::fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    installed.min(limit.trim().parse().unwrap_or(u64::MAX))
}

#[cfg(not(target_os = "linux"))]
pub fn memory_of_machine() -> u64 {
    u64::MAX
}

/// Refuses slots that this machine could never hold.
pub fn check_memory(bytes: u64) -> Result<()> {
    if bytes > memory_of_machine() {
        let (needed, memory) = (size(bytes), size(memory_of_machine()));
        fail!(
            TooLarge,
            "this needs {needed} of memory, and the node has {memory}; use a smaller capacity, or more shards on more nodes"
        );
    }
    Ok(())
}
