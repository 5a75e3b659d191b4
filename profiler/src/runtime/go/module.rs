//! Finds the runtime's `moduledata`, which says where each part of the function table is.
//!
//! The table's own section has no name in some position-independent files, and from Go 1.26 its
//! header no longer says where the code starts.

use std::ops::Range;

use object::{LittleEndian as LE, elf};

use crate::address::ElfAddress;
use crate::binary::{Elf, Extent};

/// Where `moduledata` is. It has the first section to itself from Go 1.26.
const SECTIONS: [&str; 2] = [".go.module", ".noptrdata"];
const MAGIC_1_18: [u8; 4] = 0xffff_fff0_u32.to_le_bytes();
const MAGIC_1_20: [u8; 4] = 0xffff_fff1_u32.to_le_bytes();
/// The word that holds `gofunc`: in Go 1.18, from 1.20 and from 1.27. The last move kept the magic number.
const FUNCTION_DATA_WORDS: [usize; 3] = [38, 40, 43];
const WORDS: usize = 44;

#[derive(Clone)]
pub struct Module {
    pub is_before_1_20: bool,
    /// Offsets of code are in units of this many bytes.
    pub instruction_size: u8,
    pub names: Range<ElfAddress>,
    pub units: ElfAddress,
    pub files: ElfAddress,
    pub value_tables: ElfAddress,
    pub functions: ElfAddress,
    /// Pairs of a code offset and a function's offset, and a last one that ends the code.
    pub index: Range<ElfAddress>,
    pub text: ElfAddress,
    pub code_end: ElfAddress,
    pub function_data: ElfAddress,
}

impl Module {
    /// The module as each known layout has it. Only the table's contents tell which one is right.
    pub fn candidates(elf: &Elf) -> Option<[Self; 3]> {
        let section = SECTIONS.iter().find_map(|name| elf.layout.section(name))?;
        relocated_words(elf, section)?.windows(WORDS).find_map(|words| {
            let module = Self::parse(elf, words)?;
            let with_data = |word| Self { function_data: ElfAddress(word), ..module.clone() };
            Some(FUNCTION_DATA_WORDS.map(|index| with_data(words[index])))
        })
    }

    fn parse(elf: &Elf, words: &[u64]) -> Option<Self> {
        let at = |index: usize| ElfAddress(words[index]);
        // A module starts with the address of the table's header, and a slice of the names right after that.
        if !(1..=4096).contains(&at(1).bytes_after(at(0))) || words[2] != words[3] {
            return None;
        }
        let header = elf.bytes(at(0)..at(0) + 8);
        let (&magic, &[0, 0, instruction_size @ (1 | 4), 8]) = header.split_first_chunk()? else {
            return None;
        };
        let is_before_1_20 = magic == MAGIC_1_18;
        (is_before_1_20 || magic == MAGIC_1_20).then(|| Self {
            is_before_1_20,
            instruction_size,
            names: at(1)..at(1) + words[2],
            units: at(4),
            files: at(7),
            value_tables: at(10),
            functions: at(13),
            index: at(16)..at(16) + words[17].saturating_mul(8),
            code_end: at(21),
            text: at(22),
            function_data: ElfAddress(0),
        })
    }
}

/// lld leaves a pointer zero in the file, and has its value in a relocation alone.
fn relocated_words(elf: &Elf, section: &Extent) -> Option<Vec<u64>> {
    let bytes = elf.read(section).ok()?;
    let mut words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    let tables = elf.layout.sections.iter().filter(|it| it.kind == elf::SHT_RELA).take(4);
    for table in tables.filter_map(|table| elf.read(&table.extent).ok()) {
        for relocation in object::pod::slice_from_all_bytes::<elf::Rela64<LE>>(&table).ok()? {
            let place = relocation.r_offset.get(LE).wrapping_sub(section.address.0) / 8;
            if let Some(word) = words.get_mut(place as usize)
                && relocation.r_sym(LE, false) == 0
            {
                *word = relocation.r_addend.get(LE) as u64;
            }
        }
    }
    Some(words)
}
