//! Suspended asyncio tasks, read while the process runs.
//!
//! ```text
//! list or weak set -> task, task, ...
//!                      `-> coroutine -> coroutine -> future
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

use bytemuck::Zeroable;
use foldhash::HashMap;
use foldhash::quality::FixedState;
use profiler_common::CodeObject;
use profiler_common::python::{self, Position};

use self::chain::{Chain, Chains, Reading};
use self::layout::TaskLayout;
use self::list::{Task, TaskList};
use super::interpreter::LoadedInterpreter;
use crate::process::Snapshot;
use crate::runtime::interface::{TaskFrame, TaskReader, TaskRound, TaskStack};
use crate::sampler::CodeRecords;
use crate::sys::remote_memory::{CachedMemory, RemoteMemory};

/// Few enough that their memory fits the cache, even if every object has a block of its own.
const BATCH_TASKS: usize = 128;
/// A busy task reuses its coroutines' memory every few microseconds, so two readings can be torn
/// in the same way: one in 25 pairs agreed, and half of those were wrong.
const READINGS: usize = 8;
/// The readings of a chain that was confirmed in the round before. Its frames are named between the two.
const RENEWAL_READINGS: usize = 2;

/// A process that may have asyncio tasks.
pub struct AsyncProcess {
    loaded: LoadedInterpreter,
    with_lines: bool,
    layout: python::Layout,
    list: TaskList,
    chains: Chains,
    /// By task, a hash of the chain that it had in the last round.
    confirmed: HashMap<Task, u64>,
}

/// One reading of all the tasks of a process.
struct Round<'a> {
    tasks: CachedMemory,
    /// Apart from `tasks`, as a code object's reference count keeps changing.
    code_objects: CachedMemory,
    records: &'a mut CodeRecords,
    /// [`AsyncProcess::confirmed`] of the round before.
    earlier: HashMap<Task, u64>,
    found: TaskRound,
}

/// A chain that has held so far.
struct Candidate {
    task: Task,
    chain: Chain,
    hash: u64,
    frames: Vec<TaskFrame>,
    readings_needed: usize,
}

impl TaskReader for AsyncProcess {
    fn read(&mut self, code: &mut CodeRecords) -> TaskRound {
        let memory = RemoteMemory::of_living_thread(self.loaded.pid, self.loaded.runtime);
        let Some(memory) = memory.filter(|it| self.loaded.check_layout(it.tid)) else {
            return Default::default();
        };
        let (tasks, changed) = self.list.read(memory);
        let mut round = Round {
            tasks: CachedMemory::for_objects(memory.tid),
            code_objects: CachedMemory::for_objects(memory.tid),
            records: code,
            earlier: std::mem::take(&mut self.confirmed),
            found: TaskRound { changed, ..TaskRound::default() },
        };
        self.chains.forget_types();
        for batch in tasks.chunks(BATCH_TASKS) {
            let candidates = self.read_batch(batch, &mut round);
            self.confirm(candidates, &mut round);
        }
        round.found
    }
}

impl AsyncProcess {
    /// None if the process can have no tasks that can be read.
    pub fn new(loaded: LoadedInterpreter, process: &Snapshot, with_lines: bool) -> Option<Self> {
        let (layout, coroutines) = (loaded.interpreter.layout?, loaded.interpreter.coroutines?);
        let tasks = TaskLayout::of(loaded.interpreter.version?, process)?;
        let python = python::Process { runtime: loaded.runtime, pid_namespace: [0; 2], layout };
        Some(Self {
            loaded,
            with_lines,
            layout,
            list: TaskList::new(python, tasks, coroutines.objects),
            chains: Chains::new(layout, coroutines),
            confirmed: HashMap::default(),
        })
    }

    fn read_chain(&mut self, memory: &CachedMemory, task: Task) -> Option<Reading> {
        let state = self.list.state(memory, task)?;
        self.chains.read(memory, state)
    }

    /// The first reading. Later ones show that each chain has kept its code alive while it was named.
    fn read_batch(&mut self, tasks: &[Task], round: &mut Round<'_>) -> Vec<Candidate> {
        round.tasks.clear();
        round.code_objects.clear();
        let (layout, pid, with_lines) = (self.layout, self.loaded.pid, self.with_lines);
        let mut named = HashMap::default();
        let mut name = |position: Position| {
            *named.entry(position).or_insert_with(|| {
                let (mut code, memory) = (CodeObject::zeroed(), &round.code_objects);
                let frame = position.suspended_frame(&layout, memory, &mut code, with_lines)?;
                round.records.add(pid, &code, memory);
                Some(TaskFrame { code: frame.code, instruction: frame.instruction })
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
            round.found.changed += u64::from(candidate.is_none());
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
                round.found.changed += (before - candidates.len()) as u64;
            }
            for it in candidates.extract_if(.., |it| it.readings_needed == reading) {
                let stack = TaskStack::awaiting(it.frames, it.chain.marker);
                *round.found.stacks.entry(stack).or_default() += 1;
                self.confirmed.insert(it.task, it.hash);
            }
        }
    }
}
