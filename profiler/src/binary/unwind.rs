//! Reads `.eh_frame`, which stripped files keep.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, CommonInformationEntry, EhFrame, EhFrameHdr, EhFrameOffset,
    Encoding, EndianSlice, Expression, Format, LittleEndian, Operation, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow, Vendor,
};
use profiler_common::Arch;

use super::rule::{Cfa, FrameRule, Roles, Slot};
use super::{Error, Extent, Layout, Source, x86_64};
use crate::address::ElfAddress;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// gimli's own has room for 192 registers, and copies all of that for each entry.
struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(gimli::Register, RegisterRule<usize>); 40];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// What one entry leaves for the next, which nearly always has the same CIE.
struct Context<'a> {
    rows: UnwindContext<usize, Storage>,
    common: Option<CommonInformationEntry<Reader<'a>>>,
}

impl Context<'_> {
    fn new() -> Self {
        Self { rows: UnwindContext::new_in(), common: None }
    }
}

/// The rules of one function, or of one part of it.
pub struct UnwindEntry {
    pub range: Range<ElfAddress>,
    /// Each rule holds from its address up to the next one.
    pub rows: Vec<(ElfAddress, FrameRule)>,
    pub is_signal_frame: bool,
}

impl UnwindEntry {
    pub fn rule_at(&self, address: ElfAddress) -> Option<FrameRule> {
        let after = self.rows.partition_point(|(start, _)| *start <= address);
        self.rows[..after].last().map(|(_, rule)| *rule)
    }
}

pub struct UnwindTable {
    arch: Arch,
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// Where each entry's code starts, and where the entry is in `bytes`. By address.
    index: Vec<(ElfAddress, u32)>,
}

impl UnwindTable {
    pub(super) fn parse(source: &Source, layout: &Layout) -> Result<Option<Self>, Error> {
        let header = layout.unwind_index.filter(|extent| extent.size > 0);
        let header = header.map(|extent| Header::parse(source, extent)).transpose()?;
        let by_header = || layout.rest_of_segment(header.as_ref()?.section);
        let Some(extent) = layout.section(".eh_frame").copied().or_else(by_header) else {
            return Ok(None);
        };
        let mut table = Self {
            arch: layout.arch,
            bytes: source.read(extent.offset.0, extent.size)?,
            bases: BaseAddresses::default().set_eh_frame(extent.address.0),
            index: header.map(|header| header.index).unwrap_or_default(),
        };
        // Static executables often have no header.
        if table.index.is_empty() {
            table.index = table.scan()?;
        }
        Ok(Some(table))
    }

    pub fn entry_at(&self, address: ElfAddress) -> Option<UnwindEntry> {
        let after = self.index.partition_point(|(start, _)| *start <= address);
        let entry = self.entry(self.index[..after].last()?.1, &mut Context::new()).ok()?;
        entry.range.contains(&address).then_some(entry)
    }

