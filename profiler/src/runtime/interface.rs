//! What a language runtime implements: a [`Runtime`] finds a [`Build`] in a file, and a build gives an
//! [`Instance`] for each process that maps the file.

use std::sync::Arc;

use profiler_common::Walker;
use profiler_common::runtime::Reply;

use super::compiled_code::{CompiledCode, SampledFrame};
use super::found::FoundRuntime;
use super::heap_profile::HeapReader;
use super::locks::{AwaitedLock, BlockedThread};
use super::naming::{Interleaved, Namer, Replacement, SampledStack};
use crate::binary::{Binary, BuiltIns, Elf, FunctionTable};
use crate::process::{CodeMapping, FileId, Location, Snapshot};
use crate::profile::{Frame, FrameId, Marker, Origin, Reason, TASKS};
use crate::sampler::CodeRecords;
use crate::stack::Step;

/// No smaller file holds a JIT compiler, and reading a file's exports takes a while.
const MIN_COMPILER_BYTES: u64 = 4 << 20;

pub trait Runtime: Sync {
    /// The name that the user sees.
    fn name(&self) -> &'static str;

    /// None if the native walker finds all the runtime's frames.
    fn walker(&self) -> Option<Walker> {
        None
    }

    /// The oldest kernel that is known to run the walker.
    fn oldest_kernel(&self) -> &'static str {
        "Linux 6.1"
    }

    /// `doctor` only tries a walker that is slow to load if its runtime is running, or one of these is on `PATH`.
    fn programs(&self) -> &'static [&'static str] {
        &[]
    }

    /// None unless the file holds this runtime. Every mapped file is examined once, so a no must be cheap.
    fn examine(&self, code: &CodeMapping<'_>) -> Option<Arc<dyn Build>>;

    /// The runtime's own table of the file's functions, for the judge and the symbolizer.
    fn function_table(&self, _: &Arc<Elf>) -> Option<Box<dyn FunctionTable>> {
        None
    }

    /// Only asked once the judge meets code in the file that has no unwind data.
    fn built_ins(&self, _: &Arc<Elf>) -> Option<Box<dyn BuiltIns>> {
        None
    }
}

/// A runtime as one file holds it.
pub trait Build: Send + Sync {
    /// None while the process cannot be read, and it is then asked again. An instance is kept.
    fn detect(
        self: Arc<Self>,
        process: &Snapshot,
        code: &CodeMapping<'_>,
    ) -> Option<Arc<dyn Instance>>;
}

/// A runtime in one process.
///
/// The runtime's frames either [replace](Self::replace) native ones, as a JIT compiler's do, or are
/// [interleaved](Self::interleave) with them at an interpreter's evaluation loop.
pub trait Instance: Send + Sync {
    /// The version, and whether it is supported. Asked for each batch that has a sample of the process.
    fn describe(&self, binary: &Binary) -> FoundRuntime;

    /// Whether the sample is in the interpreter, which is in `file`. Only asked of one that cannot be
    /// read, as a program may embed an interpreter and hardly use it.
    fn is_running(&self, stack: SampledStack<'_>, file: FileId) -> bool {
        let locator = stack.process.locator();
        let is_in_file = |entry| matches!(locator.locate(entry), Location::Binary { file: it, .. } if it.id == file);
        stack.user.steps().iter().filter_map(Step::entry).any(is_in_file)
    }

    /// The bytes of what the kernel's walker must know about the process. None if it is not to be walked.
    fn layout(&self) -> Option<Box<[u8]>> {
        None
    }

    /// Whether a [`Self::layout`] that is None should soon be asked for again, as the runtime has yet
    /// to set up what the layout is checked against.
    fn is_starting(&self) -> bool {
        false
    }

    /// Whether the runtime's generated code has no frame pointer, and only pushes three registers.
    /// `--repair` then walks through it.
    fn saves_three_registers(&self) -> bool {
        false
    }

    /// One answer for each step of a stack that the runtime's walker has taken, None for a native frame.
    fn replace(&self, _: SampledStack<'_>, _: &mut Namer<'_>) -> Vec<Option<Replacement>> {
        Vec::new()
    }

