//! What the sampler yields.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::allocation::Allocation;
use profiler_common::held::MappingReport;
use profiler_common::section::{SectionItem, Sections};
use profiler_common::wait::{WaitCause, WaitRecord};
use profiler_common::wait_detail::WokenThread;
use profiler_common::{
    Arch, CodeObject, Memory, Placement, RecordHeader, RecordKind, SampleRecord, Walker,
};

use super::stack_copy::StackCopy;
use super::wait_detail::{RawDetail, WaitObject, Waker};
use crate::sys::clock::Time;
use crate::sys::procfs::MappingRecord;

/// A sample with both of the kernel's walks, leaf first and not yet judged.
#[derive(Clone)]
pub struct RawSample {
    pub record: SampleRecord,
    pub user: Walk,
    pub kernel: Walk,
    /// None unless the walk has lacked an unwind rule, and is yet to be made again.
    pub stack_copy: Option<StackCopy>,
    /// What the walkers of runtimes have found. See [`Self::section`].
    pub sections: Box<[u64]>,
    /// None if the thread was on a CPU.
    pub wait: Option<RawWait>,
    /// Set for a listed thread, and by the tracker for a wait that it has counted.
    pub waits_on: Option<WaitObject>,
    /// Set by the tracker, which puts the waker's sample before this one.
    pub waker: Option<Waker>,
    /// The process's command line at the time. None until the tracker has set it, and if it is not known.
    pub title: Option<Arc<str>>,
    /// None unless the sample was taken at a probe.
    pub allocation: Option<Allocation>,
    /// Set once all allocations with this stack have been added up.
    pub site_bytes: Option<SiteBytes>,
}

/// What one stack has allocated.
#[derive(Clone, Copy, Default)]
pub struct SiteBytes {
    pub live: u64,
    pub allocated: u64,
}

#[derive(Clone, Copy, Default)]
pub struct RawWait {
    pub cause: WaitCause,
    /// The agent has walked the stack, and not the kernel.
    pub is_listed: bool,
    /// All zero until the pipeline has counted the wait.
    pub time: WaitTime,
}

/// What a wait's stack stands for.
#[derive(Clone, Copy, Default)]
pub struct WaitTime {
    /// `task_struct.__state` while the thread was blocked.
    pub state: u64,
    /// The thread is blocked first, and then runnable.
    pub blocked: Periods,
    pub runnable: Periods,
    /// The thread has waited since before the window was opened.
    pub never_ran: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Periods {
    pub count: u32,
    pub end: Time,
}

/// What the ring buffer has delivered since it was last read.
#[derive(Default)]
pub struct RawBatch {
    /// A wait's stack comes no later than its first report.
    pub samples: Vec<RawSample>,
    pub ended_waits: Vec<WaitRecord>,
    /// A wait's detail comes before its end.
    pub wait_details: Vec<RawDetail>,
    /// Each [`CodeObject`] with its line table, which arrives before the samples that need it.
    pub code_objects: Vec<Box<[u8]>>,
    /// Grows by one with each batch.
    pub epoch: u32,
}

/// Code objects that the agent has read itself, in the form in which the kernel sends them.
#[derive(Default)]
pub struct CodeRecords(HashMap<CodeKey, Box<[u8]>>);

/// What a code object is known by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CodeKey {
    pub pid: u32,
    /// See [`CodeObject::key`].
    pub key: u64,
}

