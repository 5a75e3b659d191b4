//! CRuby behind the runtime interface.

use std::sync::Arc;

use profiler_common::Walker;

use super::gvl;
use super::interpreter::{Interpreter, LoadedInterpreter};
use crate::binary::Binary;
use crate::process::{CodeMapping, Snapshot};
use crate::profile::{FrameId, language};
use crate::runtime::found::{FoundRuntime, InterpreterBuild, Support};
use crate::runtime::interface::{Build, Instance, Runtime};
use crate::runtime::interleave::{interleave, keeps_frame_pointers};
use crate::runtime::locks::{AwaitedLock, BlockedThread};
use crate::runtime::naming::{Interleaved, Namer, SampledStack};

pub struct Ruby;

impl Runtime for Ruby {
    fn name(&self) -> &'static str {
        "Ruby"
    }

    fn walker(&self) -> Option<Walker> {
        Some(Walker::Ruby)
    }

    fn programs(&self) -> &'static [&'static str] {
        &["ruby"]
    }

    fn examine(&self, code: &CodeMapping<'_>) -> Option<Arc<dyn Build>> {
        Some(match Interpreter::of(self.name(), code.file, code.binary)? {
            Ok(interpreter) => Arc::new(interpreter),
            Err(unsupported) => Arc::new(unsupported),
        })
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
        let is_misfit = self.process().is_none() && self.has_misfit();
        let survey = || keeps_frame_pointers(binary, "rb_ary_");
        let keeps_frame_pointers = *self.interpreter.keeps_frame_pointers.get_or_init(survey);
        FoundRuntime {
            support: if is_misfit { Support::LayoutDiffers } else { Support::Supported },
            interpreter: Some(InterpreterBuild { language: language::RUBY, keeps_frame_pointers }),
            ..self.interpreter.found.clone()
        }
    }

    fn layout(&self) -> Option<Box<[u8]>> {
        Some(bytemuck::bytes_of(self.process()?).into())
    }

    fn is_starting(&self) -> bool {
        !self.has_misfit()
    }

    /// YJIT is entered from C, and then only jumps.
    fn saves_three_registers(&self) -> bool {
        true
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
        self.process().and_then(|process| gvl::awaited(process, threads)).unwrap_or_default()
    }
}
