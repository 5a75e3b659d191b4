//! The executable or library that a function was sampled in.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};

use super::checksums::{self, Md5Sum};
use super::disassemble::{ListedInstruction, disassemble};
use crate::address::{ElfAddress, StackEntry};
use crate::binary::{Binary, MAX_FUNCTION_BYTES};
use crate::runtime;
use crate::sys::regular_file::{last_change, open_regular};
use crate::text::{cause, demangled, printable_path};

/// The longest instruction of either architecture.
const MAX_INSTRUCTION_BYTES: u64 = 15;

pub struct ProfiledProgram {
    binary: Binary,
    /// Why the file may not be the one that was sampled. None if its build id proves that it is.
    pub doubt: Option<String>,
}

impl ProfiledProgram {
    /// Fails if the file is known to be another build.
    pub fn open(path: &Path, build_id: Option<&str>, recorded: Option<SystemTime>) -> Result<Self> {
        let shown = printable_path(path);
        let file =
            open_regular(path).map_err(|error| anyhow!("{shown}: {}", cause_as_caller(&error)))?;
        let changed = last_change(&file.metadata()?);
        let binary = Binary::open(file.into(), runtime::HOOKS)
            .map_err(|error| anyhow!("{shown}: {error}"))?;
        let found = binary.elf.layout.build_id.as_deref();
        ensure!(
            found == build_id,
            "{shown} is another build: its build id is {}, and the profile's is {}",
            found.unwrap_or("missing"),
            build_id.unwrap_or("missing")
        );
        let doubt = build_id.is_none().then(|| {
            let has_changed = recorded.is_some_and(|recorded| changed > recorded);
            let since = if has_changed { " and has changed since the recording" } else { "" };
            format!("{shown} has no build id{since}, so it may not match the profile")
        });
        Ok(Self { binary, doubt })
    }

    pub fn built(&self) -> Option<SystemTime> {
        self.binary.elf.source.metadata().ok()?.modified().ok()
    }

    pub(super) fn checksums(&self, source: &Path) -> Vec<Md5Sum> {
        checksums::of_source(self.binary.elf.source.file().descriptor(), source)
    }

    /// The instructions of each function that holds one of the sampled addresses.
    pub fn functions_at(
        &self,
        sampled: &BTreeSet<ElfAddress>,
    ) -> Result<Vec<Vec<ListedInstruction>>> {
        let elf = &self.binary.elf;
        let mut ranges: Vec<Range<ElfAddress>> = Vec::new();
        for &address in sampled {
            ensure!(
                elf.is_code(address) && !elf.bytes(address..address + 1).is_empty(),
                "it has no code at the sampled address {:#x}",
                address.0
            );
            let range = self.function_around(address);
            match ranges.last_mut() {
                Some(last) if range.start < last.end => last.end = last.end.max(range.end),
                _ => ranges.push(range),
            }
        }
        let list = |range: Range<ElfAddress>| {
            // A sampled address starts an instruction, even if data in the code has misled the decoder.
            let inside = sampled.range(range.clone()).copied();
            let cuts = Vec::from_iter([range.start].into_iter().chain(inside).chain([range.end]));
            let piece =
                |it: &[ElfAddress]| disassemble(elf.arch(), &elf.bytes(it[0]..it[1]), it[0]);
            cuts.windows(2).flat_map(piece).collect()
        };
        Ok(ranges.into_iter().map(list).collect())
    }

    /// The names of the functions that start at these addresses.
    pub fn names_at(&self, starts: &BTreeSet<ElfAddress>) -> BTreeMap<ElfAddress, String> {
        let symbols = self.binary.elf.functions_starting_at(starts).into_iter();
        symbols.map(|symbol| (symbol.range.start, demangled(&symbol.name))).collect()
    }

    /// Without symbols or unwind data the function's end is not known, and the range stops soon.
    fn function_around(&self, address: ElfAddress) -> Range<ElfAddress> {
        let Binary { elf, unwind, sites, .. } = &self.binary;
        let end = address + MAX_INSTRUCTION_BYTES;
        let fits = |it: &Range<ElfAddress>| {
            it.contains(&address) && it.end.bytes_after(it.start) <= MAX_FUNCTION_BYTES
        };
        let by_site = || Some(sites.at(StackEntry::InstructionPointer(address)).function?..end);
        (elf.bounds().at(address).filter(fits))
            .or_else(|| unwind.entry_at(address).map(|entry| entry.range).filter(fits))
            .or_else(|| by_site().filter(fits))
            .unwrap_or(address..end)
    }
}

/// Why a file of the profile could not be opened.
pub(super) fn cause_as_caller(error: &std::io::Error) -> String {
    let is_denied = error.kind() == std::io::ErrorKind::PermissionDenied;
    cause(error)
        + if is_denied { " (under sudo, files are read as the user who called it)" } else { "" }
}
