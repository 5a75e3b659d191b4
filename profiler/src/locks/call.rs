//! The system call that a thread is blocked in, if someone else can be named who would end it.

use profiler_common::{Arch, SampleRecord};
use syscalls::Sysno;

use crate::sampler::RawSample;
use crate::sys::system_call::{self, FutexOperation, FutexWait};

const INTERRUPTIBLE: u64 = 0x1;
const LOCK_EX: u64 = 2;
const F_SETLKW: u32 = 7;
const F_OFD_SETLKW: u32 = 38;
const P_ALL: u32 = 0;
const P_PID: u32 = 1;

#[derive(Clone, Copy)]
pub enum BlockingCall {
    Futex(FutexWait),
    Flock {
        descriptor: u32,
        is_exclusive: bool,
    },
    /// `request` is the address of a `struct flock`.
    RecordLock {
        descriptor: u32,
        request: u64,
        is_of_open_file: bool,
    },
    Transfer {
        descriptor: u32,
        is_write: bool,
    },
    /// `own_pid` is None if any child will do.
    WaitForChild {
        own_pid: Option<u32>,
    },
}

impl BlockingCall {
    pub fn of(sample: &RawSample) -> Option<Self> {
        let (wait, registers) = (sample.wait?, &sample.record.registers);
        // A stopped or frozen thread has left its call, and 32-bit code has other numbers.
        let is_in_call = wait.time.blocked.count > 0
            && wait.time.state & INTERRUPTIBLE != 0
            && wait.cause.is_frozen == 0
            && sample.record.flags & SampleRecord::HAS_REGISTERS != 0
            && !registers.in_32_bit_mode(Arch::HOST);
        let number = usize::try_from(wait.cause.system_call).ok().filter(|_| is_in_call)?;
        Self::decode(Sysno::new(number)?.name(), system_call::arguments(registers)?)
    }

    pub fn futex(self) -> Option<FutexWait> {
        if let Self::Futex(wait) = self { Some(wait) } else { None }
    }

    fn decode(name: &str, arguments: [u64; 4]) -> Option<Self> {
        let [first, second, third, _] = arguments;
        let descriptor = first as u32;
        Some(match (name, second as u32) {
            ("futex", _) => match FutexWait::new(arguments) {
                FutexWait { operation: FutexOperation::Other, .. } => return None,
                wait => Self::Futex(wait),
            },
            ("flock", _) => Self::Flock { descriptor, is_exclusive: second & LOCK_EX != 0 },
            ("fcntl", command @ (F_SETLKW | F_OFD_SETLKW)) => Self::RecordLock {
                descriptor,
                request: third,
                is_of_open_file: command == F_OFD_SETLKW,
            },
            ("read" | "readv", _) => Self::Transfer { descriptor, is_write: false },
            ("write" | "writev", _) => Self::Transfer { descriptor, is_write: true },
            ("wait4", _) => match first as i32 {
                -1 => Self::WaitForChild { own_pid: None },
                1.. => Self::WaitForChild { own_pid: Some(first as u32) },
                _ => return None,
            },
            ("waitid", pid) => match first as u32 {
                P_ALL => Self::WaitForChild { own_pid: None },
                P_PID => Self::WaitForChild { own_pid: Some(pid) },
                _ => return None,
            },
            _ => return None,
        })
    }
}
