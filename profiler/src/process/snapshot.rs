//! A process as it was for a stretch of time.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use rangemap::RangeMap;

use super::file::{MappedFile, Unusable};
use crate::address::{ElfAddress, FileOffset, StackEntry};
use crate::binary::Binary;
use crate::clock::Time;
use crate::procfs::MappingRecord;
use crate::root::Root;

#[derive(Clone, Default)]
pub struct Snapshot {
    /// None if the process was gone before we could ask.
    pub name: Option<Arc<str>>,
    pub is_kernel_thread: bool,
    /// Known only if we saw it happen.
    pub executed_at: Option<Time>,
    /// As last seen, perhaps in an ancestor.
    pub root: Option<Arc<Root>>,
    pub perf_map: Option<Arc<PerfMapPlace>>,
    pub(super) mappings: RangeMap<u64, Mapping>,
}

/// Where a process would list its generated code, and who may have written that list.
pub struct PerfMapPlace {
    pub root: Arc<Root>,
    /// Within `/tmp`.
    pub name: String,
    pub owner: u32,
    pub process_started: SystemTime,
}

#[derive(Clone)]
pub(super) enum Mapping {
    Anonymous,
    /// An address minus `bias` is an offset in the file.
    File {
        file: Arc<MappedFile>,
        bias: u64,
    },
}

/// What a stack entry points into.
pub enum Location<'a> {
    Binary { file: &'a Arc<MappedFile>, binary: &'a Binary, entry: StackEntry<ElfAddress> },
    Generated,
    Opaque { file: &'a MappedFile, reason: Unusable },
    Unmapped,
}

/// A mapping of a file that we can read.
pub struct Code<'a> {
    pub range: Range<u64>,
    pub file: &'a Arc<MappedFile>,
    pub binary: &'a Binary,
    /// An address in the process, minus the same in the ELF file.
    pub load_bias: u64,
}

impl Mapping {
    pub fn new(record: &MappingRecord, file: Option<Arc<MappedFile>>) -> Self {
        let bias = record.range.start.wrapping_sub(record.offset);
        file.map_or(Self::Anonymous, |file| Self::File { file, bias })
    }
}

impl PartialEq for Mapping {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { file, bias }, Self::File { file: other_file, bias: other_bias }) => {
                (file.id, bias) == (other_file.id, other_bias)
            }
            _ => matches!((self, other), (Self::Anonymous, Self::Anonymous)),
        }
    }
}

impl Eq for Mapping {}

impl Snapshot {
    pub fn locate(&self, entry: StackEntry) -> Location<'_> {
        let instruction = entry.instruction().0;
        let (file, bias) = match self.mappings.get(&instruction) {
            None => return Location::Unmapped,
            Some(Mapping::Anonymous) => return Location::Generated,
            Some(Mapping::File { file, bias }) => (file, bias),
        };
        let binary = match file.binary() {
            Ok(binary) => binary,
            Err(Unusable::NotElf) => return Location::Generated,
            Err(reason) => return Location::Opaque { file, reason },
        };
        match binary.layout.code_address(FileOffset(instruction.wrapping_sub(*bias))) {
            Some(address) => {
                let entry = entry.at(address + (entry.address().0 - instruction));
                Location::Binary { file, binary, entry }
            }
            None => Location::Unmapped,
        }
    }

    /// In order of address.
    pub fn code(&self) -> impl Iterator<Item = Code<'_>> {
        self.mappings.iter().filter_map(|(range, mapping)| {
            let Mapping::File { file, bias } = mapping else { return None };
            let binary = file.binary().ok()?;
            let (start, end) = (range.start.wrapping_sub(*bias), range.end.wrapping_sub(*bias));
            let segment = binary.layout.segments.iter().find(|segment| {
                segment.executable
                    && segment.offset.0 < end
                    && start.saturating_sub(segment.offset.0) < segment.size
            })?;
            let load_bias = bias.wrapping_add(segment.offset.0).wrapping_sub(segment.address.0);
            Some(Code { range: range.clone(), file, binary, load_bias })
        })
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<MappedFile>> {
        self.mappings.iter().filter_map(|(_, mapping)| match mapping {
            Mapping::File { file, .. } => Some(file),
            Mapping::Anonymous => None,
        })
    }

    /// No address here has a higher bit set. The vDSO is always near the top of user space.
    pub fn address_mask(&self) -> u64 {
        let end = self.mappings.last_range_value().map_or(0, |(range, _)| range.end);
        u64::MAX >> end.saturating_sub(1).leading_zeros().min(63)
    }

    pub(super) fn has(&self, range: &Range<u64>, mapping: &Mapping) -> bool {
        let found = self.mappings.get_key_value(&range.start);
        found.is_some_and(|(held, other)| held.end >= range.end && other == mapping)
    }
}
