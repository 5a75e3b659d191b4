//! Every name of each function, to choose the one that people know.
//!
//! The symbolizer process and `audit` use this. The agent never holds a table of names.

use std::ops::{Deref, Range};

use object::elf;

use super::symbol_table::{Entry, SymbolTable, name_prefix};
use crate::address::ElfAddress;
use crate::binary::error::Error;
use crate::text::{MAX_SYMBOL_BYTES, demangled};

/// The most aliases that are compared. Identical code is folded under thousands of names, of which
/// any will do.
const MAX_COMPARED: usize = 1024;

/// Every function symbol of a file. `Names` holds the file's string table.
pub struct Aliases<Names> {
    /// The symbols in order of start and size, each with its binding.
    entries: Vec<(Entry, u8)>,
    names: Names,
}

/// The symbols of one function.
pub struct AliasGroup<'a> {
    /// Ends early where another function starts within it. Empty if the symbols have no size.
    pub range: Range<ElfAddress>,
    aliases: &'a [(Entry, u8)],
    names: &'a [u8],
}

impl<Names: Deref<Target = [u8]>> Aliases<Names> {
    pub(super) fn read(table: &SymbolTable<'_>, names: Names) -> Result<Self, Error> {
        let (mut entries, _) = table.collect(|entry, binding| (entry, binding))?;
        entries.sort_unstable_by_key(|(entry, _)| (entry.start, entry.size));
        entries.shrink_to_fit();
        Ok(Self { entries, names })
    }

    /// The function that starts at `address` or covers it.
    pub fn at(&self, address: ElfAddress) -> Option<AliasGroup<'_>> {
        let before = &self.entries[..self.entries.partition_point(|(it, _)| it.start <= address)];
        let (last, _) = before.last()?;
        let first = before.partition_point(|(it, _)| (it.start, it.size) < (last.start, last.size));
        let next = self.entries.get(before.len()).map_or(ElfAddress(u64::MAX), |(it, _)| it.start);
        let range = last.start..last.range().end.min(next);
        let function = AliasGroup { range, aliases: &before[first..], names: &self.names };
        (function.range.contains(&address) || last.start == address).then_some(function)
    }
}

impl AliasGroup<'_> {
    pub fn has_aliases(&self) -> bool {
        self.aliases.len() > 1
    }

    /// The preferred alias, demangled. C libraries export `fork` as a weak alias of `__fork`.
    pub fn best_name(&self) -> String {
        let rank = |&&(entry, binding): &&(Entry, u8)| {
            let name = name_prefix(self.names, entry.name as usize);
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (binding == elf::STB_LOCAL, underscores, binding == elf::STB_WEAK, name.len(), name)
        };
        let best = self.aliases.iter().take(MAX_COMPARED).min_by_key(rank);
        let rest = best.and_then(|(it, _)| self.names.get(it.name as usize..)).unwrap_or_default();
        let rest = &rest[..rest.len().min(MAX_SYMBOL_BYTES)];
        demangled(&String::from_utf8_lossy(&rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]))
    }
}
