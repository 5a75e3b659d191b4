//! Reads `.eh_frame`, which stripped files keep.

use std::convert::identity;
use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, LittleEndian, UnwindSection,
    Vendor,
};
use profiler_common::Arch;
use profiler_common::unwind::Rule;

use super::cfi::{CieProgram, Reader};
use super::entry::UnwindEntry;
use super::rule::FrameRule;
use crate::address::{self, ElfAddress};
use crate::binary::elf::{Elf, Extent};
use crate::binary::error::Error;
use crate::sys::budget::Charge;

pub struct UnwindTable {
    arch: Arch,
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// Where each entry's code starts, and where the entry is in `bytes`, in order of address.
    index: Vec<(ElfAddress, u32)>,
    charge: Charge,
}

impl UnwindTable {
    pub(super) fn parse(elf: &Elf) -> Result<Self, Error> {
        let layout = &elf.layout;
        let header = layout.unwind_index.filter(|extent| extent.size > 0);
        let header = header.map(|extent| EhFrameHeader::parse(elf, extent)).transpose()?;
        let by_header = || layout.rest_of_segment(header.as_ref()?.section);
        let extent = layout.section(".eh_frame").copied().or_else(by_header);
        let bytes = extent.map(|extent| elf.read(&extent)).transpose()?.unwrap_or_default();
        let mut table = Self {
            arch: layout.arch,
            bases: BaseAddresses::default().set_eh_frame(extent.map_or(0, |it| it.address.0)),
            index: header.filter(|_| extent.is_some()).map(|it| it.index).unwrap_or_default(),
            charge: elf.source.charge(bytes.len() as u64)?,
            bytes,
        };
        // Static executables often have no header.
        if table.index.is_empty() {
            table.index = table.scan()?;
        }
        elf.source.grow(&mut table.charge, size_of_val(&table.index[..]) as u64)?;
        Ok(table)
    }

    pub fn entry_at(&self, address: ElfAddress) -> Option<UnwindEntry> {
        let after = self.index.partition_point(|(start, _)| *start <= address);
        let entry = self.entry(self.index[..after].last()?.1, &mut None, identity).ok()?;
        entry.range.contains(&address).then_some(entry)
    }

    /// Whether an entry covers `address`. Far quicker than [`Self::entry_at`].
    pub fn covers(&self, address: ElfAddress) -> bool {
        let after = self.index.partition_point(|(start, _)| *start <= address);
        self.index[..after].last().is_some_and(|&(start, offset)| {
            let parse = || {
                self.section().fde_from_offset(
                    &self.bases,
                    EhFrameOffset(offset as usize),
                    EhFrame::cie_from_offset,
                )
            };
            start == address || parse().is_ok_and(|entry| entry.contains(address.0))
        })
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Entries are numbered in order of address.
    pub fn entries(&self, numbers: Range<usize>) -> Result<Vec<UnwindEntry>, Error> {
        let mut last = None;
        self.index[numbers]
            .iter()
            .map(|&(_, offset)| Ok(self.entry(offset, &mut last, identity)?))
            .collect()
    }

    /// The last entry that starts at or before `range`, and those that start in it, unless corrupt.
    pub fn packed_entries(
        &self,
        range: &Range<ElfAddress>,
    ) -> impl Iterator<Item = UnwindEntry<Rule>> + use<'_> {
        let mut last = None;
        // A crafted index can list the same long entry again and again.
        let mut unread = self.bytes.len();
        let bounded = address::around(&self.index, range).iter().map_while(move |&(_, offset)| {
            let length = self.bytes.get(offset as usize..).and_then(<[_]>::first_chunk);
            unread = unread.checked_sub(length.map_or(0, |&it| u32::from_le_bytes(it) as usize))?;
            Some(offset)
        });
        bounded.filter_map(move |offset| {
            self.entry(offset, &mut last, |rule| rule.packed(self.arch)).ok()
        })
    }

    fn section(&self) -> EhFrame<Reader<'_>> {
        let mut section = EhFrame::new(&self.bytes, LittleEndian);
        section.set_address_size(8);
        if self.arch == Arch::Aarch64 {
            section.set_vendor(Vendor::AArch64);
        }
        section
    }

    fn scan(&self) -> gimli::Result<Vec<(ElfAddress, u32)>> {
        let section = self.section();
        let mut entries = section.entries(&self.bases);
        let mut index = Vec::new();
        while let Some(entry) = entries.next()? {
            if let CieOrFde::Fde(partial) = entry {
                let entry = partial.parse(EhFrame::cie_from_offset)?;
                index.push((ElfAddress(entry.initial_address()), entry.offset() as u32));
            }
        }
        index.sort_unstable();
        Ok(index)
    }

    /// `last` is left for the next entry, which nearly always has the same CIE.
    fn entry<'a, R: PartialEq>(
        &'a self,
        offset: u32,
        last: &mut Option<CieProgram<'a>>,
        reduce: impl Fn(FrameRule) -> R,
    ) -> gimli::Result<UnwindEntry<R>> {
        let section = self.section();
        let partial =
            section.partial_fde_from_offset(&self.bases, EhFrameOffset(offset as usize))?;
        let program = match last {
            Some(same) if same.common.offset() == partial.cie_offset().0 => same,
            _ => {
                let common = section.cie_from_offset(&self.bases, partial.cie_offset())?;
                last.insert(CieProgram::new(self.arch, section, &self.bases, common)?)
            }
        };
        let entry = partial.parse(|_, _, _| Ok(program.common.clone()))?;
        let (start, rows) = (ElfAddress(entry.initial_address()), program.rows(&entry, reduce)?);
        Ok(UnwindEntry {
            range: start..start + entry.len(),
            rows,
            is_signal_frame: entry.is_signal_trampoline(),
        })
    }
}

/// `.eh_frame_hdr`, the linker's sorted index.
struct EhFrameHeader {
    section: ElfAddress,
    index: Vec<(ElfAddress, u32)>,
}

impl EhFrameHeader {
    fn parse(elf: &Elf, extent: Extent) -> Result<Self, Error> {
        let bytes = elf.read(&extent)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(extent.address.0);
        let header = EhFrameHdr::new(&bytes, LittleEndian).parse(&bases, 8)?;
        let section = ElfAddress(header.eh_frame_ptr().direct()?);
        let mut index = Vec::new();
        if let Some(table) = header.table() {
            // A row of four bytes takes sixteen here.
            let _while_reading = elf.source.charge(4 * extent.size)?;
            let mut rows = table.iter(&bases);
            while let Some((code, entry)) = rows.next()? {
                let offset = ElfAddress(entry.direct()?).bytes_after(section);
                index.push((ElfAddress(code.direct()?), offset as u32));
            }
        }
        Ok(Self { section, index })
    }
}
