//! PHP behind the runtime interface.

use std::sync::Arc;

use profiler_common::Walker;
use profiler_common::php::Process;

use super::engine::Engine;
use super::frames;
use crate::binary::Binary;
use crate::process::{CodeMapping, Snapshot};
use crate::profile::FrameId;
use crate::runtime::found::{FoundRuntime, Support};
use crate::runtime::interface::{Build, Instance, Runtime};
use crate::runtime::naming::{Interleaved, Namer, SampledStack};

pub struct Php;

struct LoadedEngine {
    engine: Arc<Engine>,
    pid: u32,
    process: Process,
}

impl Runtime for Php {
    fn name(&self) -> &'static str {
        "PHP"
    }

    fn walker(&self) -> Option<Walker> {
        Some(Walker::Php)
    }

    fn programs(&self) -> &'static [&'static str] {
        &["php"]
    }

    fn examine(&self, code: &CodeMapping<'_>) -> Option<Arc<dyn Build>> {
        Some(Arc::new(Engine::of(self.name(), code)?))
    }
}

impl Build for Engine {
    fn detect(
        self: Arc<Self>,
        snapshot: &Snapshot,
        code: &CodeMapping<'_>,
    ) -> Option<Arc<dyn Instance>> {
        Some(match self.in_process(code.load_bias) {
            Some(process) => {
                Arc::new(LoadedEngine { engine: self, pid: snapshot.key().pid, process })
            }
            None => Arc::new(self.found.clone()),
        })
    }
}

impl Instance for LoadedEngine {
    fn describe(&self, _: &Binary) -> FoundRuntime {
        let differs = self.engine.is_contradicted_by(self.pid, &self.process);
        let support = if differs { Support::LayoutDiffers } else { Support::Supported };
        FoundRuntime { support, ..self.engine.found.clone() }
    }

    fn layout(&self) -> Option<Box<[u8]>> {
        Some(bytemuck::bytes_of(&self.process).into())
    }

    fn interleave(
        &self,
        stack: SampledStack<'_>,
        native: &[&[FrameId]],
        namer: &mut Namer<'_>,
    ) -> Option<Interleaved> {
        frames::interleave(&self.engine, &self.process, stack, native, namer)
    }
}
