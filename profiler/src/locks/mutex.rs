//! Reads the owner out of a pthread mutex.
//!
//! ```text
//!   glibc   | lock* | count | owner   | users | kind | spins | previous | next |
//!   musl    | kind  | lock* | waiters | ...          | count | previous | next |
//!           0       4       8         12      16     20      24         32     40
//! ```
//!
//! The futex is at `*`. Many other things are futexes too, so the call and every field must fit.

use profiler_common::Memory;

use crate::sys::procfs::MAX_TID;
use crate::sys::system_call::{FutexOperation, FutexWait};

/// A glibc lock that is held, and that some thread waits for.
const CONTENDED: u32 = 2;
/// The kernel's `FUTEX_WAITERS` and `FUTEX_TID_MASK`, for a word that holds its owner.
const WAITERS: u32 = 1 << 31;
const TID_MASK: u32 = (1 << 30) - 1;

/// Both libraries keep normal, recursive and error-checking in the lowest bits of the kind.
const TYPE_MASK: u32 = 3;
const RECURSIVE: u32 = 1;
const ERROR_CHECKING: u32 = 2;
const SHARED: u32 = 128;
const GLIBC_ROBUST: u32 = 16;
const GLIBC_ELISION_FLAGS: u32 = 256 | 512;
const MUSL_ROBUST: u32 = 4;

#[derive(Debug, PartialEq, Eq)]
pub struct HeldMutex {
    pub address: u64,
    /// As the owner's own PID namespace numbers it.
    pub owner: u32,
    /// Whether the C library lets any thread unlock the mutex.
    pub is_unchecked: bool,
}

/// None unless the futex is proved to be a mutex with an owner. `is_c_library_call` is only asked then.
pub fn held_mutex(
    wait: FutexWait,
    memory: &(impl Memory + ?Sized),
    is_c_library_call: impl FnOnce() -> bool,
) -> Option<HeldMutex> {
    let mutex = match wait.operation {
        // The kernel itself defines what the word of such a futex means.
        FutexOperation::LockPi => {
            let owner = memory.read::<u32>(wait.address)? & TID_MASK;
            HeldMutex { address: wait.address, owner, is_unchecked: false }
        }
        // Without a time-out, glibc only waits so for a condition, a semaphore or a thread.
        FutexOperation::WaitBitset if !wait.has_timeout => return None,
        _ if wait.expected != CONTENDED && wait.expected & WAITERS == 0 => return None,
        _ => of_glibc(wait, memory)
            .or_else(|| of_musl(wait, memory))
            .filter(|_| is_c_library_call())?,
    };
    (1..=MAX_TID).contains(&mutex.owner).then_some(mutex)
}

fn of_glibc(wait: FutexWait, memory: &(impl Memory + ?Sized)) -> Option<HeldMutex> {
    let address = wait.address;
    let [lock, count, owner, users, kind, _, list @ ..] = memory.read::<[u32; 10]>(address)?;
    let fits_kind = match kind & !(TYPE_MASK | SHARED | GLIBC_ELISION_FLAGS) {
        0 => {
            wait.expected == CONTENDED
                && (1..=CONTENDED).contains(&lock)
                && (count > 0) == (kind & TYPE_MASK == RECURSIVE)
                && list == [0; 4]
                && wait.is_private == (kind & SHARED == 0)
        }
        GLIBC_ROBUST => {
            wait.expected & WAITERS != 0 && lock & TID_MASK == owner && !wait.is_private
        }
        _ => false,
    };
    let is_unchecked =
        kind & GLIBC_ROBUST == 0 && !matches!(kind & TYPE_MASK, RECURSIVE | ERROR_CHECKING);
    (fits_kind && (1..=MAX_TID).contains(&users)).then_some(HeldMutex {
        address,
        owner,
        is_unchecked,
    })
}

/// A normal mutex of musl has no owner. Any other is in its owner's list of held mutexes.
fn of_musl(wait: FutexWait, memory: &(impl Memory + ?Sized)) -> Option<HeldMutex> {
    let address = wait.address.checked_sub(4)?;
    let [kind, lock, waiters] = memory.read::<[u32; 3]>(address)?;
    let fits = wait.operation == FutexOperation::Wait
        && wait.expected & WAITERS != 0
        && (1..=TYPE_MASK | MUSL_ROBUST).contains(&(kind & !SHARED))
        && wait.is_private == (kind & SHARED == 0)
        && waiters > 0
        && memory.read::<u64>(memory.read(address + 24)?)? == address + 32;
    fits.then_some(HeldMutex { address, owner: lock & TID_MASK, is_unchecked: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: FutexWait = FutexWait {
        address: 0,
        operation: FutexOperation::Wait,
        expected: CONTENDED,
        is_private: true,
        has_timeout: false,
    };

    fn owner(wait: FutexWait, start: &[u32]) -> Option<u32> {
        let mut words = [0_u32; 16];
        words[..start.len()].copy_from_slice(start);
        let memory: &[u8] = bytemuck::cast_slice(&words);
        held_mutex(wait, memory, || true).map(|mutex| mutex.owner)
    }

    #[test]
    fn each_kind_of_glibc_mutex_has_its_owner() {
        assert_eq!(owner(WAIT, &[2, 0, 77, 1, 0]), Some(77));
        assert_eq!(owner(WAIT, &[2, 3, 77, 1, RECURSIVE]), Some(77));
        assert_eq!(owner(FutexWait { is_private: false, ..WAIT }, &[2, 0, 77, 1, 128]), Some(77));
        let robust = FutexWait { expected: WAITERS | 77, is_private: false, ..WAIT };
        assert_eq!(owner(robust, &[WAITERS | 77, 1, 77, 1, GLIBC_ROBUST | SHARED]), Some(77));
        let inheriting = FutexWait { operation: FutexOperation::LockPi, expected: 0, ..WAIT };
        assert_eq!(owner(inheriting, &[WAITERS | 77]), Some(77));
    }

    #[test]
    fn other_futexes_are_no_mutex() {
        let malloc_arena = [2, 0, 1, 0, 0];
        let stdio_lock = [2, 1, 77, 0x7f00, 0, 0, 0x1234];
        let released = [0, 0, 77, 1, 0];
        let just_taken = [2, 0, 0, 1, 0];
        let unknown_kind = [2, 0, 77, 1, 0x1000];
        for words in [&malloc_arena[..], &stdio_lock, &released, &just_taken, &unknown_kind] {
            assert_eq!(owner(WAIT, words), None, "{words:?}");
        }
        let condition = FutexWait { operation: FutexOperation::WaitBitset, ..WAIT };
        assert_eq!(owner(condition, &[2, 0, 77, 1, 0]), None);
    }

    #[test]
    fn a_musl_mutex_must_be_in_a_list_of_held_ones() {
        let wait = FutexWait { address: 4, expected: WAITERS | 77, ..WAIT };
        let mutex = |kind, head| [kind, WAITERS | 77, 1, 0, 0, 0, 40, 0, 40, 0, head];
        assert_eq!(owner(wait, &mutex(RECURSIVE, 32)), Some(77));
        assert_eq!(owner(wait, &mutex(RECURSIVE, 40)), None);
        assert_eq!(owner(wait, &mutex(0, 32)), None);
    }
}
