//! Asks the runtimes, the C library's mutexes and `/proc` what blocked threads wait for.

use std::cell::{Cell, OnceCell};
use std::cmp::Ordering;
use std::collections::BTreeSet;

use foldhash::HashMap;
use profiler_common::{Memory, SampleRecord};
use rustix::process::Signal;

use super::awaited::{Awaited, AwaitedKind, Holder};
use super::c_library::CLibraries;
use super::call::BlockingCall;
use super::claims::{Claim, sharers_by_owner};
use super::file_lock::{FileLock, LockClass};
use super::join::joined_thread;
use super::mutex::held_mutex;
use super::open_files::{Descriptor, OpenFiles};
use super::thread_ids::ThreadIds;
use crate::process::{Snapshot, Thread};
use crate::runtime::{BlockedThread, Runtimes};
use crate::sampler::RawSample;
use crate::sys::procfs::{self, Status};
use crate::sys::remote_memory::RemoteMemory;
use crate::sys::system_call::FutexWait;

/// Caches which threads and descriptors there are, so it only serves one dump. Locks are read afresh.
pub struct LockReader {
    runtimes: Runtimes,
    /// The target's processes, in order.
    pids: Vec<u32>,
    ids: ThreadIds,
    c_libraries: CLibraries,
    open_files: OnceCell<OpenFiles>,
    has_confused_owners: Cell<bool>,
}

impl LockReader {
    pub fn new(runtimes: Runtimes, pids: &BTreeSet<u32>) -> Self {
        let (ids, c_libraries, open_files, has_confused_owners) = Default::default();
        Self {
            runtimes,
            pids: pids.iter().copied().collect(),
            ids,
            c_libraries,
            open_files,
            has_confused_owners,
        }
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

    /// Whether the kernel would not say if two descriptors are of one open file.
    pub fn has_confused_owners(&self) -> bool {
        self.has_confused_owners.get()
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
            let awaited = Awaited::new(AwaitedKind::Lock, lock.name, Vec::from_iter(holder));
            (tid, Awaited { may_end_otherwise: lock.may_give_up, ..awaited })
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
            BlockingCall::Futex(wait) => {
                let mutex = self.mutex(process, sample, wait);
                return mutex.or_else(|| joined_thread(thread.pid, wait, &mut self.ids));
            }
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
        // None of these calls takes a time-out, so programs interrupt them with a timer's signal.
        // Without a handler the signal ends the process, which frees those that wait for it.
        awaited.may_end_otherwise |= may_get_timer_signal(sample);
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
        let name = format!("mutex {:#x}", mutex.address);
        // A thread that uses a mutex as a semaphore locks it twice, and another thread unlocks it.
        let may_be_semaphore =
            mutex.is_unchecked && holder == Some(Holder::thread(pid, sample.record.tid));
        // A signal does not interrupt the wait. But its handler may post a semaphore, and the end of
        // this process frees its robust mutexes for the others.
        let heeds_signal = may_be_semaphore || holder.is_some_and(|it| it.pid != pid);
        Some(Awaited {
            may_end_otherwise: wait.has_timeout
                || (may_be_semaphore && !wait.is_private)
                || (heeds_signal && may_get_timer_signal(sample)),
            may_be_semaphore,
            ..Awaited::new(AwaitedKind::Lock, name, Vec::from_iter(holder))
        })
    }

    fn file_lock(&self, waiter: Descriptor, wanted: &FileLock) -> Option<Awaited> {
        let (inode, files) = (waiter.inode()?, self.open_files());
        let own_locks = Vec::from_iter(FileLock::held_through(&waiter.info()?));
        let own_claim = Claim { descriptor: waiter, class: wanted.class };
        let mut claims = Vec::new();
        for descriptor in files.of(inode) {
            let Some(info) = descriptor.info() else { continue };
            let mut locks = Vec::from_iter(FileLock::held_through(&info));
            locks.retain(|lock| lock.conflicts_with(wanted));
            locks.sort_by_key(|lock| lock.class);
            locks.dedup_by_key(|lock| lock.class);
            for lock in locks {
                let claim = Claim { descriptor, class: lock.class };
                // A copy of the waiter's descriptor shows the waiter's own locks.
                let is_own =
                    own_claim.compare_owners(claim).map(Ordering::is_eq).unwrap_or_else(|| {
                        let may_be_own =
                            lock.class != LockClass::Posix && own_locks.contains(&lock);
                        self.has_confused_owners.set(self.has_confused_owners() || may_be_own);
                        may_be_own
                    });
                claims.extend((!is_own && descriptor.inode() == Some(inode)).then_some(claim));
            }
        }
        let owners = sharers_by_owner(&claims);
        self.has_confused_owners.set(self.has_confused_owners() || owners.is_none());
        Some(Awaited {
            kind: AwaitedKind::Lock,
            name: format!("{} on {}", wanted.class.label(), waiter.name()?),
            holders: processes_of(claims.iter().map(|claim| claim.descriptor), waiter),
            owners: owners.unwrap_or_default(),
            may_end_otherwise: !files.is_complete,
            may_be_semaphore: false,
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
            owners: Vec::new(),
            // Anyone may yet open a named pipe, and an idle server reads what a signal handler writes.
            may_end_otherwise: !is_write || name.starts_with('/') || !files.is_complete,
            may_be_semaphore: false,
            name,
        })
    }

    fn open_files(&self) -> &OpenFiles {
        self.open_files.get_or_init(|| OpenFiles::search(&self.pids))
    }
}

/// False only if the thread's process is known to have no timer that sends a signal. A process that
/// handles `SIGALRM` may be between two alarms.
fn may_get_timer_signal(sample: &RawSample) -> bool {
    sample.record.flags & SampleRecord::NO_ALARM == 0
        || Status::of(sample.record.tid).is_none_or(|status| status.catches(Signal::ALARM))
        || procfs::has_signal_timer(sample.record.pid) != Some(false)
}

fn children(parent: u32, own_pid: Option<u32>) -> Option<Awaited> {
    let mut pids = procfs::children(parent);
    if own_pid.is_some() {
        let depth = Status::of(parent)?.tids().len().checked_sub(1)?;
        pids.retain(|&child| {
            Status::of(child).and_then(|it| it.tids().get(depth).copied()) == own_pid
        });
    }
    let holders = Vec::from_iter(pids.into_iter().map(Holder::process));
    (!holders.is_empty()).then(|| Awaited::new(AwaitedKind::Child, "a child".into(), holders))
}

/// Each process once, and the waiter's own last.
fn processes_of(descriptors: impl Iterator<Item = Descriptor>, waiter: Descriptor) -> Vec<Holder> {
    let pids = descriptors.map(|it| (it.thread.pid == waiter.thread.pid, it.thread.pid));
    BTreeSet::from_iter(pids).into_iter().map(|(_, pid)| Holder::process(pid)).collect()
}
