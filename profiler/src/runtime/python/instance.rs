//! CPython behind the runtime interface.

use std::sync::Arc;

use profiler_common::{Walker, python};

use super::frames::function_frame;
use super::gil;
use super::interpreter::{Interpreter, LoadedInterpreter};
use super::tasks::AsyncProcess;
use crate::binary::Binary;
use crate::process::{CodeMapping, Snapshot};
use crate::profile::{FrameId, language};
use crate::runtime::found::{FoundRuntime, InterpreterBuild, Support};
use crate::runtime::interface::{Build, Instance, Runtime, TaskFrame, TaskReader};
use crate::runtime::interleave::interleave;
use crate::runtime::locks::{AwaitedLock, BlockedThread};
use crate::runtime::naming::{Interleaved, Namer, SampledStack};
use crate::sys::procfs;

pub struct Python;

impl Runtime for Python {
    fn name(&self) -> &'static str {
        "Python"
    }

    fn walker(&self) -> Option<Walker> {
        Some(Walker::Python)
    }

    fn oldest_kernel(&self) -> &'static str {
        "Linux 5.17"
    }

    fn examine(&self, code: &CodeMapping<'_>) -> Option<Arc<dyn Build>> {
        Some(Arc::new(Interpreter::of(self.name(), code.file, code.binary)?))
    }
}

impl Build for Interpreter {
    fn detect(
        self: Arc<Self>,
        process: &Snapshot,
        code: &CodeMapping<'_>,
    ) -> Option<Arc<dyn Instance>> {
        Some(Arc::new(LoadedInterpreter::new(self, process.key().pid, code.load_bias)))
    }
}

impl Instance for LoadedInterpreter {
    fn describe(&self, binary: &Binary) -> FoundRuntime {
        let interpreter = &self.interpreter;
        let support = match self.check_layout(self.pid) {
            true => Support::Supported,
            false if interpreter.has_misfit() => Support::LayoutDiffers,
            false => Support::Needs("Python 3.11 to 3.15"),
        };
        let build = InterpreterBuild {
            language: language::PYTHON,
            keeps_frame_pointers: interpreter.keeps_frame_pointers(binary),
        };
        let unread_tasks = interpreter.coroutines.is_none().then_some("suspended asyncio tasks");
        FoundRuntime {
            support,
            interpreter: Some(build),
            unread_tasks,
            ..interpreter.found.clone()
        }
    }

    fn layout(&self) -> Option<Box<[u8]>> {
        let process = python::Process {
            layout: self.interpreter.layout?,
            runtime: self.runtime,
            pid_namespace: procfs::pid_namespace(self.pid)?,
        };
        Some(bytemuck::bytes_of(&process).into())
    }

    fn interleave(
        &self,
        stack: SampledStack<'_>,
        native: &[&[FrameId]],
        namer: &mut Namer<'_>,
    ) -> Option<Interleaved> {
        interleave(self, stack, native, namer)
    }

    fn awaited_locks(&self, threads: &[BlockedThread]) -> Vec<Option<AwaitedLock>> {
        gil::awaited(self, threads).unwrap_or_default()
    }

    fn task_reader(&self, process: &Snapshot, with_lines: bool) -> Option<Box<dyn TaskReader>> {
        Some(Box::new(AsyncProcess::new(self.clone(), process, with_lines)?))
    }

    fn task_frame(&self, frame: TaskFrame, namer: &mut Namer<'_>) -> Option<FrameId> {
        function_frame(&*namer.code_objects.get(frame.code)?, frame.instruction, namer)
    }
}
