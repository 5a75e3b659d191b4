//! Asks the runtimes, the C library's mutexes and `/proc` what blocked threads wait for.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use foldhash::HashMap;
use profiler_common::Memory;
use rustix::process::Signal;

use super::awaited::{Awaited, AwaitedKind, Holder};
use super::c_library::CLibraries;
use super::call::{BlockingCall, FutexWait};
use super::file_lock::{FileLock, LockClass};
use super::mutex::held_mutex;
use super::open_files::{Descriptor, OpenFiles};
use super::thread_ids::ThreadIds;
use crate::process::{Snapshot, Thread};
use crate::runtime::{BlockedThread, Runtimes};
use crate::sampler::RawSample;
use crate::sys::procfs::{self, Status};
use crate::sys::remote_memory::RemoteMemory;

/// Caches which threads and descriptors there are, so it only serves one dump. Locks are read afresh.
pub struct LockReader {
    runtimes: Runtimes,
    /// The target's processes, in order.
    pids: Vec<u32>,
    ids: ThreadIds,
    c_libraries: CLibraries,
    open_files: OnceCell<OpenFiles>,
}

impl LockReader {
    pub fn new(runtimes: Runtimes, pids: &BTreeSet<u32>) -> Self {
        let (ids, c_libraries, open_files) = Default::default();
        Self { runtimes, pids: pids.iter().copied().collect(), ids, c_libraries, open_files }
    }

    /// What these threads of one process wait for, by tid. An answer only holds if its thread is
    /// afterwards still in the wait of its sample.
    pub fn read(&mut self, process: &Snapshot, samples: &[&RawSample]) -> HashMap<u32, Awaited> {
        let calls = samples.iter().filter_map(|&sample| Some((sample, BlockingCall::of(sample)?)));
        let calls = Vec::from_iter(calls);
        // A runtime builds its locks from the C library's, so its own answer says more.
        let mut found = self.of_runtimes(process, &calls);
        for (sample, call) in calls {
            let tid = sample.record.tid;
            if !found.contains_key(&tid) {
                found.extend(self.of_call(process, sample, call).map(|awaited| (tid, awaited)));
            }
        }
        found
    }

    /// Whether some process may hold a file or a pipe without being named.
    pub fn may_lack_holders(&self) -> bool {
        self.open_files.get().is_some_and(|files| !files.is_complete)
    }

    fn of_runtimes(
        &mut self,
        process: &Snapshot,
        calls: &[(&RawSample, BlockingCall)],
    ) -> HashMap<u32, Awaited> {
        let pid = process.key().pid;
        let threads = Vec::from_iter(calls.iter().filter_map(|(sample, call)| {
            let (tid, futex) = (sample.record.tid, call.futex()?.address);
            let own_tid = self.ids.own_tid(pid, tid)?;
            Some(BlockedThread { tid, own_tid, futex: Some(futex) })
        }));
        let locks = self.runtimes.awaited_locks(process, &threads).into_iter();
        let awaited = locks.map(|(tid, lock)| {
            let holder = lock.holder.and_then(|own_tid| self.ids.in_process(pid, own_tid));
            let (holders, may_end_otherwise) = (Vec::from_iter(holder), lock.may_give_up);
            (tid, Awaited { kind: AwaitedKind::Lock, name: lock.name, holders, may_end_otherwise })
        });
        awaited.collect()
    }

    fn of_call(
        &mut self,
        process: &Snapshot,
        sample: &RawSample,
        call: BlockingCall,
    ) -> Option<Awaited> {
        let thread = Thread { pid: sample.record.pid, tid: sample.record.tid };
        let open = |number| Descriptor { thread, number };
        let mut awaited = match call {
            BlockingCall::Futex(wait) => return self.mutex(process, sample, wait),
            BlockingCall::Flock { descriptor, is_exclusive } => {
                self.file_lock(open(descriptor), &FileLock::flock(is_exclusive))
            }
            BlockingCall::RecordLock { descriptor, request, is_of_open_file } => {
                let class = if is_of_open_file { LockClass::Ofd } else { LockClass::Posix };
                let request = RemoteMemory { tid: thread.tid }.read(request)?;
                let position = open(descriptor).info()?.position()?;
                self.file_lock(open(descriptor), &FileLock::requested(class, request, position)?)
            }
            BlockingCall::Transfer { descriptor, is_write } => {
                self.pipe(open(descriptor), is_write)
            }
            BlockingCall::WaitForChild { own_pid } => children(thread.pid, own_pid),
        }?;
        // None of these calls takes a time-out, so programs interrupt them with an alarm.
        awaited.may_end_otherwise |= Status::of(thread.tid)?.catches(Signal::ALARM);
        Some(awaited)
    }

