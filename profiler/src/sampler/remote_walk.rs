//! Walks the user stacks of waiting threads from outside, with the walkers that the kernel runs.

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{Array, HashMap, MapData};
use bytemuck::Zeroable;
use elsa::FrozenMap;
use profiler_common::python::{self, Gil, RunningThread, ThreadSearch};
use profiler_common::unwind::{self, Cursor, Node, NodeKey, Page, PageKey, Rule, Tables};
use profiler_common::wait::OpenWait;
use profiler_common::{
    Arch, CodeObject, Memory, Registers, STACK_TOP_BYTES, SampleRecord, Settings, runtime,
};

use super::event::{CodeRecords, RawSample};
use super::maps::{Plain, share_map};
use super::program::Tier;
use super::samples::walk;
use crate::sys::remote_memory::CachedMemory;

const SMALLEST_PAGE: u64 = 4096;
/// The most interpreters and thread states that are looked at in one process.
const MAX_STATES: usize = 1 << 16;

pub struct RemoteWalker {
    interpreters: HashMap<MapData, u32, Plain<python::Process>>,
    runtimes: HashMap<MapData, u32, Plain<runtime::Process>>,
    tables: TableMaps,
    repairs: bool,
    depth: usize,
    python_lines: bool,
}

struct TableMaps {
    pages: HashMap<MapData, PageKey, Plain<Page>>,
    nodes: HashMap<MapData, NodeKey, Plain<Node>>,
    rules: Array<MapData, Plain<Rule>>,
}

impl RemoteWalker {
    pub fn new(ebpf: &Ebpf, settings: &Settings, walker: Tier) -> Result<Self> {
        Ok(Self {
            interpreters: share_map(ebpf, "INTERPRETERS")?,
            runtimes: share_map(ebpf, "RUNTIMES")?,
            tables: TableMaps {
                pages: share_map(ebpf, "UNWIND_PAGES")?,
                nodes: share_map(ebpf, "UNWIND_NODES")?,
                rules: share_map(ebpf, "UNWIND_RULES")?,
            },
            repairs: walker == Tier::Repair,
            depth: settings.depth as usize,
            python_lines: settings.python_lines != 0,
        })
    }

    /// It caches what it reads, so it only serves threads that are waiting already.
    pub fn for_process(&self, pid: u32, tid: u32) -> ProcessWalker<'_> {
        let memory = CachedMemory::new(tid);
        let python = self.interpreters.get(&pid, 0).ok().map(|Plain(process)| process);
        ProcessWalker {
            walker: self,
            tables: CachedTables::new(&self.tables, pid),
            runtime: self.runtimes.get(&pid, 0).ok().map(|Plain(process)| process),
            states: python.map(|process| thread_states(&process, &memory)).unwrap_or_default(),
            python,
            memory,
        }
    }
}

pub struct ProcessWalker<'a> {
    walker: &'a RemoteWalker,
    memory: CachedMemory,
    tables: CachedTables<'a>,
    runtime: Option<runtime::Process>,
    python: Option<python::Process>,
    /// By thread id. Without these hints, each thread would search the whole list.
    states: foldhash::HashMap<u64, u64>,
}

impl ProcessWalker<'_> {
    /// Adds to `sample` all that is in user memory.
    pub fn walk(&mut self, thread: &OpenWait, sample: &mut RawSample, code: &mut CodeRecords) {
        let (record, memory) = (&mut sample.record, &mut self.memory);
        memory.read_through(record.tid);
        let stack_pointer = record.registers.stack_pointer(Arch::HOST);
        let rest_of_page = (SMALLEST_PAGE - stack_pointer % SMALLEST_PAGE) as usize;
        let is_read = |&length: &usize| {
            memory.read_into(stack_pointer, &mut record.stack_top[..length]).is_some()
        };
        let length = [STACK_TOP_BYTES, rest_of_page.min(STACK_TOP_BYTES)].into_iter().find(is_read);
        record.stack_top_len = length.unwrap_or(0) as u32;
        record.leaf_code =
            memory.read(record.registers.instruction_pointer(Arch::HOST)).unwrap_or_default();

        sample.user = match &self.runtime {
            Some(process) => {
                let frames = follow_runtime(record, (process, &self.tables), memory, code);
                sample.add_section(&frames);
                walk(frames.iter().map(|frame| frame.entry), unwind::MAX_FRAMES)
            }
            None if self.walker.repairs => {
                walk(follow_tables(record, &self.tables, memory), unwind::MAX_FRAMES)
            }
            None => walk(
                follow_frame_pointers(&record.registers, memory).take(self.walker.depth),
                self.walker.depth,
            ),
        };
        if let Some(process) = self.python {
            let wanted =
                RunningThread { id: thread.own_tid, process: thread.own_pid, stack_pointer };
            let state = self.walk_python(&process, wanted, sample, code).unwrap_or(0);
            let [futex, _] = sample.record.registers.arguments(Arch::HOST);
            let gil = Gil::of(&process, &self.memory, state);
            sample.record.flags |=
                gil.map_or(0, |gil| gil.flags(&process, &self.memory, state, futex));
        }
    }

    /// Returns the thread's state.
    fn walk_python(
        &self,
        process: &python::Process,
        wanted: RunningThread,
        sample: &mut RawSample,
        records: &mut CodeRecords,
    ) -> Option<u64> {
        let (memory, mut search) = (&self.memory, ThreadSearch::zeroed());
        search.wanted = wanted;
        let hint = self.states.get(&wanted.id.into()).copied().unwrap_or(0);
        if search.begin(process, memory, hint).is_some() {
            (0..python::MAX_SEARCH_STEPS).try_for_each(|_| search.step(process, memory));
        }
        let (mut code, with_lines) = (CodeObject::zeroed(), self.walker.python_lines);
        let frames = (0..python::MAX_FRAMES).map_while(|_| {
            let frame = search.found.frames.step(&process.layout, memory, &mut code, with_lines)?;
            records.add(sample.record.pid, &code, memory);
            Some(frame)
        });
        let frames: Box<[_]> = frames.collect();
        if frames.is_empty() || !search.is_confirmed() {
            return None;
        }
        search.describe(process, &mut sample.record.python);
        sample.add_section(&frames);
        sample
            .add_section(&[python::Walked { frames: frames.len() as u32, ..sample.record.python }]);
        Some(search.found.state)
    }
}