impl CodeRecords {
    pub fn add(&mut self, pid: u32, code: &CodeObject, memory: &impl Memory) {
        if code.key != 0 {
            self.0.entry(CodeKey { pid, key: code.key }).or_insert_with(|| {
                let mut table = vec![0; code.line_table_bytes as usize];
                let is_read = memory.read_into(code.line_table, &mut table).is_some();
                let table = if is_read { &table[..] } else { &[] };
                let header = RecordHeader::new(RecordKind::Code, size_of_val(code) + table.len());
                let code = CodeObject { header, pid, ..*code };
                [bytemuck::bytes_of(&code), table].concat().into()
            });
        }
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn into_records(self) -> impl Iterator<Item = Box<[u8]>> {
        self.0.into_values()
    }
}

/// The entries of one stack, leaf first.
#[derive(Clone, Default)]
pub struct Walk {
    pub entries: Arc<[u64]>,
    /// The kernel stops at its depth limit without saying so.
    pub hit_limit: bool,
}

impl Walk {
    /// The entries up to the first zero, from a walk that could take `depth` of them.
    pub(super) fn new(entries: impl Iterator<Item = u64>, depth: usize) -> Self {
        let mut kept = Vec::with_capacity(entries.size_hint().0);
        kept.extend(entries.take_while(|&entry| entry != 0));
        match kept.len() {
            0 => Self::default(),
            length => Self { hit_limit: length >= depth, entries: kept.into() },
        }
    }
}

impl RawSample {
    /// A sample of a running thread, without any frames.
    pub fn new(record: SampleRecord) -> Self {
        let (user, kernel, sections) = Default::default();
        Self {
            record,
            user,
            kernel,
            sections,
            stack_copy: None,
            wait: None,
            waits_on: None,
            waker: None,
            title: None,
            allocation: None,
            site_bytes: None,
        }
    }

    /// The items of one type that the walkers of runtimes have added. Frames are innermost first.
    pub fn section<T: SectionItem>(&self) -> &[T] {
        Sections(&self.sections).get()
    }

    /// The walker that has produced `user` in place of the native one. The sample then has a
    /// [`runtime::Frame`](profiler_common::runtime::Frame) for each entry.
    pub fn native_walker(&self) -> Option<Walker> {
        self.record.walker(Placement::Replacing)
    }

    /// The walker that has added an interpreter's frames, if the sample has any.
    pub fn interpreter(&self) -> Option<Walker> {
        self.record.walker(Placement::Interleaved)
    }

    /// The thread whose wait this sample's thread ends. None unless the sample is of a waker.
    pub fn woken_thread(&self) -> Option<u32> {
        self.section().first().map(|&WokenThread(tid)| tid as u32)
    }

    pub fn time(&self) -> Time {
        Time(self.record.time_ns)
    }

    /// How many periods the sample stands for.
    pub fn weight(&self) -> u64 {
        self.wait
            .map_or(1, |it| u64::from(it.time.blocked.count) + u64::from(it.time.runnable.count))
    }

    /// The user instruction that was about to run. None during an exec, where it is the old program's.
    pub fn leaf_address(&self) -> Option<u64> {
        let SampleRecord { flags, registers, .. } = &self.record;
        let is_in_exec = flags & SampleRecord::IN_KERNEL != 0 && registers.entered_exec(Arch::HOST);
        let address = registers.instruction_pointer(Arch::HOST);
        (flags & SampleRecord::HAS_REGISTERS != 0 && !is_in_exec && address != 0).then_some(address)
    }

    /// About how much memory the sample holds.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.user.entries) + size_of_val(&*self.sections)
    }

    /// The keys of the code objects that name the sample's frames.
    pub fn code_objects(&self) -> impl Iterator<Item = CodeKey> {
        Sections(&self.sections).code_keys().map(|key| CodeKey { pid: self.record.pid, key })
    }

    pub fn thread_name(&self) -> &[u8] {
        self.record.comm.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// Something that changed what addresses mean.
#[derive(Debug)]
pub struct Change {
    pub time: Time,
    pub pid: u32,
    pub tid: u32,
    pub kind: ChangeKind,
}

#[derive(Debug)]
pub enum ChangeKind {
    Forked { parent: u32 },
    ThreadStarted,
    ThreadExited,
    Executed { name: Vec<u8> },
    Renamed { name: Vec<u8> },
    Mapped(MappingRecord),
}

/// Code that the kernel generated, such as a BPF program.
pub struct KernelCode {
    pub range: Range<u64>,
    pub name: Vec<u8>,
    pub is_freed: bool,
}

#[derive(Default)]
pub struct Changes {
    /// The changes in order of time, each after all that led to it.
    pub processes: Vec<Change>,
    pub kernel_code: Vec<KernelCode>,
    /// What the kernel side says about some of those mappings.
    pub reports: Vec<MappingReport>,
    /// Records may have been missed from then until now.
    pub missed_since: Option<Time>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.processes.is_empty() && self.kernel_code.is_empty() && self.missed_since.is_none()
    }
}
