//! A file's unwind table, which is read on first use.

use std::sync::Arc;

use super::entry::UnwindEntry;
use super::table::UnwindTable;
use crate::address::ElfAddress;
use crate::binary::elf::Elf;
use crate::binary::error::Error;
use crate::binary::reloadable::Reloadable;

pub struct UnwindData {
    elf: Arc<Elf>,
    pub(in crate::binary) table: Reloadable<Result<UnwindTable, Error>>,
}

impl UnwindData {
    pub fn new(elf: Arc<Elf>) -> Self {
        Self { elf, table: Reloadable::default() }
    }

    pub fn entry_at(&self, address: ElfAddress) -> Option<UnwindEntry> {
        (*self.table()).as_ref().ok()?.entry_at(address)
    }

    /// Empty if the file has no unwind data.
    pub fn table(&self) -> Arc<Result<UnwindTable, Error>> {
        self.table.get(|| UnwindTable::parse(&self.elf))
    }
}
