//! One ELF file: its layout, its unwind data and its code. The judge and the audit share all of it.

mod code;
mod elf;
mod error;
mod reloadable;
mod unwind;

use std::sync::Arc;
use std::time::Duration;

pub use self::code::{
    Boundary, BuiltInFrame, BuiltIns, FunctionTable, Gap, MAX_FUNCTION_BYTES, Memo, ReachedBy,
    RuntimeHooks, Search, SourceFrame, TableSite, borrows_frame_pointer, decode, final_call,
    instruction, probe_place, successors,
};
use self::code::{
    DerivedRules, Flow, Functions, Greenlet, Landmarks, RuntimeCode, Sites, ThreadStarts,
};
pub use self::elf::{Aliases, Dependencies, Elf, Extent, Layout, Source, SymbolKind};
pub use self::error::{Error, Trouble};
use self::unwind::UnwindData;
pub use self::unwind::{UnwindEntry, rule};

/// Each part uses only those above it, and reads what it needs on first use.
pub struct Binary {
    pub elf: Arc<Elf>,
    pub unwind: Arc<UnwindData>,
    pub functions: Arc<Functions>,
    pub runtime: Arc<RuntimeCode>,
    pub derived: DerivedRules,
    pub flow: Flow,
    pub sites: Sites,
    pub thread_starts: ThreadStarts,
    pub greenlet: Greenlet,
}

impl Binary {
    pub fn open(source: Source, hooks: RuntimeHooks) -> Result<Self, Error> {
        Ok(Self::of(Elf::open(source)?, hooks))
    }

    /// A copy with empty caches, which are freed when it is dropped.
    pub fn clone_without_caches(&self) -> Self {
        Self::of(self.elf.clone_without_caches(), self.runtime.hooks)
    }

    fn of(elf: Elf, hooks: RuntimeHooks) -> Self {
        let elf = Arc::new(elf);
        let unwind = Arc::new(UnwindData::new(elf.clone()));
        let functions = Arc::new(Functions::new(elf.clone(), unwind.clone()));
        let runtime = Arc::new(RuntimeCode::new(elf.clone(), hooks));
        let landmarks = Arc::new(Landmarks::new(elf.clone()));
        Self {
            derived: DerivedRules::new(
                elf.clone(),
                unwind.clone(),
                functions.clone(),
                runtime.clone(),
            ),
            flow: Flow::new(elf.clone(), runtime.clone()),
            sites: Sites::new(elf.clone(), unwind.clone(), functions.clone(), runtime.clone()),
            thread_starts: ThreadStarts::new(
                elf.clone(),
                functions.clone(),
                runtime.clone(),
                landmarks.clone(),
            ),
            greenlet: Greenlet::new(elf.clone(), landmarks),
            elf,
            unwind,
            functions,
            runtime,
        }
    }

    /// Frees the large tables that have not been used for that long. They are read again when needed.
    pub fn drop_tables_idle_for(&self, time: Duration) {
        self.elf.bounds.drop_if_idle_for(time);
        self.unwind.table.drop_if_idle_for(time);
    }

    /// Frees what has been cached about single addresses.
    pub fn clear_caches(&self) {
        self.functions.clear_cache();
        self.runtime.clear_caches();
        self.derived.clear_cache();
        self.flow.clear_cache();
        self.sites.clear_cache();
        self.thread_starts.clear_cache();
    }
}
