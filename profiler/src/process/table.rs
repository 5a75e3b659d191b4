//! The running processes as `/proc` shows them, behind a trait that tests can fill.

use std::io;

use super::thread::Thread;
use crate::sys::clock::Time;
use crate::sys::procfs::{self, AddressSpace, Stat};

/// The present state of the machine's processes. Side-band records only say how that state changes.
pub trait ProcessTable {
    /// The time for which the other answers hold.
    fn now(&self) -> Time;
    /// None if the process is gone.
    fn stat(&self, pid: u32) -> Option<Stat>;
    fn threads(&self, pid: u32) -> Vec<u32>;
    /// Fails with `TimedOut` if the process hangs while it holds the lock of its address space.
    fn address_space(&self, pid: u32) -> io::Result<AddressSpace>;
    /// The arguments, each ended by a zero.
    fn command_line(&self, pid: u32) -> io::Result<Vec<u8>>;
}

pub struct Procfs;

impl ProcessTable for Procfs {
    fn now(&self) -> Time {
        Time::now()
    }

    fn stat(&self, pid: u32) -> Option<Stat> {
        Stat::of(pid)
    }

    fn threads(&self, pid: u32) -> Vec<u32> {
        procfs::threads(pid).collect()
    }

    fn address_space(&self, pid: u32) -> io::Result<AddressSpace> {
        Thread::main_of(pid).inspect(move || procfs::address_space(pid))
    }

    fn command_line(&self, pid: u32) -> io::Result<Vec<u8>> {
        Thread::main_of(pid).inspect(move || Ok(procfs::command_line(pid)))
    }
}