    /// Reads a place in compiled code that the kernel has just reported, for [`Self::replace`] to find.
    fn read_ahead(&self, _: SampledFrame<'_>, _: &CompiledCode) -> Option<Reply> {
        None
    }

    /// None if the native stack stands as it is. `native` has the frames of each step, leaf first.
    fn interleave(
        &self,
        _: SampledStack<'_>,
        _native: &[&[FrameId]],
        _: &mut Namer<'_>,
    ) -> Option<Interleaved> {
        None
    }

    /// Whether a function is the program's, where only the runtime can tell. `frame` is in a managed
    /// language, or in the file that holds the runtime.
    fn origin(&self, frame: &Frame) -> Option<Origin> {
        frame.language.is_none().then_some(Origin::Library)
    }

    /// For each of the process's blocked threads, the runtime's lock that it waits for, or no answers
    /// at all. Each call reads the process afresh, as a deadlock takes two readings that agree.
    fn awaited_locks(&self, _: &[BlockedThread]) -> Vec<Option<AwaitedLock>> {
        Vec::new()
    }

    /// False if the process surely has none of the [`FoundRuntime::unread_tasks`], which then need
    /// no note. Asked for each batch that has a sample of the process.
    fn may_have_tasks(&self) -> bool {
        true
    }

    /// None unless the process has suspended tasks that can be read. Asked when its mappings change.
    fn task_reader(&self, _: &Snapshot, _with_lines: bool) -> Option<Box<dyn TaskReader>> {
        None
    }

    /// None unless the runtime samples its own heap.
    fn heap_reader(&self, _: &Snapshot) -> Option<Box<dyn HeapReader>> {
        None
    }

    /// The second frame of the tasks' stacks, one of [`TASK_ROOTS`](crate::profile::TASK_ROOTS).
    fn task_root(&self) -> &'static str {
        TASKS
    }

    /// Names a frame that the [`TaskReader`] has found.
    fn task_frame(&self, _: TaskFrame, _: &mut Namer<'_>) -> Option<FrameId> {
        None
    }
}

/// Reads one process's suspended tasks while it runs.
pub trait TaskReader: Send {
    /// Adds the code objects that name the tasks' frames to `code`.
    fn read(&mut self, code: &mut CodeRecords) -> TaskRound;
}

#[derive(Default)]
pub struct TaskRound {
    /// Each distinct stack, with the number of tasks that have it.
    pub stacks: foldhash::HashMap<TaskStack, u32>,
    /// The tasks that were dropped, as they changed while they were read.
    pub changed: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TaskStack {
    /// Innermost first. Empty if the task runs no code of the runtime's language.
    pub frames: Vec<TaskFrame>,
    /// Stands for the inner frames that could not be followed.
    pub marker: Option<Marker>,
    /// The stack of a task that runs native code, innermost first. Such a task has no `frames`.
    pub native: Arc<[Step]>,
    pub reason: Reason,
}

impl TaskStack {
    /// A chain of coroutines that awaits something.
    pub fn awaiting(frames: Vec<TaskFrame>, marker: Option<Marker>) -> Self {
        Self { frames, marker, native: Arc::default(), reason: Reason::Await }
    }

    pub fn native(native: Arc<[Step]>, reason: Reason) -> Self {
        Self { frames: Vec::new(), marker: None, native, reason }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.frames) + size_of_val(&*self.native)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TaskFrame {
    /// The key of the code object.
    pub code: u64,
    pub instruction: u32,
}

/// A version that is not supported is a build and an instance that can only describe itself.
impl Build for FoundRuntime {
    fn detect(self: Arc<Self>, _: &Snapshot, _: &CodeMapping<'_>) -> Option<Arc<dyn Instance>> {
        Some(self)
    }
}

impl Instance for FoundRuntime {
    fn describe(&self, _: &Binary) -> FoundRuntime {
        self.clone()
    }
}

/// A cheap first test for [`Runtime::examine`].
pub fn may_hold_compiler(elf: &Elf) -> bool {
    elf.layout.code_bytes() >= MIN_COMPILER_BYTES
}
