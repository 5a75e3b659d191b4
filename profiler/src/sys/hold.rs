//! Holds a child of ours once its libraries are mapped, and before its own code runs.

use std::fs;

use nix::libc::SYS_set_tid_address;
use nix::sys::ptrace;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::procfs::{self, Status};

/// The child goes on, and is no longer traced, when this is dropped.
pub struct Hold {
    pid: Pid,
    /// A signal that has stopped the child, and that it has yet to get.
    signal: Option<Signal>,
}

/// For the child, between fork and exec. Where tracing is refused, the child is not held.
pub fn allow() {
    // A child that blocks the signal would run on, traced, while we wait for it to stop.
    if SigSet::thread_get_mask().is_ok_and(|blocked| !blocked.contains(Signal::SIGTRAP)) {
        let _ = ptrace::traceme();
    }
}

impl Hold {
    /// Steps a child that has called [`allow`] through its dynamic loader, by system calls.
    pub fn after_loader(pid: u32) -> Option<Self> {
        (Status::of(pid)?.tracer()? == std::process::id()).then_some(())?;
        let mut hold = Self { pid: Pid::from_raw(pid.cast_signed()), signal: None };
        hold.step_through_loader(pid);
        Some(hold)
    }

    fn step_through_loader(&mut self, pid: u32) -> Option<()> {
        let (_, entry) = self.next_stop()?;
        let mut mappings = procfs::address_space(pid).ok()?.mappings.into_iter();
        let loader = mappings.find(|it| it.range.contains(&entry))?;
        // A static program has no loader.
        (fs::read_link(format!("/proc/{pid}/exe")).ok()? != loader.path).then_some(())?;
        loop {
            ptrace::syscall(self.pid, None).ok()?;
            let (number, address) = self.next_stop()?;
            // musl's loader is its C library too, so its end is told by the set-up of the thread.
            (loader.range.contains(&address) && number != SYS_set_tid_address).then_some(())?;
        }
    }

    /// The system call's number and address. None after a signal, or an exit, which stays to be reaped.
    fn next_stop(&mut self) -> Option<(i64, u64)> {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED | WaitPidFlag::WNOWAIT;
        let WaitStatus::PtraceEvent(_, signal, _) = waitid(Id::Pid(self.pid), flags).ok()? else {
            return None;
        };
        if signal != Signal::SIGTRAP {
            self.signal = Some(signal);
            return None;
        }
        let call = fs::read_to_string(format!("/proc/{}/syscall", self.pid)).ok()?;
        let (number, address) = (call.split(' ').next()?, call.trim().rsplit("0x").next()?);
        Some((number.parse().ok()?, u64::from_str_radix(address, 16).ok()?))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let _ = ptrace::detach(self.pid, self.signal);
    }
}
