//! Settings of the C library's allocator.

/// Stops glibc from raising the size above which it returns freed blocks, as it does after the first
/// large one. That costs page faults, and saves a long run a tenth of its memory.
#[allow(unsafe_code, reason = "no safe crate wraps mallopt")]
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes two integers, and holds the allocator's lock while it sets them.
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 64 << 10);
    }
}

/// Returns the pages of small blocks too, which glibc keeps while any block after them is in use.
#[allow(unsafe_code, reason = "no safe crate wraps malloc_trim")]
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes an integer, and holds each arena's lock while it works on that.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
