//! Go, from 1.18.
//!
//! Go keeps frame pointers, so the native walker finds its frames. Every Go file has a table of its
//! functions, which the runtime needs and stripping leaves alone. The judge and the symbolizer use that.
//!
//! ```text
//! moduledata -> index -> function: name, frame sizes, lines, inlined calls
//! ```

mod callers;
mod code;
mod module;
mod table;

use std::sync::Arc;

use self::code::GoCode;
use super::found::FoundRuntime;
use super::interface::{Build, Runtime};
use crate::binary::{Elf, FunctionTable};
use crate::process::CodeMapping;
use crate::text::printable;

const SECTIONS: [&str; 3] = [".gopclntab", ".noptrdata", ".go.module"];
/// Where `.go.buildinfo` has the version's length and then the version, from Go 1.18.
const VERSION_OFFSET: usize = 32;
const SUPPORTED: &str = "a function table like that of Go 1.18 to 1.27";

pub struct Go;

impl Runtime for Go {
    fn name(&self) -> &'static str {
        "Go"
    }

    fn examine(&self, code: &CodeMapping<'_>) -> Option<Arc<dyn Build>> {
        let table = is_go(&code.binary.elf).then(|| code.binary.runtime.table())??;
        let found = FoundRuntime::new(self.name(), version(&code.binary.elf), code.file);
        Some(Arc::new(if table.is_readable() { found } else { found.needing(SUPPORTED) }))
    }

    fn function_table(&self, elf: &Arc<Elf>) -> Option<Box<dyn FunctionTable>> {
        is_go(elf).then(|| Box::new(GoCode::new(elf.clone())) as _)
    }
}

fn is_go(elf: &Elf) -> bool {
    SECTIONS.iter().any(|name| elf.layout.section(name).is_some())
}

fn version(elf: &Elf) -> Option<String> {
    let section = elf.small_section(".go.buildinfo")?;
    let (&length, text) = section.get(VERSION_OFFSET..)?.split_first()?;
    Some(printable(text.get(..length.into())?.strip_prefix(b"go")?))
}
