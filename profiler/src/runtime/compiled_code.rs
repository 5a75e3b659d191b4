//! What has been read from the compiled code of Node and the JVM.
//!
//! One thread reads each place as soon as the kernel reports it. The analysis later finds the answer
//! here, and only reads the places that were not reported, such as those of a sleeping thread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use foldhash::HashMap;
use profiler_common::runtime::{Frame, NewPlace, Reply};
use profiler_common::unwind::ADDRESS_MASK;

use super::detection::Managed;
use super::function::{Calls, Detail};
use super::hotspot::{self, JavaCode};
use super::node::{CodeCache, place::Place};
use crate::address::{RuntimeAddress, StackEntry};
use crate::process::{PerfMapLocation, Snapshot};
use crate::sys::budget::Charge;
use crate::sys::clock::Time;
use crate::sys::remote_memory::RecentMemory;

/// Over all processes. Past it, all is read anew.
const MAX_BYTES: usize = 32 << 20;
/// What was read before is kept for this many batches more, as their samples may still need it.
const BATCHES_TO_RETIRE: u32 = 2;

#[derive(Clone, Default)]
pub struct CompiledCode {
    pub(super) detail: Detail,
    /// Apart from the rest, so that the sampling thread never waits for a read.
    running: Arc<Mutex<Running>>,
    shared: Arc<Mutex<Shared>>,
}

/// What the reader needs to know about each process, by pid.
#[derive(Default)]
struct Running {
    runtimes: HashMap<u32, Managed>,
    snapshots: HashMap<u32, Arc<Snapshot>>,
}

/// One frame of one sample.
#[derive(Clone, Copy)]
pub(super) struct SampledFrame<'a> {
    pub runtime: &'a Managed,
    pub process: &'a Snapshot,
    pub pid: u32,
    pub tid: u32,
    pub time: Time,
    pub entry: StackEntry,
    pub frame: Frame,
    /// See [`NewPlace::stack_top`].
    pub stack_top: u64,
}

#[derive(Default)]
struct Shared {
    current: Caches,
    retired: Caches,
    batches_since_retirement: u32,
    memory: RecentMemory,
}

/// By the address of each process's `PerfMapLocation`, which lasts as long as the process does.
#[derive(Default)]
struct Caches {
    processes: HashMap<usize, ProcessCode>,
    bytes: usize,
    charge: Charge,
}

struct ProcessCode {
    process: Weak<PerfMapLocation>,
    java: JavaCode,
    /// By thread. A worker's isolate may get the addresses and the ids of one that has exited.
    isolates: HashMap<u32, CodeCache>,
    bytes: usize,
}

impl CompiledCode {
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    pub fn read_ahead(&self, place: &NewPlace) -> Option<Reply> {
        let NewPlace { time_ns, frame, is_interrupted, stack_top, pid, tid, .. } = *place;
        let running = lock(&self.running).get(pid)?;
        let (runtime, process) = &running;
        let entry = match is_interrupted {
            0 => StackEntry::ReturnAddress,
            _ => StackEntry::InstructionPointer,
        };
        let (time, entry) = (Time(time_ns), entry(RuntimeAddress(frame.entry & ADDRESS_MASK)));
        let sampled = SampledFrame { runtime, process, pid, tid, time, entry, frame, stack_top };
        if let Managed::Node(v8) = runtime {
            let place = Place::of(entry, frame, stack_top, process).ok()?;
            let Shared { current, memory, .. } = &mut *lock(&self.shared);
            memory.prepare(pid, time);
            let read = |cache: &mut CodeCache| cache.read_reported(v8, memory, place, time);
            return current.with_isolate(sampled, self.detail, read)?.map(Reply::Watch);
        }
        let other = hotspot::assumed_words(frame)
            .and_then(|assumed| self.frame_words(sampled).filter(|&it| it != assumed));
        self.calls(sampled);
        hotspot::Place::new(entry, frame).frame_size(other?).map(Reply::FrameSize)
    }

    /// The true size of a JVM's compiled frame. None if that cannot be proved.
    pub(super) fn frame_words(&self, sampled: SampledFrame<'_>) -> Option<u16> {
        let Shared { current, retired, memory, .. } = &mut *lock(&self.shared);
        memory.prepare(sampled.pid, sampled.time);
        let words = current.frame_words(sampled, self.detail, memory);
        words.or_else(|| {
            (retired.bytes > 0).then(|| retired.frame_words(sampled, self.detail, memory))?
        })
    }

    pub(super) fn calls(&self, sampled: SampledFrame<'_>) -> Calls {
        // The JVM's stubs have their names from here.
        if !self.detail.is_wanted() && matches!(sampled.runtime, Managed::Node(_)) {
            return Calls::Plain;
        }
        let Shared { current, retired, memory, .. } = &mut *lock(&self.shared);
        memory.prepare(sampled.pid, sampled.time);
        match current.calls(sampled, self.detail, memory) {
            Calls::Unproved if retired.bytes > 0 => retired.calls(sampled, self.detail, memory),
            calls => calls,
        }
    }

