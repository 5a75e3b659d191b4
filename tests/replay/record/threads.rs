//! Holds a running thread at whatever instruction it has reached.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use fp_profile_replay::Thread;
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;

pub struct Held {
    pid: u32,
    tid: Pid,
    since: Duration,
}

impl Held {
    /// The threads that are running take turns. None if there is none, or a signal came first.
    pub fn running_thread(pid: u32, turn: usize) -> Option<Self> {
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let stats = tasks.filter_map(|task| fs::read_to_string(task.path().join("stat")).ok());
        let running = Vec::from_iter(stats.filter(|stat| stat.contains(") R ")));
        let tid = running.get(turn.checked_rem(running.len())?)?.split(' ').next()?;
        let tid = Pid::from_raw(tid.parse().unwrap());
        ptrace::seize(tid, Options::empty()).ok()?;
        ptrace::interrupt(tid).ok()?;
        match waitpid(tid, Some(WaitPidFlag::__WALL)).unwrap() {
            WaitStatus::PtraceEvent(..) => return Some(Self { pid, tid, since: now() }),
            WaitStatus::Stopped(_, signal) => ptrace::detach(tid, signal).unwrap(),
            _ => {}
        }
        None
    }

    pub fn thread(&self) -> Thread {
        let it = ptrace::getregs(self.tid).unwrap();
        let registers = vec![
            it.r15,
            it.r14,
            it.r13,
            it.r12,
            it.rbp,
            it.rbx,
            it.r11,
            it.r10,
            it.r9,
            it.r8,
            it.rax,
            it.rcx,
            it.rdx,
            it.rsi,
            it.rdi,
            it.orig_rax,
            it.rip,
            it.cs,
            it.eflags,
            it.rsp,
            it.ss,
        ];
        Thread { pid: self.pid, tid: self.tid.as_raw() as u32, registers }
    }

    /// Returns when it was held, by the clock of the samples.
    pub fn release(self) -> Range<Duration> {
        ptrace::detach(self.tid, None).unwrap();
        self.since..now()
    }
}

fn now() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).unwrap().into()
}
