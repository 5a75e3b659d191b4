//! Go, from 1.18.
//!
//! Go keeps frame pointers, so the native walker finds its frames. Every Go file has a table of its
//! functions, which the runtime needs and stripping leaves alone. The judge and the symbolizer use that,
//! and so does the reader of parked [`goroutines`].
//!
//! ```text
//! moduledata -> index -> function: name, frame sizes, lines, inlined calls
//! ```

mod build_info;
mod callers;
mod code;
mod goroutines;
mod heap;
mod module;
mod table;
mod task_reader;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use self::build_info::BuildInfo;
use self::code::GoCode;
use self::goroutines::Candidates;
use self::heap::GoHeap;
use self::task_reader::{GoroutineReader, LoadedGo};
use super::found::FoundRuntime;
use super::heap_profile::HeapReader;
use super::interface::{Build, Instance, Runtime, TaskReader};
use crate::binary::{Binary, Elf, FunctionTable};
use crate::process::{CodeMapping, FileId, Snapshot};
use crate::profile::{Frame, GOROUTINES, Origin};

const SECTIONS: [&str; 3] = [".gopclntab", ".noptrdata", ".go.module"];
const SUPPORTED: &str = "a function table like that of Go 1.18 to 1.27";

pub struct Go;

impl Runtime for Go {
    fn name(&self) -> &'static str {
        "Go"
    }

    fn examine(&self, code: &CodeMapping<'_>) -> Option<Arc<dyn Build>> {
        let table = is_go(&code.binary.elf).then(|| code.binary.runtime.table())??;
        let info = BuildInfo::of(&code.binary.elf);
        let found = FoundRuntime::new(self.name(), info.version.clone(), code.file);
        let found = if table.is_readable() { found } else { found.needing(SUPPORTED) };
        Some(Arc::new(GoProgram { found, info, candidates: OnceLock::new() }))
    }

    fn function_table(&self, elf: &Arc<Elf>) -> Option<Box<dyn FunctionTable>> {
        is_go(elf).then(|| Box::new(GoCode::new(elf.clone())) as _)
    }
}

/// What is the same in all processes of one file.
struct GoProgram {
    found: FoundRuntime,
    info: BuildInfo,
    /// Only worked out if goroutines are to be read.
    candidates: OnceLock<Arc<Candidates>>,
}

struct GoProcess {
    program: Arc<GoProgram>,
    file: FileId,
    loaded: LoadedGo,
}

impl Build for GoProgram {
    fn detect(
        self: Arc<Self>,
        process: &Snapshot,
        code: &CodeMapping<'_>,
    ) -> Option<Arc<dyn Instance>> {
        let loaded = LoadedGo {
            pid: process.key().pid,
            load_bias: code.load_bias,
            code_start: code.range.start,
            is_unreadable: Arc::default(),
        };
        Some(Arc::new(GoProcess { program: self, file: code.file.id, loaded }))
    }
}

impl Instance for GoProcess {
    fn describe(&self, _: &Binary) -> FoundRuntime {
        let found = self.program.found.clone();
        if found.is_supported() && !self.loaded.is_unreadable.load(Relaxed) {
            return found;
        }
        found.unable_to_read("parked goroutines")
    }

    fn origin(&self, frame: &Frame) -> Option<Origin> {
        self.program.info.origin(frame)
    }

    fn task_reader(&self, process: &Snapshot, _: bool) -> Option<Box<dyn TaskReader>> {
        let CodeMapping { file, binary, .. } = process.code().find(|it| it.file.id == self.file)?;
        let table = GoCode::table_of(binary)?;
        let candidates =
            self.program.candidates.get_or_init(|| Arc::new(Candidates::of(&binary.elf, table)));
        Some(Box::new(GoroutineReader::new(self.loaded.clone(), file.clone(), candidates.clone())))
    }

    fn heap_reader(&self, process: &Snapshot) -> Option<Box<dyn HeapReader>> {
        let file = process.files().find(|file| file.id == self.file)?;
        Some(Box::new(GoHeap::new(self.loaded.clone(), file.clone())))
    }

    fn task_root(&self) -> &'static str {
        GOROUTINES
    }
}

fn is_go(elf: &Elf) -> bool {
    SECTIONS.iter().any(|name| elf.layout.section(name).is_some())
}