    /// `runtime` is None unless the kernel walks one in that process.
    pub(super) fn set_runtime(&self, pid: u32, runtime: Option<Managed>) {
        let runtimes = &mut lock(&self.running).runtimes;
        runtimes.remove(&pid);
        runtimes.extend(runtime.map(|runtime| (pid, runtime)));
    }

    /// `process` is None once it has exited.
    pub fn set_snapshot(&self, pid: u32, process: Option<&Arc<Snapshot>>) {
        let snapshots = &mut lock(&self.running).snapshots;
        snapshots.remove(&pid);
        snapshots.extend(process.filter(|it| it.has_generated_code()).map(|it| (pid, it.clone())));
    }

    pub(super) fn end_batch(&self) {
        let mut shared = lock(&self.shared);
        shared.batches_since_retirement += 1;
        if shared.batches_since_retirement >= BATCHES_TO_RETIRE {
            shared.retired = Caches::default();
        }
        let Caches { processes, bytes, charge } = &mut shared.current;
        processes.retain(|_, code| code.process.strong_count() > 0);
        *bytes = processes.values().map(|code| code.bytes).sum();
        if *bytes > MAX_BYTES || charge.resize(*bytes as u64).is_err() {
            shared.retire();
        }
    }

    /// Starts anew, so that code that no longer runs does not pile up.
    pub(super) fn retire(&self) {
        lock(&self.shared).retire();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Running {
    fn get(&self, pid: u32) -> Option<(Managed, Arc<Snapshot>)> {
        self.runtimes.get(&pid).cloned().zip(self.snapshots.get(&pid).cloned())
    }
}

impl Shared {
    fn retire(&mut self) {
        (self.retired, self.batches_since_retirement) = (std::mem::take(&mut self.current), 0);
    }
}

impl Caches {
    fn calls(&mut self, at: SampledFrame<'_>, detail: Detail, memory: &mut RecentMemory) -> Calls {
        let calls = match at.runtime {
            Managed::HotSpot(jvm) => {
                self.with_java(at, detail, |it, place| it.calls(jvm, memory, place))
            }
            Managed::Node(v8) => match Place::of(at.entry, at.frame, at.stack_top, at.process) {
                Ok(place) => {
                    self.with_isolate(at, detail, |it| it.calls(v8, memory, place, at.time))
                }
                Err(calls) => Some(calls),
            },
        };
        calls.unwrap_or(Calls::Unproved)
    }

    fn frame_words(
        &mut self,
        at: SampledFrame<'_>,
        detail: Detail,
        memory: &mut RecentMemory,
    ) -> Option<u16> {
        let Managed::HotSpot(jvm) = at.runtime else { return None };
        self.with_java(at, detail, |it, place| it.frame_words(jvm, memory, place))?
    }

    fn with_java<T>(
        &mut self,
        at: SampledFrame<'_>,
        detail: Detail,
        read: impl FnOnce(&mut JavaCode, hotspot::Place) -> T,
    ) -> Option<T> {
        self.with_process(at.process, detail, |ProcessCode { java, .. }| {
            let before = java.bytes;
            (read(java, hotspot::Place::new(at.entry, at.frame)), java.bytes - before)
        })
    }

    fn with_isolate<T>(
        &mut self,
        at: SampledFrame<'_>,
        detail: Detail,
        read: impl FnOnce(&mut CodeCache) -> T,
    ) -> Option<T> {
        self.with_process(at.process, detail, |code| {
            let cache = code.isolates.entry(at.tid).or_insert_with(|| CodeCache::new(detail));
            let before = cache.bytes;
            (read(cache), cache.bytes - before)
        })
    }

    /// `read` also says how many bytes it has added. None if there is no room for more.
    fn with_process<T>(
        &mut self,
        process: &Snapshot,
        detail: Detail,
        read: impl FnOnce(&mut ProcessCode) -> (T, usize),
    ) -> Option<T> {
        // A batch may take the caches past their limit, but not far.
        let has_room = self.bytes <= MAX_BYTES + MAX_BYTES / 4
            && self.charge.resize(self.bytes as u64).is_ok();
        let process = process.perf_map.as_ref().filter(|_| has_room)?;
        let code =
            self.processes.entry(Arc::as_ptr(process).addr()).or_insert_with(|| ProcessCode {
                process: Arc::downgrade(process),
                java: JavaCode::new(detail),
                isolates: HashMap::default(),
                bytes: 0,
            });
        let (found, bytes) = read(code);
        code.bytes += bytes;
        self.bytes += bytes;
        Some(found)
    }
}
