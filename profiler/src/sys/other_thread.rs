//! What the kernel tells of another thread through system calls, as `/proc` lacks it.

#![expect(unsafe_code, reason = "rustix has neither `kcmp` nor `get_robust_list`")]

use std::cmp::Ordering;

use nix::libc::{self, c_long};

const KCMP_FILE: c_long = 0;
const KCMP_FILES: c_long = 2;

/// Equal if two threads' descriptors are of one open file. None if the kernel does not say.
pub fn compare_open_files(tids: [u32; 2], descriptors: [u32; 2]) -> Option<Ordering> {
    kcmp(tids, KCMP_FILE, descriptors)
}

/// Equal if two threads have one table of descriptors. None if the kernel does not say.
pub fn compare_descriptor_tables(tids: [u32; 2]) -> Option<Ordering> {
    kcmp(tids, KCMP_FILES, [0; 2])
}

/// The address that the thread has registered as the head of its robust mutexes.
pub fn robust_list(tid: u32) -> Option<u64> {
    let (mut head, mut bytes) = (0_u64, 0_usize);
    // SAFETY: the kernel writes one word through each pointer, and both are to live words.
    let result = unsafe {
        libc::syscall(libc::SYS_get_robust_list, c_long::from(tid), &raw mut head, &raw mut bytes)
    };
    (result == 0).then_some(head)
}

fn kcmp(tids: [u32; 2], kind: c_long, indices: [u32; 2]) -> Option<Ordering> {
    let ([one, other], [first, second]) = (tids.map(c_long::from), indices.map(c_long::from));
    // SAFETY: no argument is a pointer for these kinds.
    match unsafe { libc::syscall(libc::SYS_kcmp, one, other, kind, first, second) } {
        0 => Some(Ordering::Equal),
        1 => Some(Ordering::Less),
        2 => Some(Ordering::Greater),
        _ => None,
    }
}
