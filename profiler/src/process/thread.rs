//! A thread of a target, through which its address space is looked at.

use std::io;

use crate::sys::blocking::{self, Subject};
use crate::sys::remote_memory::RemoteMemory;

#[derive(Clone, Copy)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

impl Thread {
    pub fn main_of(pid: u32) -> Self {
        Self { pid, tid: pid }
    }

    pub fn subject(self) -> Subject {
        Subject::Process(self.pid)
    }

    /// Runs `work`, which may hang on this process, without hanging the caller.
    pub fn inspect<T: Send + 'static>(
        self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        blocking::call(self.subject(), work)
    }

    /// None unless all of it can be read in time.
    pub fn memory(self, address: u64, length: usize) -> Option<Vec<u8>> {
        self.inspect(move || Ok(RemoteMemory { tid: self.tid }.bytes(address, length))).ok()?
    }
}
