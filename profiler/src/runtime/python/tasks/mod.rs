//! The suspended asyncio tasks of CPython 3.14 and later, read while the process runs.
//!
//! ```text
//! thread state -> task -> task -> ...
//!                  `-> coroutine -> coroutine -> future
//! ```
//!
//! Nothing holds the process still, and a task has no version number. So a chain of coroutines is
//! read several times, and is dropped unless all readings agree. Tasks are read in batches, through
//! a cache of memory blocks. If no block of a batch has changed, all its chains agree.

pub mod chain;
mod layout;
mod list;
mod objects;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Zeroable;
use foldhash::HashMap;
use foldhash::quality::FixedState;
use profiler_common::python::{self, Frame, Position};
use profiler_common::{CodeObject, Memory};

use self::chain::{Chain, Chains, Reading};
use self::layout::TaskLayout;
use self::list::{Task, TaskList};
use super::interpreter::{Interpreters, LoadedInterpreter};
use crate::process::{FileCache, Snapshot};
use crate::profile::Marker;
use crate::sampler::CodeRecords;
use crate::sys::clock::Time;
use crate::sys::procfs;
use crate::sys::remote_memory::{CachedMemory, RemoteMemory};

/// Few enough that their memory fits the cache, even if every object has a block of its own.
const BATCH_TASKS: usize = 128;
/// A busy task reuses its coroutines' memory every few microseconds, so two readings can be torn
/// in the same way: one in 25 pairs agreed, and half of those were wrong.
const READINGS: usize = 8;
/// For a chain that was confirmed in the round before. Its frames are named between the two.
const RENEWAL_READINGS: usize = 2;

/// The tasks of one process that await the same thing in one round.
#[derive(Clone)]
pub struct TaskSample {
    pub time: Time,
    pub pid: u32,
    pub process: Arc<Snapshot>,
    pub weight: u32,
    /// Innermost first. Empty if the task's coroutine is not Python's own.
    pub frames: Vec<Frame>,
    /// Stands for the rest of a chain that could not be followed to its end.
    pub marker: Option<Marker>,
}

#[derive(Default)]
pub struct Tasks {
    pub samples: Vec<TaskSample>,
    pub code: CodeRecords,
    /// Samples of chains that changed while they were read.
    pub dropped: u64,
    /// The longest time that one reading stands for.
    pub oldest: Duration,
}

#[derive(Default)]
pub struct TaskReader {
    with_lines: bool,
    interpreters: Interpreters,
    modules: FileCache<Option<TaskLayout>>,
    processes: HashMap<u32, AsyncProcess>,
}

/// One that has loaded `_asyncio`.
struct AsyncProcess {
    snapshot: Arc<Snapshot>,
    loaded: LoadedInterpreter,
    layout: python::Layout,
    list: TaskList,
    chains: Chains,
    /// By task, a hash of the chain that it had in the last round.
    confirmed: HashMap<Task, u64>,
}

impl TaskReader {
    pub fn new(with_lines: bool) -> Self {
        Self { with_lines, ..Self::default() }
    }

    /// `process` is None once it has exited.
    pub fn update(&mut self, pid: u32, process: Option<Arc<Snapshot>>) {
        match process.and_then(|process| self.examine(process)) {
            Some(process) => self.processes.insert(pid, process),
            None => self.processes.remove(&pid),
        };
        self.interpreters.remove_closed();
        self.modules.remove_closed();
    }

    /// Each suspended task gives one sample.
    pub fn read(&mut self, time: Time) -> Tasks {
        let mut found = Tasks::default();
        for (&pid, process) in &mut self.processes {
            let (chains, changed) = process.read(pid, self.with_lines, &mut found.code);
            found.dropped += changed;
            found.samples.extend(chains.into_iter().map(|((frames, marker), tasks)| TaskSample {
                time,
                pid,
                process: process.snapshot.clone(),
                weight: tasks,
                frames,
                marker,
            }));
        }
        found
    }

    fn examine(&mut self, snapshot: Arc<Snapshot>) -> Option<AsyncProcess> {
        let loaded = self.interpreters.in_process(&snapshot)?;
        let (layout, coroutines) = (loaded.interpreter.layout?, loaded.interpreter.coroutines?);
        let tasks = snapshot.code().find_map(|code| {
            *self.modules.get_or_insert_with(code.file, || TaskLayout::of(code.binary))
        })?;
        let python = python::Process { runtime: loaded.runtime, pid_namespace: [0; 2], layout };
        Some(AsyncProcess {
            snapshot,
            loaded,
            layout,
            list: TaskList::new(python, tasks, coroutines.objects),
            chains: Chains::new(layout, coroutines),
            confirmed: HashMap::default(),
        })
    }
}

