//! What the ELF headers say: the architecture, segments, sections and build id.

use std::ops::Range;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, elf};
use profiler_common::Arch;

use super::source::Source;
use crate::address::{ElfAddress, FileOffset};
use crate::binary::error::Error;

pub(super) type Header = elf::FileHeader64<LE>;

const MAX_HEADERS: usize = 1 << 16;
/// Segments are searched for each frame of each sample, so their number is bounded.
const MAX_SEGMENTS: usize = 256;
const MAX_NOTES: usize = 32;
const MAX_NOTE_BYTES: u64 = 1 << 16;
const MAX_SECTION_NAMES_BYTES: u64 = 4 << 20;
/// No section that we look for has a longer name.
const MAX_SECTION_NAME_BYTES: usize = 32;
/// The usual hashes take up to 32 bytes.
const MAX_BUILD_ID_BYTES: usize = 256;

/// A run of bytes that has a place both in the file and in memory.
#[derive(Clone, Copy)]
pub struct Extent {
    pub offset: FileOffset,
    pub address: ElfAddress,
    pub size: u64,
    pub executable: bool,
}

impl Extent {
    pub fn addresses(&self) -> Range<ElfAddress> {
        self.address..self.address + self.size
    }
}

#[derive(Clone)]
pub struct Section {
    pub name: String,
    pub extent: Extent,
    pub kind: u32,
    /// The index of a related section. A symbol table links to its string table.
    pub link: usize,
}

#[derive(Clone)]
pub struct Layout {
    pub arch: Arch,
    /// An executable or a shared library, rather than an object file or a core dump.
    pub is_linked: bool,
    pub entry: Option<ElfAddress>,
    pub segments: Vec<Extent>,
    pub sections: Vec<Section>,
    pub section_headers: FileOffset,
    pub unwind_index: Option<Extent>,
    pub dynamic: Option<Extent>,
    pub interpreter: Option<Extent>,
    pub build_id: Option<String>,
}

impl Section {
    /// Whether the section holds the linker's stubs.
    pub fn is_plt(&self) -> bool {
        self.extent.executable && (self.name.starts_with(".plt") || self.name == ".iplt")
    }
}

impl Layout {
    /// The size of the executable segments.
    pub fn code_bytes(&self) -> u64 {
        let code = self.segments.iter().filter(|segment| segment.executable);
        code.fold(0, |sum, segment| segment.size.saturating_add(sum))
    }

    pub fn parse(source: &Source) -> Result<Self, Error> {
        check_identification(source)?;
        let view = &source.view();
        let header = Header::parse(view).map_err(|_| Error::CutOff)?;
        let arch = match header.e_machine(LE) {
            elf::EM_X86_64 => Arch::X86_64,
            elf::EM_AARCH64 => Arch::Aarch64,
            machine => return Err(Error::Foreign(format!("ELF machine {machine}"))),
        };
        let headers_end = header.e_shoff(LE).saturating_add(u64::from(header.e_shnum(LE)) * 64);
        if headers_end > source.len()? {
            return Err(Error::CutOff);
        }
        if header.phnum(LE, view)? > MAX_HEADERS || header.shnum(LE, view)? > MAX_HEADERS {
            return Err(Error::Corrupt(format!("more than {MAX_HEADERS} headers")));
        }
        let program_headers = header.program_headers(LE, view)?;
        let segments = |kind| {
            program_headers.iter().filter(move |segment| segment.p_type(LE) == kind).map(extent_of)
        };
        if segments(elf::PT_LOAD).count() > MAX_SEGMENTS {
            return Err(Error::Corrupt(format!("more than {MAX_SEGMENTS} segments")));
        }
        let table = header.section_headers(LE, view)?;
        let names = match table {
            [] => None,
            _ => table.get(header.shstrndx(LE, view)? as usize).and_then(|it| it.file_range(LE)),
        };
        let read =
            |(offset, size): (u64, u64)| source.read(offset, size.min(MAX_SECTION_NAMES_BYTES));
        let names = names.map(read).and_then(Result::ok).unwrap_or_default();
        let sections = table.iter().map(|section| Section {
            name: section_name(&names, section.sh_name(LE)),
            extent: Extent {
                offset: FileOffset(section.sh_offset(LE)),
                address: ElfAddress(section.sh_addr(LE)),
                size: section.file_range(LE).map_or(0, |(_, size)| size),
                executable: section.sh_flags(LE) & u64::from(elf::SHF_EXECINSTR) != 0,
            },
            kind: section.sh_type(LE),
            link: section.sh_link(LE) as usize,
        });
        // `eu-strip` moves a debug file's notes, and leaves its program headers as they were.
        let in_sections = (table.iter())
            .filter(|section| section.sh_size(LE) <= MAX_NOTE_BYTES)
            .filter_map(|section| section.notes(LE, view).ok()?)
            .take(MAX_NOTES);
        let in_segments = (program_headers.iter())
            .filter(|segment| segment.p_filesz(LE) <= MAX_NOTE_BYTES)
            .filter_map(|segment| segment.notes(LE, view).ok()?)
            .take(MAX_NOTES);
        let build_id = (in_sections.chain(in_segments))
            .flat_map(|notes| notes.map_while(Result::ok))
            .find(|note| note.name() == b"GNU" && note.n_type(LE) == elf::NT_GNU_BUILD_ID)
            .filter(|note| note.desc().len() <= MAX_BUILD_ID_BYTES)
            .map(|note| hex::encode(note.desc()));
        Ok(Self {
            arch,
            is_linked: matches!(header.e_type(LE), elf::ET_EXEC | elf::ET_DYN),
            entry: Some(ElfAddress(header.e_entry(LE))).filter(|entry| entry.0 != 0),
            segments: segments(elf::PT_LOAD).collect(),
            sections: sections.collect(),
            section_headers: FileOffset(header.e_shoff(LE)),
            unwind_index: segments(elf::PT_GNU_EH_FRAME).next(),
            dynamic: segments(elf::PT_DYNAMIC).next(),
            interpreter: segments(elf::PT_INTERP).next(),
            build_id: build_id.filter(|id| id.len() > 2),
        })
    }

