//! The lock that each blocked Java thread waits for, read while the JVM runs.

use std::thread::sleep;
use std::time::Duration;

use foldhash::HashMap;

use super::classes::Classes;
use super::fields::{FieldFinder, Fields};
use super::heap::{Heap, HeapLayout};
use super::layout::{self, Jvm};
use super::monitors::{MonitorLayout, Owner};
use super::structs::Structs;
use super::synchronizers::{ParkLayout, Synchronizers};
use super::threads::{JavaThread, ThreadLayout};
use crate::runtime::locks::{AwaitedLock, BlockedThread};
use crate::sys::remote_memory::{CachedMemory, RemoteMemory};

/// How often a reading goes on after a collector's pause. The rest is then read without the heap.
const ATTEMPTS: usize = 30;
const PAUSE_POLL: Duration = Duration::from_millis(5);

pub struct LockLayout {
    classes: Classes,
    fields: Fields,
    heap: HeapLayout,
    threads: ThreadLayout,
    monitors: MonitorLayout,
    parks: ParkLayout,
}

impl LockLayout {
    pub fn of(structs: &Structs) -> Option<Self> {
        let [major, ..] = layout::version(structs)?;
        Some(Self {
            classes: Classes::of(structs)?,
            fields: Fields::of(structs)?,
            heap: HeapLayout::of(structs, major)?,
            threads: ThreadLayout::of(structs)?,
            monitors: MonitorLayout::of(structs)?,
            parks: ParkLayout::of(structs)?,
        })
    }

    /// One answer for each of `blocked`.
    pub fn awaited(
        &self,
        jvm: &Jvm,
        memory: RemoteMemory,
        blocked: &[BlockedThread],
    ) -> Vec<Option<AwaitedLock>> {
        let metadata = CachedMemory::new(memory.tid);
        let finder =
            FieldFinder { jvm, classes: &self.classes, fields: &self.fields, memory: &metadata };
        let synchronizers = Synchronizers::new(&self.parks, finder);
        let mut answers = Vec::new();
        for attempts_left in (0..=ATTEMPTS).rev() {
            let heap = (attempts_left > 0).then(|| self.heap.between_pauses(memory)).flatten();
            if heap.is_none() && attempts_left > 0 {
                sleep(PAUSE_POLL);
                continue;
            }
            let (heap, synchronizers) = (heap.as_ref(), synchronizers.as_ref());
            let threads = self.threads.all(memory);
            let by_tid = HashMap::from_iter(threads.iter().map(|thread| (thread.tid, thread)));
            let reading = Reading { layout: self, memory, heap, synchronizers, threads: &threads };
            let rest = blocked[answers.len()..].iter();
            let rest = rest.map(|blocked| reading.awaited(by_tid.get(&blocked.own_tid)?));
            answers.extend(rest.take_while(|_| heap.is_none_or(Heap::is_unmoved)));
            if answers.len() == blocked.len() {
                break;
            }
        }
        answers
    }
}

/// The JVM between two pauses.
struct Reading<'a> {
    layout: &'a LockLayout,
    memory: RemoteMemory,
    heap: Option<&'a Heap<'a>>,
    synchronizers: Option<&'a Synchronizers<'a>>,
    threads: &'a [JavaThread],
}

impl Reading<'_> {
    /// None also if the thread has just got its lock.
    fn awaited(&self, waiter: &JavaThread) -> Option<AwaitedLock> {
        let lock = self.monitor(waiter).or_else(|| self.synchronizer(waiter))?;
        (lock.holder != Some(waiter.tid)).then_some(lock)
    }

    fn monitor(&self, waiter: &JavaThread) -> Option<AwaitedLock> {
        let LockLayout { monitors, classes, .. } = self.layout;
        let is_notified = || {
            self.synchronizers
                .zip(self.heap)
                .is_some_and(|(fields, heap)| fields.is_blocked(heap, waiter))
        };
        let read = || monitors.pending(self.memory, self.heap, waiter, is_notified);
        let monitor = read()?;
        let name = monitors.name(self.memory, self.heap, classes, &monitor);
        let holder = monitor.owner.and_then(|owner| self.holder(owner, waiter));
        // The JVM frees a monitor that no thread waits for.
        let again = read().filter(|again| again.address == monitor.address)?;
        Some(AwaitedLock { name, holder: holder.filter(|_| again == monitor), may_give_up: false })
    }

    fn synchronizer(&self, waiter: &JavaThread) -> Option<AwaitedLock> {
        let read = || self.synchronizers?.awaited(self.heap?, waiter);
        let lock = read()?;
        let holder = lock.holder.and_then(|thread| self.holder(Owner::Address(thread), waiter));
        let is_steady = read()? == lock;
        Some(AwaitedLock {
            name: lock.name.into(),
            holder: holder.filter(|_| is_steady),
            may_give_up: lock.has_timeout,
        })
    }

    /// None unless exactly one thread fits, and still does when it is read again.
    fn holder(&self, owner: Owner, waiter: &JavaThread) -> Option<u32> {
        let mut fitting = self.threads.iter().filter(|thread| owner.is(thread));
        let (Some(listed), None) = (fitting.next(), fitting.next()) else { return None };
        let thread = self.layout.threads.read(&self.memory, listed.address)?;
        (owner.is(&thread) && thread.termination == waiter.termination).then_some(thread.tid)
    }
}
