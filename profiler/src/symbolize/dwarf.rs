//! Inlined functions and lines, in the symbolizer process.
//!
//! blazesym would open the other files that hold a binary's DWARF by their paths, which lead nowhere
//! from outside a container, and it does not read `.dwo` files. So the agent is asked for them.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fs::File;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use anyhow::{Context, Result};
use gimli::{Dwarf, DwarfPackage, LittleEndian, SectionId};
use memmap2::{Mmap, MmapOptions};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};
use typed_arena::Arena;

use super::declarations::Declarations;
use super::dwarf_units::{Reader, Units};
use super::protocol::{DwarfPart, SourceFunction, Symbol};
use super::sandbox;
use crate::text::{demangled, file_name, printable};

type Elf<'a> = ElfFile64<'a, object::LittleEndian>;
/// Gives the next file to try for a part, after that many were rejected.
pub type FindPart<'a> = &'a mut dyn FnMut(&DwarfPart, usize) -> Option<File>;

self_cell::self_cell!(
    pub struct DebugInfo {
        owner: Storage,
        #[not_covariant]
        dependent: Parsed,
    }
);

#[derive(Default)]
struct Storage {
    files: Arena<Mmap>,
    unpacked: Arena<Vec<u8>>,
}

struct Parsed<'a> {
    units: Units<'a>,
    declarations: Declarations<'a>,
    /// The `.dwp` files, which are looked for when the first split unit is met.
    packages: Option<Vec<DwarfPackage<Reader<'a>>>>,
}

impl DebugInfo {
    pub fn load(file: &File, find_part: FindPart<'_>) -> Result<Self> {
        Self::try_new(Storage::default(), |storage| {
            let elf = storage.map(file)?;
            let mut dwarf = storage.dwarf(&elf, |id| Some(id.name()));
            if let Some((path, id)) = supplement_link(&elf) {
                let part = DwarfPart::Supplement { path: path.into(), id: id.into() };
                let mut candidates = storage.candidates(&part, find_part);
                let supplement = candidates.find(|offer| supplement_id(offer) == Some(id));
                let supplement = supplement.map(|it| storage.dwarf(&it, |id| Some(id.name())));
                supplement.into_iter().for_each(|supplement| dwarf.set_sup(supplement));
            }
            Ok(Parsed {
                units: Units::new(dwarf),
                declarations: Declarations::default(),
                packages: None,
            })
        })
    }

    /// None if the DWARF does not cover the address, or that part of it is corrupt.
    pub fn symbol_at(&mut self, address: u64, find_part: FindPart<'_>) -> Option<Symbol> {
        self.with_dependent_mut(|storage, Parsed { units, declarations, packages }| {
            let context = units.context(address).ok()?;
            let mut lookup = context.find_frames(address);
            let mut frames = loop {
                match lookup {
                    LookupResult::Output(frames) => break frames.ok()?,
                    LookupResult::Load { load, continuation } => {
                        let packages = packages.get_or_insert_with(|| storage.packages(find_part));
                        let unit = storage.split_unit(&load, packages, find_part);
                        lookup = continuation.resume(unit.map(Arc::new));
                    }
                }
            };
            // The search for frames has loaded any split unit.
            let unit = context.find_dwarf_and_unit(address).skip_all_loads();
            let mut functions = Vec::new();
            while let Some(frame) = frames.next().ok()? {
                let name = frame.function.map(|it| demangled(&it.name.to_string_lossy()));
                let mut name = name.unwrap_or_default();
                let line = frame.location.and_then(|it| Some((printable(it.file?), it.line?)));
                let mut start_line = None;
                if let Some((unit, offset)) = unit.zip(frame.dw_die_offset) {
                    let declared = declarations.of(unit, offset, &name);
                    // A function's code may be from another file, by way of a macro or an `#include`.
                    let file = line.as_ref().map(|(path, _)| file_name(path));
                    start_line = declared.line.filter(|_| declared.file_name.as_deref() == file);
                    name = declared.full_name.unwrap_or(name);
                }
                functions.push(SourceFunction { name, line, start_line });
            }
            functions.reverse();
            (!functions.is_empty()).then_some(Symbol {
                start: address,
                end: Some(address.saturating_add(1)),
                functions,
            })
        })
    }
}

