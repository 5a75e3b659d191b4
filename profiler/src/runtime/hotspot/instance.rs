//! HotSpot behind the runtime interface.

use std::sync::{Arc, OnceLock};

use profiler_common::Walker;
use profiler_common::runtime::{self, Reply, hotspot};

use super::classes::Classes;
use super::java_code::{JavaCode, JavaPlace};
use super::layout::{self, Jvm};
use super::locks::LockLayout;
use super::main_class::MainPackage;
use super::method::frame_of;
use super::structs::{Exports, Structs};
use super::virtual_threads::{self, VirtualThreads};
use crate::address::StackEntry;
use crate::binary::Binary;
use crate::process::{CodeMapping, Snapshot};
use crate::profile::{Frame, Origin, language};
use crate::runtime::compiled_code::{CompiledCode, SampledFrame};
use crate::runtime::found::FoundRuntime;
use crate::runtime::inlining::Calls;
use crate::runtime::interface::{Build, Instance, Runtime, may_hold_compiler};
use crate::runtime::locks::{AwaitedLock, BlockedThread};
use crate::runtime::naming::{Namer, Replacement, SampledStack};
use crate::stack::Step;
use crate::sys::remote_memory::RemoteMemory;

pub struct HotSpot;

impl Runtime for HotSpot {
    fn name(&self) -> &'static str {
        "HotSpot"
    }

    fn walker(&self) -> Option<Walker> {
        Some(Walker::HotSpot)
    }

    fn programs(&self) -> &'static [&'static str] {
        &["java"]
    }

    fn examine(&self, code: &CodeMapping<'_>) -> Option<Arc<dyn Build>> {
        may_hold_compiler(&code.binary.elf).then_some(())?;
        Some(Arc::new(Exports::of(&code.binary.elf)?))
    }
}

/// The exports lead to tables in the process, so one JVM's layout says nothing of another's.
impl Build for Exports {
    fn detect(
        self: Arc<Self>,
        process: &Snapshot,
        code: &CodeMapping<'_>,
    ) -> Option<Arc<dyn Instance>> {
        // The tables are filled in by the time that the JVM generates code.
        process.perf_map.as_ref()?;
        let structs = Structs::read(process.key().pid, &self, code.load_bias)?;
        let version = layout::version(&structs);
        let shown = version.map(|[major, minor, patch]| format!("{major}.{minor}.{patch}"));
        let mut found = FoundRuntime::new(HotSpot.name(), shown, code.file);
        if version.is_some_and(|[major, ..]| major >= virtual_threads::FIRST_VERSION) {
            found = found.unable_to_read("parked virtual threads");
        }
        let private =
            |owner: &str, name: &str| Some(code.load_bias.wrapping_add(self.private(owner, name)?));
        Some(match version.map(|[major, ..]| major).filter(|it| layout::VERSIONS.contains(it)) {
            None => Arc::new(found.needing("JDK 11 to 25")),
            Some(major) => match Jvm::of(&structs, private, major) {
                Some(jvm) => Arc::new(RunningJvm {
                    found,
                    jvm,
                    main: MainPackage::of(&structs, process),
                    memory: RemoteMemory { tid: process.key().pid },
                    classes: Classes::of(&structs),
                    virtual_threads: VirtualThreads::default(),
                    exports: self.clone(),
                    load_bias: code.load_bias,
                    locks: OnceLock::new(),
                }),
                None => Arc::new(found.needing("OpenJDK's own structures")),
            },
        })
    }
}

struct RunningJvm {
    found: FoundRuntime,
    jvm: Jvm,
    main: Option<MainPackage>,
    memory: RemoteMemory,
    classes: Option<Classes>,
    virtual_threads: VirtualThreads,
    exports: Arc<Exports>,
    load_bias: u64,
    /// Only read once it is needed, as a profile has no use for it.
    locks: OnceLock<Option<LockLayout>>,
}

