//! Where functions start and end, by their symbols. The judge needs no more, so no name is kept.

use std::ops::Range;

use super::symbol_table::SymbolTable;
use crate::address::{self, ElfAddress};
use crate::binary::error::Error;
use crate::sys::budget::Charge;

#[derive(Default)]
pub struct Bounds {
    /// Starts and sizes, in order. A symbol without a size has an empty range.
    functions: Vec<(ElfAddress, u32)>,
    _charge: Charge,
}

impl Bounds {
    pub(super) fn read(table: &SymbolTable<'_>) -> Result<Self, Error> {
        let (mut functions, _charge) = table.collect(|entry, _| (entry.start, entry.size))?;
        functions.sort_unstable();
        functions.dedup();
        functions.shrink_to_fit();
        Ok(Self { functions, _charge })
    }

    /// Each function's range, in order of address.
    pub fn ranges(&self) -> impl Iterator<Item = Range<ElfAddress>> {
        self.functions.iter().map(range)
    }

    /// The last function that starts at or before `wanted`, and those that start in it.
    pub fn around(&self, wanted: &Range<ElfAddress>) -> impl Iterator<Item = Range<ElfAddress>> {
        address::around(&self.functions, wanted).iter().map(range)
    }

    /// The function that starts at `address` or covers it.
    pub fn at(&self, address: ElfAddress) -> Option<Range<ElfAddress>> {
        self.nearest_before(address).filter(|it| it.contains(&address) || it.start == address)
    }

    /// The last function that starts at `address` or before it, wherever it ends.
    pub fn nearest_before(&self, address: ElfAddress) -> Option<Range<ElfAddress>> {
        let after = self.functions.partition_point(|&(start, _)| start <= address);
        self.functions[..after].last().map(range)
    }
}

fn range(&(start, size): &(ElfAddress, u32)) -> Range<ElfAddress> {
    start..start + size.into()
}
