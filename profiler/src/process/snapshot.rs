//! A process as it was for a stretch of time.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use super::file::{MappedFile, Unusable};
use super::identity::{Identity, ProcessKey};
use super::mappings::{FileMapping, Mapping, Mappings};
use super::titles::ReadLine;
use crate::address::{ElfAddress, FileOffset, StackEntry};
use crate::binary::{Binary, Trouble};
use crate::sys::confined_dir::ConfinedDir;
use crate::sys::target_file::TargetFile;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub(super) identity: Identity,
    /// None if the process was gone before we could ask.
    pub name: Option<Arc<str>>,
    /// The part of the command line that has not been seen to change. A command line is only read on
    /// request, as it may hold secrets.
    pub command_line: Option<Arc<str>>,
    /// The whole command line at the program's first sample.
    pub(super) read_line: Option<ReadLine>,
    pub is_kernel_thread: bool,
    /// The root directory as last seen, perhaps in an ancestor.
    pub root: Option<Arc<ConfinedDir>>,
    pub perf_map: Option<Arc<PerfMapLocation>>,
    /// A JIT compiler maps its jitdump file as if it were code, which tells profilers where it is.
    pub jitdump: Option<Arc<TargetFile>>,
    /// Why the mappings are incomplete, if they are.
    pub trouble: Option<Trouble>,
    pub(super) mappings: Mappings,
}

/// Where a process would list its generated code, and who may have written that list.
pub struct PerfMapLocation {
    /// The process's `/tmp`. A container's is unmounted as it exits, which may be before the map is read.
    pub folder: Option<ConfinedDir>,
    pub name: String,
    pub owner: u32,
    pub process_started: SystemTime,
}

/// What a stack entry points into.
pub enum Location<'a> {
    Binary { file: &'a Arc<MappedFile>, binary: &'a Binary, entry: StackEntry<ElfAddress> },
    Generated,
    Opaque { file: &'a MappedFile, reason: Unusable },
    Unmapped,
}

/// A mapping of a file that we can read.
pub struct CodeMapping<'a> {
    pub range: Range<u64>,
    pub file: &'a Arc<MappedFile>,
    pub binary: &'a Binary,
    /// An address in the process, minus the same in the ELF file.
    pub load_bias: u64,
}

impl Snapshot {
    /// The idle task, under the name that the kernel and perf give it.
    pub fn of_idle_task() -> Self {
        Self { name: Some("swapper".into()), is_kernel_thread: true, ..Self::default() }
    }

    pub fn key(&self) -> ProcessKey {
        self.identity.key()
    }

    pub fn locate(&self, entry: StackEntry) -> Location<'_> {
        self.locator().locate(entry)
    }

    pub fn locator(&self) -> Locator<'_> {
        Locator { mappings: &self.mappings, last: Cell::new([None; 2]) }
    }

    /// The code of each readable file, in order of address.
    pub fn code(&self) -> impl Iterator<Item = CodeMapping<'_>> {
        self.mappings.files().filter_map(|(range, FileMapping { file, bias })| {
            let binary = file.binary().ok()?;
            let (start, end) = (range.start.wrapping_sub(*bias), range.end.wrapping_sub(*bias));
            let segment = binary.elf.layout.segments.iter().find(|segment| {
                segment.executable
                    && segment.offset.0 < end
                    && start.saturating_sub(segment.offset.0) < segment.size
            })?;
            let load_bias = bias.wrapping_add(segment.offset.0).wrapping_sub(segment.address.0);
            Some(CodeMapping { range, file, binary, load_bias })
        })
    }

    pub fn has_generated_code(&self) -> bool {
        self.mappings.has_generated()
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<MappedFile>> {
        self.mappings.files().map(|(_, mapping)| &mapping.file)
    }

    /// No address here has a higher bit set. The vDSO is always near the top of user space.
    pub fn address_mask(&self) -> u64 {
        u64::MAX >> self.mappings.end().saturating_sub(1).leading_zeros().min(63)
    }
}

/// Locates the entries of one stack. Most are in one of the last two mappings, as a runtime's
/// frames alternate between its own file and its generated code.
pub struct Locator<'a> {
    mappings: &'a Mappings,
    last: Cell<[Option<Located<'a>>; 2]>,
}

/// A mapping, after its start and its end.
type Located<'a> = (u64, u64, &'a Mapping);

impl<'a> Locator<'a> {
    pub fn locate(&self, entry: StackEntry) -> Location<'a> {
        let instruction = entry.instruction().0;
        let FileMapping { file, bias } = match self.mapping_at(instruction) {
            None | Some(Mapping::Undecided(_)) => return Location::Unmapped,
            Some(Mapping::Generated(_)) => return Location::Generated,
            Some(Mapping::File(mapping)) => mapping,
        };
        let binary = match file.binary() {
            Ok(binary) => binary,
            Err(reason) => return Location::Opaque { file, reason },
        };
        match binary.elf.layout.code_address(FileOffset(instruction.wrapping_sub(*bias))) {
            Some(address) => {
                let entry = entry.at(address + (entry.address().0 - instruction));
                Location::Binary { file, binary, entry }
            }
            None => Location::Unmapped,
        }
    }

    fn mapping_at(&self, address: u64) -> Option<&'a Mapping> {
        let last = self.last.get();
        if let Some(&(.., mapping)) =
            last.iter().flatten().find(|it| (it.0..it.1).contains(&address))
        {
            return Some(mapping);
        }
        let (range, mapping) = self.mappings.at(address)?;
        self.last.set([Some((range.start, range.end, mapping)), last[0]]);
        Some(mapping)
    }
}
