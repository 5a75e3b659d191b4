//! Hands each place in compiled code that the kernel reports to its process's runtime.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use profiler_common::runtime::{NewPlace, Reply};
use profiler_common::unwind::ADDRESS_MASK;

use super::compiled_code::{CompiledCode, SampledFrame};
use super::detection::Runtimes;
use super::interface::Instance;
use crate::address::{RuntimeAddress, StackEntry};
use crate::process::Snapshot;
use crate::sys::clock::Time;

/// Clones share the processes. No lock is held during a read, so the sampling thread never waits for one.
#[derive(Clone)]
pub struct ReadAhead {
    compiled: CompiledCode,
    running: Arc<Mutex<Running>>,
}

/// What the reader needs to know about each process, by pid.
#[derive(Default)]
struct Running {
    instances: HashMap<u32, Arc<dyn Instance>>,
    snapshots: HashMap<u32, Arc<Snapshot>>,
}

impl ReadAhead {
    pub fn new(runtimes: &Runtimes) -> Self {
        Self { compiled: runtimes.compiled.clone(), running: Arc::default() }
    }

    /// Returns what the kernel should know about the place.
    pub fn read(&self, place: &NewPlace) -> Option<Reply> {
        let NewPlace { time_ns, frame, is_interrupted, caller_on_entry, pid, tid, .. } = *place;
        let (instance, process) = &self.lock().get(pid)?;
        let entry = match is_interrupted {
            0 => StackEntry::ReturnAddress,
            _ => StackEntry::InstructionPointer,
        };
        let (time, entry) = (Time(time_ns), entry(RuntimeAddress(frame.entry & ADDRESS_MASK)));
        let at = SampledFrame { process, pid, tid, time, entry, frame, caller_on_entry };
        instance.read_ahead(at, &self.compiled)
    }

    /// `process` is None once it has exited.
    pub fn set_snapshot(&self, pid: u32, process: Option<&Arc<Snapshot>>) {
        let snapshots = &mut self.lock().snapshots;
        snapshots.remove(&pid);
        snapshots.extend(process.filter(|it| it.has_generated_code()).map(|it| (pid, it.clone())));
    }

    /// `instance` is None unless a runtime's walker takes the process's stacks.
    pub(super) fn set_instance(&self, pid: u32, instance: Option<Arc<dyn Instance>>) {
        let instances = &mut self.lock().instances;
        instances.remove(&pid);
        instances.extend(instance.map(|instance| (pid, instance)));
    }

    fn lock(&self) -> MutexGuard<'_, Running> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Running {
    fn get(&self, pid: u32) -> Option<(Arc<dyn Instance>, Arc<Snapshot>)> {
        self.instances.get(&pid).cloned().zip(self.snapshots.get(&pid).cloned())
    }
}