/// The frames of a chain, and its marker. Equal ones are counted together.
type TasksByChain = HashMap<(Vec<Frame>, Option<Marker>), u32>;

/// One reading of all the tasks of a process.
struct Round<'a> {
    pid: u32,
    with_lines: bool,
    tasks: CachedMemory,
    /// Apart from `tasks`, as a code object's reference count keeps changing.
    code_objects: CachedMemory,
    records: &'a mut CodeRecords,
    /// [`AsyncProcess::confirmed`] of the round before.
    earlier: HashMap<Task, u64>,
    found: TasksByChain,
    changed: u64,
}

/// A chain that has held so far.
struct Candidate {
    task: Task,
    chain: Chain,
    hash: u64,
    frames: Vec<Frame>,
    readings_needed: usize,
}

impl AsyncProcess {
    /// Also returns how many chains changed meanwhile.
    fn read(&mut self, pid: u32, with_lines: bool, code: &mut CodeRecords) -> (TasksByChain, u64) {
        let is_alive = |&tid: &u32| RemoteMemory { tid }.read::<u8>(self.loaded.runtime).is_some();
        let tid = Some(pid).filter(is_alive).or_else(|| procfs::threads(pid).find(is_alive));
        let Some(tid) = tid.filter(|&tid| self.loaded.check_layout(tid)) else {
            return Default::default();
        };
        let (tasks, changed) = self.list.read(RemoteMemory { tid });
        let mut round = Round {
            pid,
            with_lines,
            tasks: CachedMemory::for_objects(tid),
            code_objects: CachedMemory::for_objects(tid),
            records: code,
            earlier: std::mem::take(&mut self.confirmed),
            found: TasksByChain::default(),
            changed,
        };
        self.chains.forget_types();
        for batch in tasks.chunks(BATCH_TASKS) {
            let candidates = self.read_batch(batch, &mut round);
            self.confirm(candidates, &mut round);
        }
        (round.found, round.changed)
    }

    fn read_chain(&mut self, memory: &CachedMemory, task: Task) -> Option<Reading> {
        self.chains.read(memory, self.list.state(memory, task)?)
    }

    /// The first reading. Later ones show that each chain has kept its code alive while it was named.
    fn read_batch(&mut self, tasks: &[Task], round: &mut Round<'_>) -> Vec<Candidate> {
        round.tasks.clear();
        round.code_objects.clear();
        let (layout, mut named) = (self.layout, HashMap::default());
        let mut name = |position: Position| {
            *named.entry(position).or_insert_with(|| {
                let (mut code, memory) = (CodeObject::zeroed(), &round.code_objects);
                let frame =
                    position.suspended_frame(&layout, memory, &mut code, round.with_lines)?;
                round.records.add(round.pid, &code, memory);
                Some(frame)
            })
        };
        let mut candidates = Vec::with_capacity(tasks.len());
        for &task in tasks {
            let chain = match self.read_chain(&round.tasks, task) {
                Some(Reading::NotSuspended) => continue,
                Some(Reading::Suspended(chain)) => Some(chain),
                None => None,
            };
            let candidate = chain.and_then(|chain| {
                let frames = chain.links.iter().rev().map(|link| name(link.position));
                let frames = frames.collect::<Option<_>>()?;
                let hash = FixedState::default().hash_one(&chain);
                let is_known = round.earlier.get(&task) == Some(&hash);
                let readings_needed = if is_known { RENEWAL_READINGS } else { READINGS };
                Some(Candidate { task, chain, hash, frames, readings_needed })
            });
            round.changed += u64::from(candidate.is_none());
            candidates.extend(candidate);
        }
        candidates
    }

    /// Counts the chains that all further readings agree with.
    fn confirm(&mut self, mut candidates: Vec<Candidate>, round: &mut Round<'_>) {
        for reading in 2..=READINGS {
            let before = candidates.len();
            if before > 0 && round.tasks.refresh() {
                candidates.retain(|it| {
                    let again = self.read_chain(&round.tasks, it.task);
                    matches!(again, Some(Reading::Suspended(chain)) if chain == it.chain)
                });
                round.changed += (before - candidates.len()) as u64;
            }
            for it in candidates.extract_if(.., |it| it.readings_needed == reading) {
                *round.found.entry((it.frames, it.chain.marker)).or_default() += 1;
                self.confirmed.insert(it.task, it.hash);
            }
        }
    }
}
