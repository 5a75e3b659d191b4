//! Finds the unit that describes an address, and parses no other.
//!
//! addr2line parses the start of every unit at once. The C library has two thousand, and a profile
//! needs a few dozen.

use std::ops::Range;
use std::sync::Arc;

use addr2line::Context;
use foldhash::HashMap;
use gimli::{DebugAranges, DebugInfo, DebugInfoOffset, Dwarf, EndianSlice, LittleEndian, Section};
use rangemap::RangeMap;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

pub struct Units<'a> {
    dwarf: Arc<Dwarf<Reader<'a>>>,
    /// Each address's unit according to `.debug_aranges`, which may lack any of them.
    by_address: RangeMap<u64, DebugInfoOffset>,
    /// A context for each single unit. None for a unit that needs the others.
    single: HashMap<DebugInfoOffset, Option<Context<Reader<'a>>>>,
    all: Option<gimli::Result<Context<Reader<'a>>>>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: Dwarf<Reader<'a>>) -> Self {
        let headers = dwarf.debug_aranges.headers().map_while(Result::ok);
        let ranges = headers.flat_map(|header| {
            let ranges = header.entries().map_while(Result::ok).map(|entry| entry.range());
            ranges.map(move |it| (it.begin..it.end, header.debug_info_offset()))
        });
        // The linker leaves the functions that it has dropped at address zero.
        let is_code = |range: &Range<u64>| range.start != 0 && !range.is_empty();
        let ranges = Vec::from_iter(ranges.filter(|(range, _)| is_code(range)));
        // Where several units have a function, the linker keeps the first copy and points the rest at it.
        let by_address = ranges.into_iter().rev().collect();
        Self { dwarf: Arc::new(dwarf), by_address, single: HashMap::default(), all: None }
    }

    /// A context that has the unit of `address`, if there is such a unit.
    pub fn context(&mut self, address: u64) -> gimli::Result<&Context<Reader<'a>>> {
        let single = self.by_address.get(&address).and_then(|&offset| {
            self.single.entry(offset).or_insert_with(|| single_unit(&self.dwarf, offset)).as_ref()
        });
        let all = || Context::from_arc_dwarf(self.dwarf.clone());
        single.map_or_else(|| self.all.get_or_insert_with(all).as_ref().map_err(|it| *it), Ok)
    }
}

/// None if the unit can refer to another, as after link-time optimization or `dwz`.
fn single_unit<'a>(
    dwarf: &Dwarf<Reader<'a>>,
    offset: DebugInfoOffset,
) -> Option<Context<Reader<'a>>> {
    let header = dwarf.unit_header(offset).ok().filter(|_| dwarf.sup.is_none())?;
    let abbreviations = dwarf.abbreviations(&header).ok()?;
    let mut entries = header.entries_raw(&abbreviations, None).ok()?;
    while !entries.is_empty() {
        let attributes = entries.read_abbreviation().ok()?.map_or(&[][..], |it| it.attributes());
        let leaves_unit = |it: &gimli::AttributeSpecification| {
            [gimli::DW_FORM_ref_addr, gimli::DW_FORM_indirect].contains(&it.form())
        };
        (!attributes.iter().any(leaves_unit)).then_some(())?;
        entries.skip_attributes(attributes).ok()?;
    }
    let unit =
        dwarf.debug_info.reader().slice().get(offset.0..)?.get(..header.length_including_self())?;
    Context::from_dwarf(Dwarf {
        debug_info: DebugInfo::new(unit, LittleEndian),
        // The offsets in `.debug_aranges` are in the whole section.
        debug_aranges: DebugAranges::new(&[], LittleEndian),
        sup: None,
        abbreviations_cache: Default::default(),
        ..*dwarf
    })
    .ok()
}
