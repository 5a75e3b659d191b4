//! Tells the C library's own futex calls from those that other code makes.

use std::ops::Range;

use foldhash::HashMap;

use crate::address::{ElfAddress, RuntimeAddress, StackEntry};
use crate::binary::{Elf, SymbolKind};
use crate::process::{FileId, Location, Snapshot};

/// Remembers which files implement pthread mutexes, as libc.so and a static program do.
#[derive(Default)]
pub struct CLibraries(HashMap<FileId, Option<CLibrary>>);

struct CLibrary {
    /// The function through which other code, such as Rust's `Mutex`, makes its own futex calls.
    syscall: Range<ElfAddress>,
}

impl CLibraries {
    pub fn makes_call(&mut self, process: &Snapshot, instruction_pointer: u64) -> bool {
        let leaf = StackEntry::InstructionPointer(RuntimeAddress(instruction_pointer));
        let Location::Binary { file, binary, entry } = process.locate(leaf) else { return false };
        let library = self.0.entry(file.id).or_insert_with(|| CLibrary::of(&binary.elf));
        library.as_ref().is_some_and(|it| !it.syscall.contains(&entry.instruction()))
    }
}

impl CLibrary {
    fn of(elf: &Elf) -> Option<Self> {
        let function = |name| elf.range_of(SymbolKind::Functions, name);
        function("pthread_mutex_lock")?;
        Some(Self { syscall: function("syscall").unwrap_or(ElfAddress(0)..ElfAddress(0)) })
    }
}