    /// About how much memory the layout holds.
    pub fn bytes(&self) -> u64 {
        let sections = self.sections.len() * (size_of::<Section>() + MAX_SECTION_NAME_BYTES);
        (sections + size_of_val(&self.segments[..])) as u64
    }

    /// The section of that name, if it has contents.
    pub fn section(&self, name: &str) -> Option<&Extent> {
        let section = self.sections.iter().find(|section| section.name == name)?;
        (section.extent.size > 0).then_some(&section.extent)
    }

    /// Whether the file is long enough for its segments.
    pub fn fits_in(&self, length: u64) -> bool {
        self.segments.iter().all(|segment| segment.offset.0.saturating_add(segment.size) <= length)
    }

    pub fn code_section_at(&self, address: ElfAddress) -> Option<&Section> {
        let holds = |extent: &Extent| extent.executable && extent.addresses().contains(&address);
        self.sections.iter().find(|section| holds(&section.extent))
    }

    /// The address of the code at `offset`. Only executable segments count: lld and mold let
    /// segments share a page of the file.
    pub fn code_address(&self, offset: FileOffset) -> Option<ElfAddress> {
        self.segments.iter().filter(|segment| segment.executable).find_map(|segment| {
            let within = offset.0.checked_sub(segment.offset.0)?;
            (within < segment.size).then(|| segment.address + within)
        })
    }

    /// The extent from `address` to the end of its segment.
    pub fn rest_of_segment(&self, address: ElfAddress) -> Option<Extent> {
        let segment =
            self.segments.iter().find(|segment| segment.addresses().contains(&address))?;
        let within = address.bytes_after(segment.address);
        let offset = FileOffset(segment.offset.0.checked_add(within)?);
        Some(Extent { offset, address, size: segment.size - within, ..*segment })
    }
}

fn section_name(names: &[u8], offset: u32) -> String {
    let rest = names.get(offset as usize..).unwrap_or_default().iter().copied();
    let name = Vec::from_iter(rest.take(MAX_SECTION_NAME_BYTES).take_while(|&byte| byte != 0));
    String::from_utf8_lossy(&name).into_owned()
}

fn extent_of(segment: &elf::ProgramHeader64<LE>) -> Extent {
    Extent {
        offset: FileOffset(segment.p_offset(LE)),
        address: ElfAddress(segment.p_vaddr(LE)),
        size: segment.p_filesz(LE),
        executable: segment.p_flags(LE) & elf::PF_X != 0,
    }
}

fn check_identification(source: &Source) -> Result<(), Error> {
    let identification = source.read(0, source.len()?.min(6))?;
    match identification.strip_prefix(&elf::ELFMAG).ok_or(Error::NotElf)? {
        [elf::ELFCLASS64, elf::ELFDATA2LSB] => Ok(()),
        [elf::ELFCLASS32, _] => Err(Error::Elf32),
        [elf::ELFCLASS64, elf::ELFDATA2MSB] => Err(Error::Foreign("a big-endian machine".into())),
        [_, _] => Err(Error::Corrupt("unknown class or byte order".into())),
        _ => Err(Error::CutOff),
    }
}
