//! Says why a thread is blocked, from its state, its system call and its kernel frames. Where they
//! do not settle it, the reason is `other`.

use profiler_common::wait::WaitCause;
use profiler_common::{Arch, SampleRecord};
use rustix::fs::FileType;
use syscalls::Sysno;

use crate::profile::Reason;
use crate::sys::system_call::{self, FutexWait};

const UNINTERRUPTIBLE: u64 = 0x2;
/// `__TASK_STOPPED`, `__TASK_TRACED` and `TASK_FROZEN`
const STOPPED: u64 = 0x4 | 0x8 | 0x8000;
/// `F_SETLKW` and `F_OFD_SETLKW`
const WAITING_LOCK_COMMANDS: [u32; 2] = [7, 38];

/// How the names of the kernel's functions for pipes begin, and below of those for sockets.
const PIPE_FUNCTIONS: [&str; 3] = ["pipe_", "anon_pipe_", "fifo_pipe_"];
const SOCKET_FUNCTIONS: [&str; 7] = ["sock_", "sk_", "tcp_", "udp", "unix_", "inet", "__skb_"];

/// What the kernel says about a wait. Its user frames may say more.
#[derive(Clone, Copy)]
pub struct Blocked {
    pub reason: Reason,
    /// Some if the reason is `lock` only because the call is `futex`.
    pub futex: Option<FutexWait>,
}

/// `state` is the thread's `task_struct.__state`, and `kernel_functions` are innermost first.
pub fn of_blocked<'a>(
    record: &SampleRecord,
    cause: &WaitCause,
    state: u64,
    is_kernel_thread: bool,
    kernel_functions: impl Iterator<Item = &'a str>,
) -> Blocked {
    // 32-bit code numbers its system calls differently.
    let is_known = !is_kernel_thread && !record.registers.in_32_bit_mode(Arch::HOST);
    let number = usize::try_from(cause.system_call).ok().filter(|_| is_known);
    let call = Call {
        name: number.and_then(Sysno::new).map_or("", |call| call.name()),
        arguments: record.registers.arguments(Arch::HOST).map(|argument| argument as u32),
        file: FileType::from_raw_mode(cause.file_mode.into()),
        is_at_gil: record.flags & SampleRecord::AT_GIL != 0,
    };
    let reason = match state {
        _ if state & STOPPED != 0 => Reason::Stopped,
        // `wait_for_vfork_done` sets `frozen` too, whichever call has made the child. The freezer's
        // own wait is interruptible.
        _ if cause.is_frozen != 0 && state & UNINTERRUPTIBLE != 0 => Reason::Child,
        _ if cause.is_frozen != 0 => Reason::Stopped,
        // io_uring calls every wait for a completion I/O, whatever was submitted.
        _ if cause.is_io != 0 && call.name != "io_uring_enter" => Reason::Disk,
        _ if state & UNINTERRUPTIBLE != 0 => call.uninterruptible(),
        _ => call.interruptible(kernel_functions),
    };
    let is_futex = reason == Reason::Lock && call.name == "futex";
    let futex = system_call::arguments(&record.registers).filter(|_| is_futex).map(FutexWait::new);
    Blocked { reason, futex }
}

/// The system call that a thread is in. Each architecture has different calls, so names are compared.
struct Call {
    name: &'static str,
    arguments: [u32; 2],
    /// The type of the file that the first argument names, if that is a descriptor.
    file: FileType,
    is_at_gil: bool,
}

impl Call {
    /// Most uninterruptible waits are for a lock inside the kernel, and not for what the call is
    /// about.
    fn uninterruptible(&self) -> Reason {
        match self.name {
            "fsync" | "fdatasync" | "sync" | "syncfs" | "msync" | "sync_file_range" => Reason::Disk,
            _ => Reason::Other,
        }
    }

    fn interruptible<'a>(&self, kernel_functions: impl Iterator<Item = &'a str>) -> Reason {
        match self.name {
            "futex" if self.is_at_gil => Reason::Gil,
            "futex" | "futex_wait" | "futex_waitv" | "flock" => Reason::Lock,
            "semop" | "semtimedop" => Reason::Condition,
            "fcntl" if WAITING_LOCK_COMMANDS.contains(&self.arguments[1]) => Reason::Lock,
            "nanosleep" | "clock_nanosleep" | "pause" => Reason::Sleep,
            "select" | "pselect6" if self.arguments[0] == 0 => Reason::Sleep,
            "poll" | "ppoll" if self.arguments[1] == 0 => Reason::Sleep,
            "select" | "pselect6" | "poll" | "ppoll" | "epoll_wait" | "epoll_pwait"
            | "epoll_pwait2" | "io_uring_enter" => Reason::Poll,
            "wait4" | "waitid" => Reason::Child,
            "accept" | "accept4" | "connect" | "recvfrom" | "recvmsg" | "recvmmsg" | "sendto"
            | "sendmsg" | "sendmmsg" => Reason::Network,
            "read" | "readv" | "preadv2" | "write" | "writev" | "pwritev2" => {
                of_transfer(kernel_functions).unwrap_or(match self.file {
                    FileType::Socket => Reason::Network,
                    FileType::Fifo => Reason::Pipe,
                    _ => Reason::Other,
                })
            }
            "sendfile" | "splice" | "tee" | "vmsplice" => {
                of_transfer(kernel_functions).unwrap_or(Reason::Other)
            }
            _ => Reason::Other,
        }
    }
}

/// What a read or a write waits for, by its kernel frames, or None without any. The frames outrank
/// the descriptor, whose number may have been reused.
fn of_transfer<'a>(kernel_functions: impl Iterator<Item = &'a str>) -> Option<Reason> {
    let mut reasons = kernel_functions.map(|function| match function {
        _ if SOCKET_FUNCTIONS.iter().any(|prefix| function.starts_with(prefix)) => Reason::Network,
        _ if PIPE_FUNCTIONS.iter().any(|prefix| function.starts_with(prefix)) => Reason::Pipe,
        _ => Reason::Other,
    });
    let first = reasons.next()?;
    [first].into_iter().chain(reasons).find(|&it| it != Reason::Other).or(Some(Reason::Other))
}

/// A wait's kernel stack goes on into the tracepoint that took it. The kernel leaves the scheduler out
/// of most, so the rest are cut there too.
pub fn is_scheduler_or_tracing(function: &str) -> bool {
    const PREFIXES: [&str; 6] = [
        "__traceiter_",
        "__bpf_trace_",
        "bpf_trace_run",
        "bpf_prog_",
        "trace_sched_",
        "__do_trace_sched_",
    ];
    matches!(function, "schedule" | "__schedule")
        || PREFIXES.iter().any(|prefix| function.starts_with(prefix))
}
