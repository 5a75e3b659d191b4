//! The arguments of a system call that another thread is in, from its saved registers.

use profiler_common::{Arch, Registers};

const FUTEX_PRIVATE: u32 = 128;
const FUTEX_CLOCK_REALTIME: u32 = 256;

/// The first four arguments.
pub fn arguments(registers: &Registers) -> Option<[u64; 4]> {
    // x86-64 passes them in rdi, rsi, rdx and r10.
    let dwarf_numbers = if Arch::HOST == Arch::X86_64 { [5, 4, 1, 10] } else { [0, 1, 2, 3] };
    let [first, second, third, fourth] = dwarf_numbers
        .map(|number| Some(registers.0[Registers::index_of_dwarf_register(Arch::HOST, number)?]));
    Some([first?, second?, third?, fourth?])
}

#[derive(Clone, Copy)]
pub struct FutexWait {
    pub address: u64,
    pub operation: FutexOperation,
    /// The value that the word had when the thread went to sleep.
    pub expected: u32,
    pub is_private: bool,
    pub has_timeout: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FutexOperation {
    Wait,
    WaitBitset,
    /// Takes a lock with priority inheritance.
    LockPi,
    Other,
}

impl FutexWait {
    /// Decodes the arguments of `futex(2)`.
    pub fn new([address, operation, expected, timeout]: [u64; 4]) -> Self {
        let operation = operation as u32;
        Self {
            address,
            operation: match operation & !(FUTEX_PRIVATE | FUTEX_CLOCK_REALTIME) {
                0 => FutexOperation::Wait,
                9 => FutexOperation::WaitBitset,
                6 | 13 => FutexOperation::LockPi,
                _ => FutexOperation::Other,
            },
            expected: expected as u32,
            is_private: operation & FUTEX_PRIVATE != 0,
            has_timeout: timeout != 0,
        }
    }
}
