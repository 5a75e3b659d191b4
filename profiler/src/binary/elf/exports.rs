//! Tells from the loader's hash table what a file may export, at a fraction of a search's cost.

use object::elf::{SHT_GNU_HASH, SHT_HASH, gnu_hash};

use super::file::Elf;
use super::layout::Extent;

/// Enough for a million exports.
const MAX_TABLE_BYTES: u64 = 8 << 20;

pub enum ExportHashes {
    /// The table, in which each export's hash is a word, but for its lowest bit.
    Gnu(Vec<u8>),
    /// The old kind of table keeps no hashes.
    Unknown,
}

impl ExportHashes {
    /// A no is certain. A yes has to be borne out by the symbol table.
    pub fn may_have(&self, name: &str) -> bool {
        let Self::Gnu(table) = self else { return true };
        let wanted = gnu_hash(name.as_bytes()) | 1;
        table.as_chunks().0.iter().any(|&word| u32::from_le_bytes(word) | 1 == wanted)
    }
}

impl Elf {
    pub fn export_hashes(&self) -> ExportHashes {
        let of_kind = |kind| self.layout.sections.iter().find(|section| section.kind == kind);
        match (of_kind(SHT_GNU_HASH), of_kind(SHT_HASH)) {
            (Some(table), _) => {
                let size = table.extent.size.min(MAX_TABLE_BYTES);
                ExportHashes::Gnu(self.read(&Extent { size, ..table.extent }).unwrap_or_default())
            }
            (None, Some(_)) => ExportHashes::Unknown,
            (None, None) => ExportHashes::Gnu(Vec::new()),
        }
    }
}