fn follow_tables(
    record: &mut SampleRecord,
    tables: &impl Tables,
    memory: &CachedMemory,
) -> Vec<u64> {
    let (mut cursor, registers) = (Cursor::zeroed(), &record.registers);
    let leaf = cursor.begin(Arch::HOST, registers, tables);
    let next = |_: &u64| cursor.step(Arch::HOST, registers, tables, memory);
    let entries = Vec::from_iter(std::iter::successors(leaf, next).take(unwind::MAX_FRAMES));
    record.flags |= SampleRecord::TAGGED;
    if cursor.had_rule() && entries.len() < unwind::MAX_FRAMES {
        record.flags |= SampleRecord::RULE_FAILED;
    }
    entries
}

fn follow_runtime(
    record: &mut SampleRecord,
    (process, tables): (&runtime::Process, &impl Tables),
    memory: &CachedMemory,
    records: &mut CodeRecords,
) -> Box<[runtime::Frame]> {
    let (mut walk, mut code) = (runtime::Walk::zeroed(), CodeObject::zeroed());
    let process = (process.runtime(), process);
    walk.begin(process, &record.registers, tables, memory);
    let frames = (0..unwind::MAX_FRAMES).map_while(|_| {
        let frame = *walk.step(process, (&record.registers, tables), memory, (&mut code, &()))?;
        if frame.function != 0 {
            records.add(record.pid, &code, memory);
        }
        Some(frame)
    });
    let frames = frames.collect();
    record.flags |= process.0.flags();
    frames
}

/// As the kernel does.
fn follow_frame_pointers(
    registers: &Registers,
    memory: &CachedMemory,
) -> impl Iterator<Item = u64> {
    let frame_pointer = registers.0[Registers::frame_pointer_index(Arch::HOST)];
    let leaf = [frame_pointer, registers.instruction_pointer(Arch::HOST)];
    let frames = std::iter::successors(Some(leaf), |&[frame, _]| memory.read(frame));
    // arm64 keeps a pointer authentication code in the top bits.
    let mask = if Arch::HOST == Arch::Aarch64 { unwind::ADDRESS_MASK } else { u64::MAX };
    frames.map(move |[_, address]| address & mask)
}

fn thread_states(process: &python::Process, memory: &CachedMemory) -> foldhash::HashMap<u64, u64> {
    let states = process
        .interpreters(memory)
        .take(MAX_STATES)
        .flat_map(|it| process.thread_states(memory, it));
    let with_id = |state| Some((memory.field(state, process.layout.thread_id)?, state));
    states.take(MAX_STATES).filter_map(with_id).collect()
}

/// Copies of what the kernel holds for one process.
struct CachedTables<'a> {
    maps: &'a TableMaps,
    pid: u32,
    pages: FrozenMap<u32, Box<Option<Page>>>,
    nodes: FrozenMap<NodeKey, Box<Option<Node>>>,
    rules: FrozenMap<u16, Box<Option<Rule>>>,
}

impl<'a> CachedTables<'a> {
    fn new(maps: &'a TableMaps, pid: u32) -> Self {
        Self {
            maps,
            pid,
            pages: FrozenMap::new(),
            nodes: FrozenMap::new(),
            rules: FrozenMap::new(),
        }
    }
}

impl Tables for CachedTables<'_> {
    fn page(&self, number: u32) -> Option<&Page> {
        cached(&self.pages, number, || self.maps.pages.get(&[self.pid, number], 0).ok())
    }

    fn node(&self, key: NodeKey) -> Option<&Node> {
        cached(&self.nodes, key, || self.maps.nodes.get(&key, 0).ok())
    }

    fn rule(&self, number: u16) -> Option<&Rule> {
        cached(&self.rules, number, || self.maps.rules.get(&number.into(), 0).ok())
    }
}

fn cached<K: Eq + std::hash::Hash, V>(
    cache: &FrozenMap<K, Box<Option<V>>>,
    key: K,
    look_up: impl FnOnce() -> Option<Plain<V>>,
) -> Option<&V> {
    let known = cache.get(&key);
    known
        .unwrap_or_else(|| cache.insert(key, Box::new(look_up().map(|Plain(value)| value))))
        .as_ref()
}