    fn mutex(
        &mut self,
        process: &Snapshot,
        sample: &RawSample,
        wait: FutexWait,
    ) -> Option<Awaited> {
        let (pid, leaf) = (sample.record.pid, sample.leaf_address()?);
        let memory = RemoteMemory { tid: sample.record.tid };
        let mutex = held_mutex(wait, &memory, || self.c_libraries.makes_call(process, leaf))?;
        let holder = match wait.is_private {
            true => self.ids.in_process(pid, mutex.owner),
            false => self.ids.among_sharers(pid, mutex.address, mutex.owner),
        };
        Some(Awaited {
            kind: AwaitedKind::Lock,
            name: format!("mutex {:#x}", mutex.address),
            holders: Vec::from_iter(holder),
            may_end_otherwise: wait.has_timeout,
        })
    }

    fn file_lock(&self, waiter: Descriptor, wanted: &FileLock) -> Option<Awaited> {
        let (inode, files) = (waiter.inode()?, self.open_files());
        let own = Vec::from_iter(FileLock::held_through(&waiter.info()?));
        let is_in_the_way = |other: &Descriptor| {
            // A copy of the waiter's descriptor shows the waiter's own locks.
            let is_own = |lock: &FileLock| match wanted.class {
                class if class != lock.class => false,
                LockClass::Posix => other.thread.pid == waiter.thread.pid,
                LockClass::Flock | LockClass::Ofd => own.contains(lock),
            };
            let blocks = |lock: FileLock| lock.conflicts_with(wanted) && !is_own(&lock);
            other.info().is_some_and(|info| FileLock::held_through(&info).any(blocks))
                && other.inode() == Some(inode)
        };
        Some(Awaited {
            kind: AwaitedKind::Lock,
            name: format!("{} on {}", wanted.class.label(), waiter.name()?),
            holders: processes_of(files.of(inode).filter(is_in_the_way), waiter),
            may_end_otherwise: !files.is_complete,
        })
    }

    fn pipe(&self, waiter: Descriptor, is_write: bool) -> Option<Awaited> {
        let inode = waiter.inode().filter(|inode| inode.is_pipe)?;
        let (name, files) = (waiter.name()?, self.open_files());
        let is_other_end = |other: &Descriptor| {
            other.info().is_some_and(|it| it.allows(!is_write)) && other.inode() == Some(inode)
        };
        Some(Awaited {
            kind: AwaitedKind::Pipe,
            holders: processes_of(files.of(inode).filter(is_other_end), waiter),
            // Anyone may yet open a named pipe, and an idle server reads what a signal handler writes.
            may_end_otherwise: !is_write || name.starts_with('/') || !files.is_complete,
            name,
        })
    }

    fn open_files(&self) -> &OpenFiles {
        self.open_files.get_or_init(|| OpenFiles::search(&self.pids))
    }
}

fn children(parent: u32, own_pid: Option<u32>) -> Option<Awaited> {
    let mut pids = procfs::children(parent);
    if own_pid.is_some() {
        let depth = Status::of(parent)?.tids().len().checked_sub(1)?;
        pids.retain(|&child| {
            Status::of(child).and_then(|it| it.tids().get(depth).copied()) == own_pid
        });
    }
    (!pids.is_empty()).then(|| Awaited {
        kind: AwaitedKind::Child,
        name: "a child".into(),
        holders: pids.into_iter().map(Holder::process).collect(),
        may_end_otherwise: false,
    })
}

/// Each process once, and the waiter's own last.
fn processes_of(descriptors: impl Iterator<Item = Descriptor>, waiter: Descriptor) -> Vec<Holder> {
    let pids = descriptors.map(|it| (it.thread.pid == waiter.thread.pid, it.thread.pid));
    BTreeSet::from_iter(pids).into_iter().map(|(_, pid)| Holder::process(pid)).collect()
}