    pub fn starts_at(&self, address: ElfAddress) -> bool {
        self.index.binary_search_by_key(&address, |(start, _)| *start).is_ok()
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Entries are numbered in order of address.
    pub fn entries(&self, numbers: Range<usize>) -> Result<Vec<UnwindEntry>, Error> {
        let mut context = Context::new();
        self.index[numbers]
            .iter()
            .map(|&(_, offset)| Ok(self.entry(offset, &mut context)?))
            .collect()
    }

    /// In order of address, without those that are corrupt.
    pub fn iter(&self) -> impl Iterator<Item = UnwindEntry> {
        let mut context = Context::new();
        self.index.iter().filter_map(move |&(_, offset)| self.entry(offset, &mut context).ok())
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

    fn entry<'a>(&'a self, offset: u32, context: &mut Context<'a>) -> gimli::Result<UnwindEntry> {
        let section = self.section();
        let offset = EhFrameOffset(offset as usize);
        let entry = section.fde_from_offset(&self.bases, offset, |section, bases, at| {
            let known = context.common.take().filter(|common| common.offset() == at.0);
            Ok(context
                .common
                .insert(known.map_or_else(|| section.cie_from_offset(bases, at), Ok)?)
                .clone())
        })?;
        let mut table = entry.rows(&section, &self.bases, &mut context.rows)?;
        let roles = Roles::of(self.arch);
        let mut rows = Vec::with_capacity(16);
        while let Some(row) = table.next_row()? {
            let slot = |register| self.slot(row.register(gimli::Register(register)));
            let (frame_pointer, return_address) =
                (slot(roles.frame_pointer), slot(roles.return_address));
            let rule =
                FrameRule::new(self.arch, self.cfa(row.cfa()), frame_pointer, return_address);
            if rows.last().is_none_or(|(_, last)| *last != rule) {
                rows.push((ElfAddress(row.start_address()), rule));
            }
        }
        let start = ElfAddress(entry.initial_address());
        let is_signal_frame = entry.is_signal_trampoline();
        Ok(UnwindEntry { range: start..start + entry.len(), rows, is_signal_frame })
    }

    fn cfa(&self, rule: &CfaRule<usize>) -> Cfa {
        match *rule {
            CfaRule::RegisterAndOffset { register, offset } => {
                Cfa::Register { register: register.0, offset }
            }
            CfaRule::Expression(expression) => {
                let bytes = self.expression(expression);
                x86_64::plt_stub(bytes).or_else(|| indirect(bytes)).unwrap_or(Cfa::Expression)
            }
        }
    }

    fn slot(&self, rule: Option<RegisterRule<usize>>) -> Slot {
        let at_frame_pointer = [gimli::DW_OP_breg0.0 + Roles::of(self.arch).frame_pointer as u8, 0];
        match rule {
            None | Some(RegisterRule::SameValue) => Slot::Unchanged,
            Some(RegisterRule::Undefined) => Slot::Undefined,
            Some(RegisterRule::Offset(offset)) => Slot::AtCfa(offset),
            Some(RegisterRule::Register(register)) => Slot::InRegister(register.0),
            Some(RegisterRule::Expression(at)) if self.expression(at) == at_frame_pointer => {
                Slot::AtFramePointer
            }
            Some(_) => Slot::Elsewhere,
        }
    }

    fn expression(&self, expression: UnwindExpression<usize>) -> &[u8] {
        expression.get(&self.section()).map_or(&[], |expression| expression.0.slice())
    }
}

/// `DW_OP_bregN offset; DW_OP_deref`, and perhaps `DW_OP_plus_uconst addend`.
fn indirect(expression: &[u8]) -> Option<Cfa> {
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
    let operations = Expression(Reader::new(expression, LittleEndian)).operations(encoding);
    let operations: Vec<_> = operations.take(4).collect::<Result<_, _>>().ok()?;
    let [
        Operation::RegisterOffset { register, offset, .. },
        Operation::Deref { size: 8, .. },
        ref rest @ ..,
    ] = operations[..]
    else {
        return None;
    };
    let addend = match *rest {
        [] => 0,
        [Operation::PlusConstant { value }] => value,
        _ => return None,
    };
    Some(Cfa::Indirect { register: register.0, offset, addend })
}

/// `.eh_frame_hdr`, the linker's sorted index.
struct Header {
    section: ElfAddress,
    index: Vec<(ElfAddress, u32)>,
}

impl Header {
    fn parse(source: &Source, extent: Extent) -> Result<Self, Error> {
        let bytes = source.read(extent.offset.0, extent.size)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(extent.address.0);
        let header = EhFrameHdr::new(&bytes, LittleEndian).parse(&bases, 8)?;
        let section = ElfAddress(header.eh_frame_ptr().direct()?);
        let mut index = Vec::new();
        if let Some(table) = header.table() {
            let mut rows = table.iter(&bases);
            while let Some((code, entry)) = rows.next()? {
                let offset = ElfAddress(entry.direct()?).bytes_after(section);
                index.push((ElfAddress(code.direct()?), offset as u32));
            }
        }
        Ok(Self { section, index })
    }
}
