//! Names addresses from ELF symbols and kallsyms, in the symbolizer process. No other module uses blazesym.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::fs::FileExt;

use anyhow::Result;
use blazesym::MaybeDefault;
use blazesym::symbolize::source::{self, Kernel};
use blazesym::symbolize::{Input, Sym, Symbolizer};
use memmap2::{Mmap, MmapOptions};
use object::elf::{SHT_DYNSYM, SHT_STRTAB, SHT_SYMTAB};
use rustix::fs::{MemfdFlags, memfd_create};

use super::protocol::{SourceFunction, Symbol};
use super::sandbox;
use crate::address::ElfAddress;
use crate::binary::{Aliases, Elf, Extent, Source};
use crate::sys::regular_file::path_of;
use crate::text::demangled;

/// The size of the ELF header, and of a section's.
const HEADER_BYTES: u64 = 64;

pub struct Symbols {
    /// Each file has its own symbolizer, as dropping one is the only sure way to free all that it
    /// has cached.
    symbolizer: Symbolizer,
    source: source::Source<'static>,
    /// Settles what blazesym leaves open: it gives any one of a function's names, prefers a label
    /// to the function that it is in, and skips a name that is not UTF-8.
    aliases: Option<Aliases<Mmap>>,
    _copy: Option<PrivateCopy>,
}

/// blazesym opens by path, and so with our rights. Where those are not enough, it gets a copy.
struct PrivateCopy {
    file: File,
    /// As large as the copy and never touched, so that the copy counts towards the heap's limit.
    _ballast: Vec<u8>,
}

impl Symbols {
    pub fn of_elf(source: &Source) -> Result<Self> {
        let (elf, file) = (Elf::open(source.clone())?, source.file().descriptor());
        let copy = File::open(path_of(file)).is_err().then(|| copy_of_tables(&elf)).transpose()?;
        let path = path_of(copy.as_ref().map_or(file, |copy| &copy.file));
        let length = source.len()?;
        let aliases = elf.aliases(|&Extent { offset, size, .. }| {
            (offset.0.checked_add(size)? <= length).then_some(())?;
            sandbox::map(file, MmapOptions::new().offset(offset.0).len(size as usize)).ok()
        });
        let source = source::Elf { debug_syms: false, ..source::Elf::new(path) };
        Ok(Self::new(source.into(), aliases, copy))
    }

    /// Whether kallsyms shows addresses depends on who has opened it.
    pub fn of_kernel(mut kallsyms: &File) -> Result<Self> {
        let mut text = Vec::new();
        kallsyms.rewind()?;
        kallsyms.read_to_end(&mut text)?;
        let mut copy = PrivateCopy::new(text.len() as u64)?;
        copy.file.write_all(&text)?;
        let kernel = Kernel {
            kallsyms: MaybeDefault::Some(path_of(&copy.file)),
            vmlinux: MaybeDefault::None,
            kaslr_offset: Some(0),
            ..Kernel::default()
        };
        Ok(Self::new(kernel.into(), None, Some(copy)))
    }

    fn new(
        source: source::Source<'static>,
        aliases: Option<Aliases<Mmap>>,
        _copy: Option<PrivateCopy>,
    ) -> Self {
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).build();
        Self { symbolizer, source, aliases, _copy }
    }

    pub fn look_up(&self, addresses: &[u64]) -> Result<Vec<Option<Symbol>>> {
        let input = match self.source {
            source::Source::Kernel(_) => Input::AbsAddr(addresses),
            _ => Input::VirtOffset(addresses),
        };
        let found = self.symbolizer.symbolize(&self.source, input)?;
        let mut last: Option<Symbol> = None;
        let symbols = found.iter().zip(addresses).map(|(found, &address)| {
            // Addresses come in order, and demangling takes far longer than the rest.
            if !last.as_ref().is_some_and(|it| (it.start..it.end.unwrap_or(0)).contains(&address)) {
                last = self.symbol(found.as_sym(), address);
            }
            last.clone()
        });
        Ok(symbols.collect())
    }

    fn symbol(&self, found: Option<&Sym<'_>>, address: u64) -> Option<Symbol> {
        let function = self.aliases.as_ref().and_then(|aliases| {
            let by_start = || aliases.at(ElfAddress(found?.addr)).filter(|it| it.range.is_empty());
            aliases.at(ElfAddress(address)).or_else(by_start)
        });
        let size = found.and_then(|found| found.size).filter(|&size| size > 0);
        let (start, end, name) = match function {
            None => {
                let Sym { addr, name, .. } = found?;
                (*addr, size.map(|size| addr.saturating_add(size as u64)), demangled(name))
            }
            Some(function) => {
                let start = function.range.start.0;
                let name = match found.filter(|it| it.addr == start && size.is_some()) {
                    Some(found) if !function.has_aliases() => demangled(&found.name),
                    _ => function.best_name(),
                };
                (start, (!function.range.is_empty()).then_some(function.range.end.0), name)
            }
        };
        (!name.is_empty()).then(|| Symbol {
            start,
            end,
            functions: vec![SourceFunction { name, line: None, start_line: None }],
        })
    }
}

impl PrivateCopy {
    fn new(bytes: u64) -> Result<Self> {
        let _ballast = std::hint::black_box(Vec::with_capacity(bytes.min(1 << 40) as usize));
        Ok(Self { file: memfd_create("copy", MemfdFlags::CLOEXEC)?.into(), _ballast })
    }
}

/// A sparse file with only the headers and the symbols, each in its place.
fn copy_of_tables(elf: &Elf) -> Result<PrivateCopy> {
    const PIECE_BYTES: u64 = 1 << 20;
    let sections = &elf.layout.sections;
    let tables = sections.iter().filter(|section| {
        [SHT_SYMTAB, SHT_DYNSYM, SHT_STRTAB].contains(&section.kind)
            || section.name == ".gnu_debugdata"
    });
    let headers = (elf.layout.section_headers.0, sections.len() as u64 * HEADER_BYTES);
    let tables = tables.map(|section| (section.extent.offset.0, section.extent.size));
    let parts = Vec::from_iter(tables.chain([(0, HEADER_BYTES), headers]));
    let copy = PrivateCopy::new(parts.iter().map(|&(_, size)| size).fold(0, u64::saturating_add))?;
    for (offset, size) in parts {
        for within in (0..size).step_by(PIECE_BYTES as usize) {
            let at = offset.saturating_add(within);
            copy.file.write_all_at(&elf.source.read(at, PIECE_BYTES.min(size - within))?, at)?;
        }
    }
    Ok(copy)
}
