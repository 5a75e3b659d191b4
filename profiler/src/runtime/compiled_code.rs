//! Holds what has been read from each process's compiled code, within one limit on memory.
//!
//! One thread reads each place as soon as the kernel reports it. The analysis later finds the answer
//! here, and only reads the places that were not reported, such as those of a sleeping thread.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use profiler_common::runtime::Frame;

use super::options::FrameOptions;
use crate::address::StackEntry;
use crate::process::{ProcessCache, Snapshot};
use crate::sys::budget::Charge;
use crate::sys::clock::Time;
use crate::sys::remote_memory::RecentMemory;

/// The limit over all processes. Past it, all is read anew.
const MAX_BYTES: usize = 32 << 20;
/// What was read before is kept for this many batches more, as their samples may still need it.
const BATCHES_TO_RETIRE: u32 = 2;

/// What one runtime has read from one process's compiled code.
pub trait CodeCache: Any + Send {
    fn new(options: FrameOptions) -> Self
    where
        Self: Sized;

    /// About how much has been read. The figure never falls.
    fn bytes(&self) -> usize;
}

/// One frame of one sample.
#[derive(Clone, Copy)]
pub struct SampledFrame<'a> {
    pub process: &'a Snapshot,
    pub pid: u32,
    pub tid: u32,
    pub time: Time,
    pub entry: StackEntry,
    pub frame: Frame,
    /// Where a frameless leaf returns to.
    pub caller_on_entry: u64,
}

/// Clones share the caches.
#[derive(Clone, Default)]
pub struct CompiledCode {
    options: FrameOptions,
    generations: Arc<Mutex<Generations>>,
}

#[derive(Default)]
struct Generations {
    current: Generation,
    retired: Generation,
    batches_since_retirement: u32,
    memory: RecentMemory,
}

#[derive(Default)]
struct Generation {
    caches: ProcessCache<Box<dyn CodeCache>>,
    bytes: usize,
    charge: Charge,
}

impl CompiledCode {
    pub fn new(options: FrameOptions) -> Self {
        Self { options, ..Self::default() }
    }

    /// Lets `read` fill the process's cache, from memory that is no older than the sample.
    /// None also if there is no room for more.
    pub fn read<C: CodeCache, T>(
        &self,
        at: SampledFrame<'_>,
        read: impl FnOnce(&mut C, &mut RecentMemory) -> Option<T>,
    ) -> Option<T> {
        let Generations { current, memory, .. } = &mut *self.lock();
        memory.prepare(at.pid, at.time);
        current.with_cache(at.process, self.options, |cache| read(cache, memory))
    }

    /// Like [`Self::read`], but without an answer also asks the cache that was lately retired.
    pub fn ask<C: CodeCache, T>(
        &self,
        at: SampledFrame<'_>,
        question: impl Fn(&mut C, &mut RecentMemory) -> Option<T>,
    ) -> Option<T> {
        let Generations { current, retired, memory, .. } = &mut *self.lock();
        memory.prepare(at.pid, at.time);
        let mut generations = [Some(current), (retired.bytes > 0).then_some(retired)];
        generations.iter_mut().flatten().find_map(|generation| {
            generation.with_cache(at.process, self.options, |cache| question(cache, memory))
        })
    }

    pub fn end_batch(&self) {
        let mut generations = self.lock();
        generations.batches_since_retirement += 1;
        if generations.batches_since_retirement >= BATCHES_TO_RETIRE {
            generations.retired = Generation::default();
        }
        let Generation { caches, bytes, charge } = &mut generations.current;
        caches.remove_ended();
        *bytes = caches.values_mut().map(|cache| cache.bytes()).sum();
        if *bytes > MAX_BYTES || charge.resize(*bytes as u64).is_err() {
            generations.retire();
        }
    }

    /// Starts anew, so that code that no longer runs does not pile up.
    pub fn retire(&self) {
        self.lock().retire();
    }

    fn lock(&self) -> MutexGuard<'_, Generations> {
        self.generations.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Generations {
    fn retire(&mut self) {
        (self.retired, self.batches_since_retirement) = (std::mem::take(&mut self.current), 0);
    }
}

impl Generation {
    fn with_cache<C: CodeCache, T>(
        &mut self,
        process: &Snapshot,
        options: FrameOptions,
        read: impl FnOnce(&mut C) -> Option<T>,
    ) -> Option<T> {
        // A batch may take the caches past their limit, but not far.
        (self.bytes <= MAX_BYTES + MAX_BYTES / 4).then_some(())?;
        self.charge.resize(self.bytes as u64).ok()?;
        let new = || Box::new(C::new(options)) as Box<dyn CodeCache>;
        let cache = self.caches.get_or_insert_with(process, new);
        // A process that loads a second runtime may change its walker.
        if !(&**cache as &dyn Any).is::<C>() {
            *cache = new();
        }
        let before = cache.bytes();
        let found = read((&mut **cache as &mut dyn Any).downcast_mut()?);
        self.bytes += cache.bytes() - before;
        found
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;
    use crate::address::RuntimeAddress;

    struct Counted(usize);

    impl CodeCache for Counted {
        fn new(_: FrameOptions) -> Self {
            Self(0)
        }

        fn bytes(&self) -> usize {
            self.0
        }
    }

    #[test]
    fn retired_code_answers_for_two_more_batches() {
        let (code, process) = (CompiledCode::default(), &Snapshot::default());
        let (entry, frame) = (StackEntry::ReturnAddress(RuntimeAddress(1)), Frame::zeroed());
        let at = SampledFrame {
            process,
            pid: 1,
            tid: 1,
            time: Time(1),
            entry,
            frame,
            caller_on_entry: 0,
        };
        let known = || code.ask(at, |it: &mut Counted, _| (it.0 > 0).then_some(it.0));
        code.read(at, |it: &mut Counted, _| Some(std::mem::replace(&mut it.0, 7)));
        code.retire();
        code.end_batch();
        assert_eq!(known(), Some(7));
        code.end_batch();
        assert_eq!(known(), None);
    }
}
