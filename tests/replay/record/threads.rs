//! Holds a running thread at whatever instruction it has reached.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use fp_profile_replay::Thread;
use fp_profile_tests::truth::SLOWDOWN;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;

const MOST_STEPS: usize = if SLOWDOWN > 1 { 23 } else { 1 };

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
            WaitStatus::PtraceEvent(..) => {
                return Self { pid, tid, since: now() }.after_steps(turn);
            }
            WaitStatus::Stopped(_, signal) => ptrace::detach(tid, signal).unwrap(),
            _ => {}
        }
        None
    }

    /// An emulator only stops between blocks of instructions, so there the thread goes on for a few.
    fn after_steps(self, turn: usize) -> Option<Self> {
        for _ in 0..turn % MOST_STEPS {
            ptrace::step(self.tid, None).unwrap();
            match waitpid(self.tid, Some(WaitPidFlag::__WALL)).unwrap() {
                WaitStatus::Stopped(_, Signal::SIGTRAP) => {}
                WaitStatus::Stopped(_, signal) => {
                    return ptrace::detach(self.tid, signal).map(|()| None).unwrap();
                }
                _ => return None,
            }
        }
        Some(Self { since: now(), ..self })
    }

    pub fn thread(&self) -> Thread {
        let it = ptrace::getregs(self.tid).unwrap();
        #[cfg(target_arch = "aarch64")]
        let registers = [&it.regs[..], &[it.sp, it.pc, it.pstate]].concat();
        #[cfg(target_arch = "x86_64")]
        let registers = [
            [it.r15, it.r14, it.r13, it.r12, it.rbp, it.rbx, it.r11],
            [it.r10, it.r9, it.r8, it.rax, it.rcx, it.rdx, it.rsi],
            [it.rdi, it.orig_rax, it.rip, it.cs, it.eflags, it.rsp, it.ss],
        ]
        .concat();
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
