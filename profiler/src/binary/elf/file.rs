//! An ELF file's bytes, by address, section or symbol.

use std::ops::Range;
use std::sync::OnceLock;

use profiler_common::Arch;

use super::layout::{Extent, Layout};
use super::source::Source;
use super::symbols::Symbols;
use crate::address::ElfAddress;
use crate::binary::error::Error;

/// Only the headers are read at first, and the symbols when they are first needed.
pub struct Elf {
    source: Source,
    pub layout: Layout,
    symbols: OnceLock<Symbols>,
}

impl Elf {
    pub fn open(source: Source) -> Result<Self, Error> {
        Ok(Self { layout: Layout::parse(&source)?, source, symbols: OnceLock::new() })
    }

    pub fn unread(&self) -> Self {
        Self { layout: self.layout.clone(), source: self.source.clone(), symbols: OnceLock::new() }
    }

    pub fn arch(&self) -> Arch {
        self.layout.arch
    }

    /// Empty if there are none, or they are corrupt.
    pub fn symbols(&self) -> &Symbols {
        let kinds = [object::elf::STT_FUNC, object::elf::STT_GNU_IFUNC];
        self.symbols
            .get_or_init(|| Symbols::parse(&self.source, &self.layout, &kinds).unwrap_or_default())
    }

    /// The variables and the bare labels. Empty if there are none, or they are corrupt.
    pub fn variables(&self) -> Symbols {
        let kinds = [object::elf::STT_OBJECT, object::elf::STT_NOTYPE];
        Symbols::parse(&self.source, &self.layout, &kinds).unwrap_or_default()
    }

    /// Where the variable, or the bare label, of that name is.
    pub fn address_of(&self, name: &str) -> Option<ElfAddress> {
        self.variables()
            .starting_with(&[name])
            .find(|symbol| symbol.name == name)
            .map(|symbol| symbol.range.start)
    }

    /// Empty if there are none, or they are corrupt.
    pub fn exported_variables(&self) -> Symbols {
        let (table, kind) = (object::elf::SHT_DYNSYM, object::elf::STT_OBJECT);
        Symbols::parse_first(&self.source, &self.layout, &[table], &[kind]).unwrap_or_default()
    }

    /// Whether there are symbols for more than the exported functions.
    pub fn has_all_symbols(&self) -> bool {
        self.layout.section(".symtab").is_some()
    }

    pub fn is_go(&self) -> bool {
        [".gopclntab", ".noptrdata"].iter().any(|name| self.layout.section(name).is_some())
    }

    pub fn has_dwarf(&self) -> bool {
        [".debug_info", ".zdebug_info"].iter().any(|name| self.layout.section(name).is_some())
    }

    pub fn read(&self, extent: &Extent) -> Result<Vec<u8>, Error> {
        self.source.read(extent.offset.0, extent.size)
    }

    /// The start of a section that holds a little text, such as `.comment`.
    pub fn small_section(&self, name: &str) -> Option<Vec<u8>> {
        let extent = self.layout.section(name)?;
        self.read(&Extent { size: extent.size.min(1 << 16), ..*extent }).ok()
    }

    /// The bytes at those addresses, as far as their segment goes.
    pub fn bytes(&self, range: Range<ElfAddress>) -> Vec<u8> {
        let Some(rest) = self.layout.rest_of_segment(range.start) else { return Vec::new() };
        let size = rest.size.min(range.end.bytes_after(range.start));
        self.read(&Extent { size, ..rest }).unwrap_or_default()
    }

    /// Whether `address` is in one of the linker's stubs.
    pub fn is_plt(&self, address: ElfAddress) -> bool {
        let section = self.layout.code_section_at(address);
        section.is_some_and(|section| section.name.starts_with(".plt") || section.name == ".iplt")
    }

    pub fn is_code(&self, address: ElfAddress) -> bool {
        self.layout.rest_of_segment(address).is_some_and(|segment| segment.executable)
    }
}
