//! Go, from 1.18.
//!
//! Go keeps frame pointers, so the native walker finds its frames. Every Go file has a table of its
//! functions, which the runtime needs and stripping leaves alone. The judge and the symbolizer use that.
//!
//! ```text
//! moduledata -> index -> function: name, frame sizes, lines, inlined calls
//! ```

mod build_info;
mod callers;
mod code;
mod module;
mod table;

use std::sync::Arc;

use self::build_info::BuildInfo;
use self::code::GoCode;
use super::found::FoundRuntime;
use super::interface::{Build, Instance, Runtime};
use crate::binary::{Binary, Elf, FunctionTable};
use crate::process::{CodeMapping, Snapshot};
use crate::profile::{Frame, Origin};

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
        let found = found.unable_to_read("parked goroutines");
        let found = if table.is_readable() { found } else { found.needing(SUPPORTED) };
        Some(Arc::new(GoProgram { found, info }))
    }

    fn function_table(&self, elf: &Arc<Elf>) -> Option<Box<dyn FunctionTable>> {
        is_go(elf).then(|| Box::new(GoCode::new(elf.clone())) as _)
    }
}

/// Nothing differs between the processes of one file.
struct GoProgram {
    found: FoundRuntime,
    info: BuildInfo,
}

impl Build for GoProgram {
    fn detect(self: Arc<Self>, _: &Snapshot, _: &CodeMapping<'_>) -> Option<Arc<dyn Instance>> {
        Some(self)
    }
}

impl Instance for GoProgram {
    fn describe(&self, _: &Binary) -> FoundRuntime {
        self.found.clone()
    }

    fn origin(&self, frame: &Frame) -> Option<Origin> {
        self.info.origin(frame)
    }
}

fn is_go(elf: &Elf) -> bool {
    SECTIONS.iter().any(|name| elf.layout.section(name).is_some())
}
