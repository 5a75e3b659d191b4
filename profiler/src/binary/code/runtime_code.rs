//! Code in a file that follows a runtime's own conventions, which only that runtime can explain.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::boundary::Boundary;
use crate::address::{ElfAddress, StackEntry};
use crate::binary::elf::Elf;
use crate::binary::unwind::UnwindEntry;
use crate::binary::unwind::rule::FrameRule;

/// A runtime's own table of a file's functions. It stands in for symbols, DWARF and unwind data.
pub trait FunctionTable: Any + Send + Sync {
    /// False for a table of an unknown layout, which then answers nothing.
    fn is_readable(&self) -> bool;

    /// None outside the table's functions.
    fn site(&self, entry: StackEntry<ElfAddress>) -> Option<TableSite>;

    /// The function at `address`, then those inlined into it.
    fn source_frames(&self, address: ElfAddress) -> Option<Vec<SourceFrame>>;

    /// The return address that a frameless function has hidden, if the code shows it.
    fn missing_caller(&self, gap: Gap) -> Option<ElfAddress>;

    /// Rules for the functions that frame pointers do not lead through, in order of address.
    fn unwind_entries(&self) -> Box<dyn Iterator<Item = UnwindEntry> + '_>;

    /// Frees what has been cached about single addresses.
    fn clear_caches(&self);
}

/// A runtime's hand-written functions, which have no unwind data and do not follow the C ABI.
pub trait BuiltIns: Send + Sync {
    /// For a thread that was interrupted at `address`.
    fn frame_at(&self, address: ElfAddress) -> BuiltInFrame;

    /// Frees what has been cached about single addresses.
    fn clear_caches(&self);
}

/// What a [`FunctionTable`] says about one stack entry.
#[derive(Clone, Copy)]
pub struct TableSite {
    pub function: ElfAddress,
    pub rule: Option<FrameRule>,
    pub boundary: Option<Boundary>,
    /// A thread or a coroutine starts in this function.
    pub is_start: bool,
    /// The function is assembly that keeps data in the frame pointer.
    pub borrows_frame_pointer: bool,
}

pub struct SourceFrame {
    pub name: String,
    /// The source file, and the line in it.
    pub line: Option<(String, u32)>,
    pub start_line: Option<u32>,
}

/// A frameless function and its neighbours in a stack, by their starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Gap {
    pub callee: Option<ElfAddress>,
    pub frameless: ElfAddress,
    /// The missing function, if the next entry's call names it.
    pub caller: Option<ElfAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuiltInFrame {
    /// The frame pointer is the built-in's own.
    Linked,
    /// The frame pointer is the caller's, and the return address is where the call has left it.
    Frameless,
    /// The frame pointer is the caller's, and the built-in is moving the arguments and the return address.
    CallerHidden,
}

/// How to ask the runtimes about a file. They come later in the order of imports, so callers pass this in.
#[derive(Clone, Copy)]
pub struct RuntimeHooks {
    pub function_table: fn(&Arc<Elf>) -> Option<Box<dyn FunctionTable>>,
    pub built_ins: fn(&Arc<Elf>) -> Option<Box<dyn BuiltIns>>,
}

impl RuntimeHooks {
    /// For a file that holds no runtime.
    pub const NONE: Self = Self { function_table: |_| None, built_ins: |_| None };
}

/// The runtimes' answers about one file. Each is asked for on first use.
pub struct RuntimeCode {
    elf: Arc<Elf>,
    pub(in crate::binary) hooks: RuntimeHooks,
    table: OnceLock<Option<Box<dyn FunctionTable>>>,
    built_ins: OnceLock<Option<Box<dyn BuiltIns>>>,
}

impl RuntimeCode {
    pub fn new(elf: Arc<Elf>, hooks: RuntimeHooks) -> Self {
        Self { elf, hooks, table: OnceLock::new(), built_ins: OnceLock::new() }
    }

    pub fn table(&self) -> Option<&dyn FunctionTable> {
        self.table.get_or_init(|| (self.hooks.function_table)(&self.elf)).as_deref()
    }

    pub fn built_ins(&self) -> Option<&dyn BuiltIns> {
        self.built_ins.get_or_init(|| (self.hooks.built_ins)(&self.elf)).as_deref()
    }

    /// None outside the functions of a [`FunctionTable`].
    pub fn site(&self, entry: StackEntry<ElfAddress>) -> Option<TableSite> {
        self.table()?.site(entry)
    }

    pub fn clear_caches(&self) {
        self.table.get().into_iter().flatten().for_each(|table| table.clear_caches());
        self.built_ins.get().into_iter().flatten().for_each(|code| code.clear_caches());
    }
}