impl Instance for RunningJvm {
    fn describe(&self, _: &Binary) -> FoundRuntime {
        self.found.clone()
    }

    fn layout(&self) -> Option<Box<[u8]>> {
        Some(bytemuck::bytes_of(&self.jvm.walker).into())
    }

    fn replace(&self, stack: SampledStack<'_>, namer: &mut Namer<'_>) -> Vec<Option<Replacement>> {
        let name = |(step, frame): (&Step, Option<runtime::Frame>)| {
            let at = stack.frame(step.entry()?, frame.filter(|it| it.function != 0)?);
            Some(self.replace_frame(at, namer))
        };
        stack.user.steps().iter().zip(stack.walked_frames()).map(name).collect()
    }

    fn origin(&self, frame: &Frame) -> Option<Origin> {
        match frame.language {
            None => Some(Origin::Library),
            Some(it) if it == language::JAVA => Some(self.main.as_ref()?.origin(&frame.name)),
            Some(_) => None,
        }
    }

    fn awaited_locks(&self, blocked: &[BlockedThread]) -> Vec<Option<AwaitedLock>> {
        let memory = self.memory;
        let read = || LockLayout::of(&Structs::read(memory.tid, &self.exports, self.load_bias)?);
        let layout = self.locks.get_or_init(read).as_ref();
        layout.map_or_else(Vec::new, |layout| layout.awaited(&self.jvm, memory, blocked))
    }

    fn may_have_tasks(&self) -> bool {
        let classes = self.classes.as_ref();
        classes.is_none_or(|classes| self.virtual_threads.may_exist(classes, self.memory))
    }

    fn read_ahead(&self, at: SampledFrame<'_>, compiled: &CompiledCode) -> Option<Reply> {
        let true_words = assumed_words(at.frame)
            .and_then(|assumed| self.frame_words(at, compiled).filter(|&it| it != assumed));
        self.calls(at, compiled);
        JavaPlace::of(at).frame_size(true_words?).map(Reply::FrameSize)
    }
}

impl RunningJvm {
    fn replace_frame(&self, at: SampledFrame<'_>, namer: &mut Namer<'_>) -> Replacement {
        // This stub shares its blob, and so the name that the kernel has read, with others.
        if hotspot::Detail::of(at.frame.detail) == hotspot::Detail::CallStub {
            return namer.profile.intern(Frame::generated("call_stub")).into();
        }
        let has_unproved_caller = assumed_words(at.frame)
            .is_some_and(|assumed| self.frame_words(at, namer.compiled) != Some(assumed));
        let has_callee = matches!(at.entry, StackEntry::ReturnAddress(_));
        let named =
            namer.compiled_frames(at.frame, self.calls(at, namer.compiled), has_callee, frame_of);
        let unnamed = || Replacement { keeps_native: true, ..Replacement::default() };
        Replacement { has_unproved_caller, ..named.unwrap_or_else(unnamed) }
    }

    /// Asked even if no detail is wanted, as stubs have their names from here.
    fn calls(&self, at: SampledFrame<'_>, compiled: &CompiledCode) -> Calls {
        let calls = compiled.ask(at, |code: &mut JavaCode, memory| {
            code.calls(&self.jvm, memory, JavaPlace::of(at)).proved()
        });
        calls.unwrap_or(Calls::Unproved)
    }

    /// The true size of a compiled frame. None if that cannot be proved.
    fn frame_words(&self, at: SampledFrame<'_>, compiled: &CompiledCode) -> Option<u16> {
        compiled.ask(at, |code: &mut JavaCode, memory| {
            code.frame_words(&self.jvm, memory, JavaPlace::of(at))
        })
    }
}

/// The size that the kernel has assumed for the frame, if its caller depends on that.
fn assumed_words(frame: runtime::Frame) -> Option<u16> {
    match hotspot::Detail::of(frame.detail) {
        hotspot::Detail::Compiled { assumed_words: words @ 1.., .. } => Some(words),
        _ => None,
    }
}
