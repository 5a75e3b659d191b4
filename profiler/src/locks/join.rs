//! Finds the thread that glibc's `pthread_join` waits for.
//!
//! ```text
//!   struct pthread   ... | tid* | unused | robust_prev | robust_head | ...
//!                        0      4        8             16
//! ```
//!
//! The futex is at `*`. Another futex may hold a tid by chance, so its place must fit the
//! `robust_head` that the kernel has for that thread.

use super::awaited::{Awaited, AwaitedKind};
use super::thread_ids::ThreadIds;
use crate::process::Thread;
use crate::sys::other_thread::robust_list;
use crate::sys::system_call::{FutexOperation, FutexWait};

const TID_TO_ROBUST_HEAD: u64 = 16;

pub fn joined_thread(pid: u32, wait: FutexWait, ids: &mut ThreadIds) -> Option<Awaited> {
    // The kernel's wake-up at a thread's exit is not a private one.
    (!wait.is_private && wait.operation != FutexOperation::LockPi).then_some(())?;
    let joined = ids.in_process(pid, wait.expected)?;
    let tid = joined.tid?;
    let head = Thread { pid, tid }.inspect(move || Ok(robust_list(tid))).ok()??;
    (head.checked_sub(TID_TO_ROBUST_HEAD)? == wait.address).then(|| Awaited {
        may_end_otherwise: wait.has_timeout,
        ..Awaited::new(AwaitedKind::Join, "a thread".into(), vec![joined])
    })
}