impl Storage {
    fn map(&self, file: &File) -> Result<Elf<'_>> {
        let bytes = self.files.alloc(sandbox::map(file, &MmapOptions::new())?);
        Elf::parse(&bytes[..]).context("not an ELF file")
    }

    fn candidates(
        &self,
        part: &DwarfPart,
        find_part: FindPart<'_>,
    ) -> impl Iterator<Item = Elf<'_>> {
        (0..).map_while(|rejected| find_part(part, rejected)).filter_map(|it| self.map(&it).ok())
    }

    /// A section that is missing or cannot be unpacked is empty.
    fn section<'a>(&'a self, elf: &Elf<'a>, name: Option<&str>) -> Reader<'a> {
        let bytes = name.and_then(|name| elf.section_by_name(name)?.uncompressed_data().ok());
        let bytes = match bytes.unwrap_or_default() {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.unpacked.alloc(bytes),
        };
        Reader::new(bytes, LittleEndian)
    }

    fn dwarf<'a>(
        &'a self,
        elf: &Elf<'a>,
        name: fn(SectionId) -> Option<&'static str>,
    ) -> Dwarf<Reader<'a>> {
        let Ok(dwarf) =
            Dwarf::load(|id| Ok::<_, Infallible>(self.section(elf, needed(id).and_then(name))));
        dwarf
    }

    fn packages(&self, find_part: FindPart<'_>) -> Vec<DwarfPackage<Reader<'_>>> {
        let load = |elf| {
            // The index gives each unit a part of every section, so none can be left out.
            let section = |id: SectionId| Ok::<_, gimli::Error>(self.section(&elf, id.dwo_name()));
            DwarfPackage::load(section, Reader::new(&[], LittleEndian)).ok()
        };
        self.candidates(&DwarfPart::Package, find_part).filter_map(load).collect()
    }

    fn split_unit<'a>(
        &'a self,
        load: &SplitDwarfLoad<Reader<'a>>,
        packages: &[DwarfPackage<Reader<'a>>],
        find_part: FindPart<'_>,
    ) -> Option<Dwarf<Reader<'a>>> {
        let packaged = packages.iter().find_map(|it| it.find_cu(load.dwo_id, &load.parent).ok()?);
        packaged.or_else(|| {
            let directory = load.comp_dir.map(|directory| directory.to_vec()).unwrap_or_default();
            let part = DwarfPart::Unit { directory, path: load.path?.to_vec() };
            self.candidates(&part, find_part).find_map(|elf| {
                let mut dwarf = self.dwarf(&elf, SectionId::dwo_name);
                dwarf.make_dwo(&load.parent);
                // A later build leaves another unit at the same path.
                let mut headers = dwarf.units().map_while(Result::ok);
                let is_it =
                    |header| dwarf.unit(header).is_ok_and(|it| it.dwo_id == Some(load.dwo_id));
                headers.any(is_it).then_some(dwarf)
            })
        })
    }
}

/// Leaves out the large sections that only a debugger needs, which would be unpacked for nothing.
fn needed(id: SectionId) -> Option<SectionId> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let unused = [DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes];
    (!unused.contains(&id)).then_some(id)
}

/// The path and the id of the supplementary file, in GNU's form or that of DWARF 5.
fn supplement_link<'a>(elf: &Elf<'a>) -> Option<(&'a [u8], &'a [u8])> {
    let by_gnu = elf.gnu_debugaltlink().ok().flatten();
    by_gnu.or_else(|| debug_sup(elf)).filter(|(path, _)| !path.is_empty())
}

fn supplement_id<'a>(elf: &Elf<'a>) -> Option<&'a [u8]> {
    debug_sup(elf).map(|(_, id)| id).or_else(|| elf.build_id().ok()?)
}

/// `.debug_sup` has a version, a flag, a path, and a checksum after its length.
fn debug_sup<'a>(elf: &Elf<'a>) -> Option<(&'a [u8], &'a [u8])> {
    let body = elf.section_by_name(".debug_sup")?.data().ok()?.get(3..)?;
    let (path, rest) = body.split_at(memchr::memchr(0, body)?);
    Some((path, rest.get(2..)?))
}
