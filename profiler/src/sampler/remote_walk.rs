//! Walks the user stacks of waiting threads from outside, with the walkers that the kernel runs.

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{Array, HashMap, MapData};
use bytemuck::Zeroable;
use elsa::FrozenMap;
use profiler_common::runtime::hotspot::FrameSize;
use profiler_common::unwind::{self, Cursor, Node, NodeKey, Page, PageKey, Rule, Tables};
use profiler_common::wait::OpenWait;
use profiler_common::{
    Arch, Assignment, AssignmentKey, CodeObject, KernelSettings, Memory, OwnIds, Placement,
    SampleDraft, SampleRecord, WalkHost,
};

use super::event::CodeRecords;
use super::maps::{Plain, share_map};
use super::walker_maps::AssignmentMap;
use crate::sys::remote_memory::CachedMemory;

/// What the kernel's walkers have been told, as the agent reads it back.
pub struct RemoteWalker {
    assignments: AssignmentMap,
    pages: HashMap<MapData, PageKey, Plain<Page>>,
    nodes: HashMap<MapData, NodeKey, Plain<Node>>,
    rules: Array<MapData, Plain<Rule>>,
    frame_sizes: Array<MapData, u64>,
    settings: KernelSettings,
    has_repair: bool,
}

impl RemoteWalker {
    pub fn new(ebpf: &Ebpf, settings: KernelSettings, has_repair: bool) -> Result<Self> {
        Ok(Self {
            assignments: share_map(ebpf, "ASSIGNMENTS")?,
            pages: share_map(ebpf, "UNWIND_PAGES")?,
            nodes: share_map(ebpf, "UNWIND_NODES")?,
            rules: share_map(ebpf, "UNWIND_RULES")?,
            frame_sizes: share_map(ebpf, "FRAME_SIZES")?,
            settings,
            has_repair,
        })
    }

    /// The result caches what it reads, so it only serves threads that are waiting already. The
    /// code that names their frames is added to `code`.
    pub fn for_process<'a>(
        &'a self,
        thread: &OpenWait,
        code: &'a mut CodeRecords,
    ) -> RemoteProcess<'a> {
        let (pid, memory) = (thread.record.pid, CachedMemory::new(thread.record.tid));
        let [replacing, interleaved] =
            [Placement::Replacing, Placement::Interleaved].map(|placement| {
                let key = Plain(AssignmentKey::new(pid, placement));
                self.assignments.get(&key, 0).ok().map(|Plain(assignment)| assignment)
            });
        let mut hints = foldhash::HashMap::default();
        if let Some(assignment) = interleaved {
            assignment.list_threads(&memory, |thread, hint| hints.extend([(thread, hint)]));
        }
        RemoteProcess {
            maps: self,
            pid,
            replacing,
            interleaved,
            hints,
            memory,
            pages: FrozenMap::new(),
            nodes: FrozenMap::new(),
            rules: FrozenMap::new(),
            own_ids: OwnIds { pid: thread.own_pid, tid: thread.own_tid },
            draft: Box::new(SampleDraft::zeroed()),
            code,
        }
    }
}

/// One process, and the thread of it that is being walked.
pub struct RemoteProcess<'a> {
    maps: &'a RemoteWalker,
    pid: u32,
    replacing: Option<Assignment>,
    interleaved: Option<Assignment>,
    /// Each [`WalkHost::thread_hint`], by the thread's own id.
    hints: foldhash::HashMap<u64, u64>,
    memory: CachedMemory,
    pages: FrozenMap<u32, Box<Option<Page>>>,
    nodes: FrozenMap<NodeKey, Box<Option<Node>>>,
    rules: FrozenMap<u16, Box<Option<Rule>>>,
    own_ids: OwnIds,
    draft: Box<SampleDraft>,
    code: &'a mut CodeRecords,
}

impl RemoteProcess<'_> {
    /// Adds all that is in user memory to a sample from the task iterator. None if that is malformed.
    pub fn complete(&mut self, thread: &OpenWait, sample: &[u8]) -> Option<&[u8]> {
        self.draft.resume(sample)?;
        self.own_ids.tid = thread.own_tid;
        self.memory.read_through(thread.record.tid);
        self.draft.record.copy_user_memory(Arch::HOST, &self.memory);
        if self.draft.record.flags & SampleRecord::HAS_REGISTERS != 0 {
            let code = &mut CodeObject::zeroed();
            match self.replacing {
                Some(assignment) => assignment.walk(self, code),
                None if self.maps.has_repair => Cursor::zeroed().add_frames(self),
                None => unwind::follow_frame_pointers(self),
            }
            if let Some(assignment) = self.interleaved {
                assignment.walk(self, code);
            }
        }
        Some(self.draft.finish())
    }
}

impl WalkHost for RemoteProcess<'_> {
    type CodeBuffer = CodeObject;

    fn settings(&self) -> &KernelSettings {
        &self.maps.settings
    }

    fn draft(&self) -> &SampleDraft {
        &self.draft
    }

    fn draft_mut(&mut self) -> &mut SampleDraft {
        &mut self.draft
    }

    fn own_ids(&self, _: [u64; 2]) -> Option<OwnIds> {
        Some(self.own_ids)
    }

    fn send_code(&mut self, code: &mut CodeObject) -> Option<()> {
        self.code.add(self.pid, code, &self.memory);
        Some(())
    }

    fn thread_hint(&self) -> u64 {
        self.hints.get(&self.own_ids.tid.into()).copied().unwrap_or(0)
    }

    fn frame_bytes(&self, instruction: FrameSize) -> Option<u64> {
        FrameSize(self.maps.frame_sizes.get(&instruction.slot(), 0).ok()?).bytes_for(instruction)
    }
}

impl Memory for RemoteProcess<'_> {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.memory.read_into(address, buffer)
    }
}

impl Tables for RemoteProcess<'_> {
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
