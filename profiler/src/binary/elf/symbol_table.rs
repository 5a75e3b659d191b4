//! Reads the entries of a symbol table a piece at a time, so that no table is ever held whole.

use std::ops::Range;

use object::{LittleEndian as LE, elf};

use super::layout::{Extent, Layout};
use super::source::Source;
use crate::address::ElfAddress;
use crate::binary::error::{Error, MAX_TABLE_BYTES};
use crate::sys::budget::Charge;

const SYMBOL_BYTES: u64 = size_of::<elf::Sym64<LE>>() as u64;
/// How much of a table is read at once: less than the size for which the allocator maps fresh pages.
const PIECE_BYTES: u64 = 2560 * SYMBOL_BYTES;
/// A search or a comparison sees no more of a name. Names can overlap, so their lengths have no total.
const NAME_PREFIX_BYTES: usize = 256;
/// The most results of one search.
const MAX_FOUND: usize = 8192;

#[derive(Clone, Copy)]
pub enum SymbolKind {
    Functions,
    /// Variables and bare labels.
    Variables,
    ExportedVariables,
}

pub struct Symbol {
    pub name: String,
    /// Empty if the symbol has no size.
    pub range: Range<ElfAddress>,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub start: ElfAddress,
    pub size: u32,
    /// An offset into the names.
    pub name: u32,
}

impl Entry {
    pub fn range(&self) -> Range<ElfAddress> {
        self.start..self.start + self.size.into()
    }
}

pub(super) struct SymbolTable<'a> {
    source: &'a Source,
    kind: SymbolKind,
    symbols: Extent,
    pub names: Extent,
}

impl<'a> SymbolTable<'a> {
    /// `.symtab`, or else `.dynsym`. None if there is neither, or it is past the limit.
    pub fn of(source: &'a Source, layout: &Layout, kind: SymbolKind) -> Option<Self> {
        let tables = match kind {
            SymbolKind::ExportedVariables => &[elf::SHT_DYNSYM][..],
            _ => &[elf::SHT_SYMTAB, elf::SHT_DYNSYM],
        };
        let of_type = |&wanted| layout.sections.iter().find(|section| section.kind == wanted);
        let table = tables.iter().find_map(of_type)?;
        let (symbols, names) = (table.extent, layout.sections.get(table.link)?.extent);
        let is_within_limit = symbols.size.max(names.size) <= MAX_TABLE_BYTES;
        is_within_limit.then_some(Self { source, kind, symbols, names })
    }

    /// What `keep` makes of each defined symbol and its binding, with the memory that this takes.
    pub fn collect<T>(&self, keep: impl Fn(Entry, u8) -> T) -> Result<(Vec<T>, Charge), Error> {
        let types = match self.kind {
            SymbolKind::Functions => [elf::STT_FUNC, elf::STT_GNU_IFUNC],
            SymbolKind::Variables => [elf::STT_OBJECT, elf::STT_NOTYPE],
            SymbolKind::ExportedVariables => [elf::STT_OBJECT; 2],
        };
        let (mut all, mut charge) = (Vec::new(), Charge::default());
        for start in (0..self.symbols.size).step_by(PIECE_BYTES as usize) {
            let bytes = self.piece(&self.symbols, start, PIECE_BYTES)?;
            let symbols: &[elf::Sym64<LE>] = object::pod::slice_from_all_bytes(&bytes)
                .map_err(|()| Error::Corrupt("a partial symbol".into()))?;
            let wanted = (symbols.iter()).filter(|it| {
                types.contains(&it.st_type()) && it.st_shndx.get(LE) != elf::SHN_UNDEF
            });
            let before = all.len();
            all.extend(wanted.map(|symbol| {
                let (start, size) = (ElfAddress(symbol.st_value.get(LE)), symbol.st_size.get(LE));
                let entry = Entry { start, size: size as u32, name: symbol.st_name.get(LE) };
                keep(entry, symbol.st_bind())
            }));
            self.source.grow(&mut charge, size_of_val(&all[before..]) as u64)?;
        }
        Ok((all, charge))
    }

    /// The symbols whose names are wanted, in order of address.
    pub fn find(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<Symbol>, Error> {
        self.find_at(|_| true, is_wanted)
    }

    /// As [`Self::find`], among the symbols whose starts are wanted.
    pub fn find_at(
        &self,
        is_wanted_start: impl Fn(ElfAddress) -> bool,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<Symbol>, Error> {
        let (mut entries, _charge) = self.collect(|entry, _| entry)?;
        entries.retain(|entry| is_wanted_start(entry.start));
        let piece_of = |entry: &Entry| u64::from(entry.name) / PIECE_BYTES;
        entries.sort_unstable_by_key(piece_of);
        let mut found = Vec::new();
        for entries in entries.chunk_by(|one, other| piece_of(one) == piece_of(other)) {
            let start = piece_of(&entries[0]) * PIECE_BYTES;
            let names = self.piece(&self.names, start, PIECE_BYTES + NAME_PREFIX_BYTES as u64)?;
            let matches = entries.iter().filter_map(|entry| {
                let name = name_prefix(&names, entry.name as usize - start as usize);
                let symbol =
                    || Symbol { name: String::from_utf8_lossy(name).into(), range: entry.range() };
                is_wanted(name).then(symbol)
            });
            found.extend(matches.take(MAX_FOUND - found.len()));
        }
        found.sort_by_key(|symbol| symbol.range.start);
        Ok(found)
    }

    fn piece(&self, extent: &Extent, start: u64, most: u64) -> Result<Vec<u8>, Error> {
        let length = extent.size.saturating_sub(start).min(most);
        self.source.read(extent.offset.0.saturating_add(start), length)
    }
}

/// The name at `offset`, cut to [`NAME_PREFIX_BYTES`].
pub(super) fn name_prefix(names: &[u8], offset: usize) -> &[u8] {
    let rest = names.get(offset..).unwrap_or_default();
    let prefix = &rest[..rest.len().min(NAME_PREFIX_BYTES)];
    &prefix[..memchr::memchr(0, prefix).unwrap_or(prefix.len())]
}
