//! An ELF file's bytes, by address, section or symbol.

use std::collections::BTreeSet;
use std::ops::{Deref, Range};
use std::sync::Arc;

use profiler_common::Arch;

use super::aliases::Aliases;
use super::bounds::Bounds;
use super::layout::{Extent, Layout, Section};
use super::source::Source;
use super::symbol_table::{Symbol, SymbolKind, SymbolTable};
use crate::address::ElfAddress;
use crate::binary::error::Error;
use crate::binary::reloadable::Reloadable;
use crate::sys::budget::Charge;

/// An open ELF file, of which only the headers are read at first. A corrupt symbol table counts as
/// empty.
pub struct Elf {
    pub source: Source,
    pub layout: Layout,
    pub(in crate::binary) bounds: Reloadable<Bounds>,
    _headers: Charge,
}

impl Elf {
    pub fn open(source: Source) -> Result<Self, Error> {
        let layout = Layout::parse(&source)?;
        let _headers = source.charge(layout.bytes())?;
        Ok(Self { layout, source, bounds: Reloadable::default(), _headers })
    }

    pub fn clone_without_caches(&self) -> Self {
        let (source, layout) = (self.source.clone(), self.layout.clone());
        Self { source, layout, bounds: Reloadable::default(), _headers: Charge::default() }
    }

    pub fn arch(&self) -> Arch {
        self.layout.arch
    }

    pub fn bounds(&self) -> Arc<Bounds> {
        let read = || Bounds::read(&self.table(SymbolKind::Functions)?).ok();
        self.bounds.get(|| read().unwrap_or_default())
    }

    /// Reads through the whole table, so one search should ask for all that is needed.
    pub fn find(&self, kind: SymbolKind, is_wanted: impl Fn(&[u8]) -> bool) -> Vec<Symbol> {
        self.table(kind).and_then(|table| table.find(is_wanted).ok()).unwrap_or_default()
    }

    pub fn find_by_prefix(&self, kind: SymbolKind, prefixes: &[&str]) -> Vec<Symbol> {
        self.find(kind, |name| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes())))
    }

    pub fn functions_starting_at(&self, starts: &BTreeSet<ElfAddress>) -> Vec<Symbol> {
        let find = |table: SymbolTable<'_>| table.find_at(|it| starts.contains(&it), |_| true).ok();
        self.table(SymbolKind::Functions).and_then(find).unwrap_or_default()
    }

    pub fn range_of(&self, kind: SymbolKind, name: &str) -> Option<Range<ElfAddress>> {
        Some(self.find(kind, |other| other == name.as_bytes()).into_iter().next()?.range)
    }

    /// Where the variable, or the bare label, of that name is.
    pub fn address_of(&self, name: &str) -> Option<ElfAddress> {
        Some(self.range_of(SymbolKind::Variables, name)?.start)
    }

    /// `load` is given the place of the string table.
    pub fn aliases<Names: Deref<Target = [u8]>>(
        &self,
        load: impl FnOnce(&Extent) -> Option<Names>,
    ) -> Option<Aliases<Names>> {
        let table = self.table(SymbolKind::Functions)?;
        Aliases::read(&table, load(&table.names)?).ok()
    }

    fn table(&self, kind: SymbolKind) -> Option<SymbolTable<'_>> {
        SymbolTable::of(&self.source, &self.layout, kind)
    }

    /// Whether there are symbols for more than the exported functions.
    pub fn has_all_symbols(&self) -> bool {
        self.layout.section(".symtab").is_some()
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
        self.layout.code_section_at(address).is_some_and(Section::is_plt)
    }

    pub fn is_code(&self, address: ElfAddress) -> bool {
        self.layout.rest_of_segment(address).is_some_and(|segment| segment.executable)
    }
}
