//! Tells from its files which runtimes a process has.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use profiler_common::{Placement, Walker};

use super::compiled_code::CompiledCode;
use super::found::{FoundRuntime, Support};
use super::heap_profile::HeapReader;
use super::interface::{Build, Instance, Runtime};
use super::locks::{AwaitedLock, BlockedThread};
use super::options::FrameOptions;
use crate::process::{CodeMapping, FileCache, FileId, MappedFile, ProcessCache, Snapshot};
use crate::profile::Note;
use crate::sampler::NoWalker;

/// What is known about the runtimes of one recording. Clones share it, across threads.
#[derive(Clone, Default)]
pub struct Runtimes {
    pub(super) options: FrameOptions,
    pub(super) compiled: CompiledCode,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    builds: FileCache<Vec<Examined>>,
    instances: ProcessCache<HashMap<Loaded, Arc<dyn Instance>>>,
    /// The walkers that this kernel cannot run.
    refused: Vec<Walker>,
    /// Why a walker has lately failed to load, though it may yet.
    postponed: HashMap<Walker, String>,
}

/// A runtime that a file holds.
struct Examined {
    runtime: &'static dyn Runtime,
    /// The runtime's place in the list.
    rank: usize,
    build: Arc<dyn Build>,
}

/// Tells a process's instances apart.
#[derive(PartialEq, Eq, Hash)]
struct Loaded {
    runtime: &'static str,
    file: FileId,
    load_bias: u64,
}

/// One runtime of one process.
#[derive(Clone)]
pub struct Detected {
    pub walker: Option<Walker>,
    pub file: Arc<MappedFile>,
    pub instance: Arc<dyn Instance>,
    /// Whether this machine can run the walker.
    host: Support,
    rank: usize,
}

impl Detected {
    /// None if the file can no longer be read.
    pub fn describe(&self) -> Option<FoundRuntime> {
        let found = self.instance.describe(self.file.binary().ok()?);
        Some(if found.is_supported() {
            FoundRuntime { support: self.host, ..found }
        } else {
            found
        })
    }

    /// A note on the process's waiting tasks, if those cannot be read. `found` describes the runtime.
    pub fn unread_tasks(&self, found: &FoundRuntime) -> Option<Note> {
        let tasks = found.unread_tasks.filter(|_| self.instance.may_have_tasks())?;
        Some(Note::TasksUnread { runtime: found.to_string(), tasks: tasks.into() })
    }

    pub fn placement(&self) -> Option<Placement> {
        Some(self.walker?.facts().placement)
    }

    /// Whether a process without a [walk](Self::walk) may have one soon.
    pub fn is_starting(&self) -> bool {
        self.host == Support::Supported && self.instance.is_starting()
    }

    /// The walker and its layout. None if the process is not to be walked.
    pub fn walk(&self) -> Option<(Walker, Box<[u8]>)> {
        Some((self.walker.filter(|_| self.host == Support::Supported)?, self.instance.layout()?))
    }
}

impl Runtimes {
    pub fn new(options: FrameOptions) -> Self {
        Self { options, compiled: CompiledCode::new(options), known: Arc::default() }
    }

    pub fn heap_reader(&self, process: &Snapshot) -> Option<Box<dyn HeapReader>> {
        self.in_process(process).iter().find_map(|runtime| runtime.instance.heap_reader(process))
    }

    pub fn describe(&self, process: &Snapshot) -> Vec<FoundRuntime> {
        self.in_process(process).iter().filter_map(Detected::describe).collect()
    }

    /// By tid, the lock of a runtime that each of the process's threads waits for.
    pub fn awaited_locks(
        &self,
        process: &Snapshot,
        threads: &[BlockedThread],
    ) -> HashMap<u32, AwaitedLock> {
        let runtimes = self.in_process(process);
        let answers =
            runtimes.iter().flat_map(|it| threads.iter().zip(it.instance.awaited_locks(threads)));
        answers.filter_map(|(thread, lock)| Some((thread.tid, lock?))).collect()
    }

    /// The process's runtimes, in the order of the list.
    pub(super) fn in_process(&self, process: &Snapshot) -> Vec<Detected> {
        let Known { builds, instances, refused, .. } = &mut *self.lock();
        let (mut detected, mut last_file) = (Vec::new(), None);
        // A file's code may be in several mappings.
        for code in process.code().filter(|it| last_file.replace(it.file.id) != Some(it.file.id)) {
            let examine = || self.examine(&code);
            for Examined { runtime, rank, build } in builds.get_or_insert_with(code.file, examine) {
                let (file, load_bias) = (code.file.id, code.load_bias);
                let loaded = Loaded { runtime: runtime.name(), file, load_bias };
                let instance =
                    match instances.get_or_insert_with(process, HashMap::default).entry(loaded) {
                        Entry::Occupied(known) => known.get().clone(),
                        Entry::Vacant(new) => match build.clone().detect(process, &code) {
                            Some(instance) => new.insert(instance).clone(),
                            None => continue,
                        },
                    };
                let walker = runtime.walker();
                let host = host_support(*runtime, refused);
                detected.push(Detected {
                    walker,
                    file: code.file.clone(),
                    instance,
                    host,
                    rank: *rank,
                });
            }
        }
        detected.sort_by_key(|it| it.rank);
        detected
    }

    /// Whether the file holds any runtime.
    pub fn is_in(&self, code: &CodeMapping<'_>) -> bool {
        !self.lock().builds.get_or_insert_with(code.file, || self.examine(code)).is_empty()
    }

    fn examine(&self, code: &CodeMapping<'_>) -> Vec<Examined> {
        let is_wanted = |runtime: &dyn Runtime| {
            self.options.disabled.is_none_or(|disabled| runtime.walker() != Some(disabled))
        };
        let wanted = super::all().enumerate().filter(|&(_, runtime)| is_wanted(runtime));
        let examined = |(rank, runtime): (_, &'static dyn Runtime)| {
            Some(Examined { runtime, rank, build: runtime.examine(code)? })
        };
        wanted.filter_map(examined).collect()
    }

    pub fn lacks_walker(&self, walker: Walker, why: &NoWalker) {
        let mut known = self.lock();
        match why {
            NoWalker::Refused if known.refused.contains(&walker) => {}
            NoWalker::Refused => known.refused.push(walker),
            NoWalker::Postponed { cause, .. } => {
                drop(known.postponed.insert(walker, cause.clone()))
            }
        }
    }

    /// A note on each walker that a process has had to wait for since the last call.
    pub(super) fn take_postponed(&self) -> Vec<Note> {
        let mut causes = std::mem::take(&mut self.lock().postponed);
        let note = |runtime: &dyn Runtime| {
            let cause = causes.remove(&runtime.walker()?)?;
            Some(Note::WalkerPostponed { runtime: runtime.name().into(), cause })
        };
        super::all().filter_map(note).collect()
    }

    /// Forgets the files that have been closed, and the processes that have ended.
    pub(super) fn remove_unused(&self) {
        let mut known = self.lock();
        known.builds.remove_closed();
        known.instances.remove_ended();
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn host_support(runtime: &dyn Runtime, refused: &[Walker]) -> Support {
    let Some(walker) = runtime.walker() else { return Support::Supported };
    if !walker.supports_host() {
        Support::Needs("x86-64")
    } else if refused.contains(&walker) {
        Support::NoWalker(runtime.oldest_kernel())
    } else {
        Support::Supported
    }
}
