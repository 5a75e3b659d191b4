//! Symbols, for telling functions apart and for naming those that have a size.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ffi::CStr;
use std::ops::Range;

use object::{LittleEndian as LE, elf};

use super::layout::Layout;
use super::source::Source;
use crate::address::ElfAddress;
use crate::binary::error::Error;

#[derive(Default)]
pub struct Symbols {
    /// By address. Of a function's names, the one to show comes last.
    entries: Vec<Entry>,
    names: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Entry {
    start: ElfAddress,
    size: u32,
    name: u32,
}

pub struct Symbol<'a> {
    pub name: Cow<'a, str>,
    /// Empty if the symbol has no size.
    pub range: Range<ElfAddress>,
}

impl Symbols {
    /// Reads `.symtab`, or else `.dynsym`.
    pub(super) fn parse(source: &Source, layout: &Layout, kinds: &[u8]) -> Result<Self, Error> {
        Self::parse_first(source, layout, &[elf::SHT_SYMTAB, elf::SHT_DYNSYM], kinds)
    }

    /// Reads the first of these `tables` that the file has.
    pub(super) fn parse_first(
        source: &Source,
        layout: &Layout,
        tables: &[u32],
        kinds: &[u8],
    ) -> Result<Self, Error> {
        let of_kind = |&kind| layout.sections.iter().find(|section| section.kind == kind);
        let Some(table) = tables.iter().find_map(of_kind) else {
            return Ok(Self::default());
        };
        let names = (layout.sections.get(table.link))
            .ok_or_else(|| Error::Corrupt("symbols without names".into()))?;
        let bytes = source.read(table.extent.offset.0, table.extent.size)?;
        let symbols: &[elf::Sym64<LE>] = object::pod::slice_from_all_bytes(&bytes)
            .map_err(|()| Error::Corrupt("a partial symbol".into()))?;
        let names = source.read(names.extent.offset.0, names.extent.size)?;
        let mut entries: Vec<_> = (symbols.iter())
            .filter(|symbol| kinds.contains(&symbol.st_type()))
            .filter(|symbol| symbol.st_shndx.get(LE) != elf::SHN_UNDEF)
            .map(|symbol| {
                let (start, size) = (ElfAddress(symbol.st_value.get(LE)), symbol.st_size.get(LE));
                (Entry { start, size: size as u32, name: symbol.st_name.get(LE) }, symbol.st_bind())
            })
            .collect();
        entries.sort_unstable_by_key(|(entry, _)| (entry.start, entry.size));
        let is_alias =
            |one: &Entry, other: &Entry| (one.start, one.size) == (other.start, other.size);
        for aliases in entries.chunk_by_mut(|(one, _), (other, _)| is_alias(one, other)) {
            aliases.sort_by_key(|(entry, binding)| {
                Reverse(alias_rank(name_at(&names, entry), *binding))
            });
        }
        Ok(Self { entries: entries.iter().map(|&(entry, _)| entry).collect(), names })
    }

    /// In order of address. A function appears once for each of its names.
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entries.iter().map(|entry| self.symbol(entry))
    }

    /// Far quicker than a search through [`Self::iter`]. Each prefix has at least four bytes.
    pub fn starting_with(&self, prefixes: &[&str]) -> impl Iterator<Item = Symbol<'_>> {
        let is_wanted = |entry: &&Entry| {
            let name = self.names.get(entry.name as usize..).unwrap_or_default();
            let start = name.first_chunk::<4>();
            prefixes
                .iter()
                .map(|prefix| prefix.as_bytes())
                .any(|prefix| prefix.first_chunk() == start && name.starts_with(prefix))
        };
        self.entries.iter().filter(is_wanted).map(|entry| self.symbol(entry))
    }

    /// In order of address.
    pub fn ranges(&self) -> impl Iterator<Item = Range<ElfAddress>> {
        self.entries.iter().map(|entry| entry.start..entry.start + entry.size.into())
    }

    /// The function that starts at `address` or covers it.
    pub fn at(&self, address: ElfAddress) -> Option<Symbol<'_>> {
        let symbol = self.nearest_before(address)?;
        (symbol.range.contains(&address) || symbol.range.start == address).then_some(symbol)
    }

    /// The last function that starts at `address` or before it, wherever it ends.
    pub fn nearest_before(&self, address: ElfAddress) -> Option<Symbol<'_>> {
        let after = self.entries.partition_point(|entry| entry.start <= address);
        Some(self.symbol(self.entries[..after].last()?))
    }

    /// Whether `name` is one of the names of the function at `address`.
    pub fn is_named(&self, address: ElfAddress, name: &str) -> bool {
        self.at(address).is_some_and(|function| {
            let first = self.entries.partition_point(|entry| entry.start < function.range.start);
            let aliases = self.entries[first..].iter().take_while(|it| it.start <= address);
            aliases.map(|entry| name_at(&self.names, entry)).any(|alias| alias == name.as_bytes())
        })
    }

    fn symbol(&self, entry: &Entry) -> Symbol<'_> {
        let range = entry.start..entry.start + entry.size.into();
        Symbol { name: String::from_utf8_lossy(name_at(&self.names, entry)), range }
    }
}

fn name_at<'a>(names: &'a [u8], entry: &Entry) -> &'a [u8] {
    let name = names.get(entry.name as usize..).unwrap_or_default();
    CStr::from_bytes_until_nul(name).unwrap_or_default().to_bytes()
}

/// The least is the name that people know. C libraries export `fork` as a weak alias of `__fork`.
fn alias_rank(name: &[u8], binding: u8) -> impl Ord {
    let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
    (binding == elf::STB_LOCAL, underscores, binding == elf::STB_WEAK, name.len(), name)
}
