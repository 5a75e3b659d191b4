//! The MD5 sums of source files, which Clang and rustc put in the line tables of DWARF 5.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{DebugLineOffset, Dwarf, EndianSlice, LittleEndian, SectionId};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ReadCache};

const MAX_SECTION_BYTES: u64 = 256 << 20;

pub type Md5Sum = [u8; 16];

/// The distinct sums that `binary` has for `source`. Its units may have been built from several versions.
pub fn of_source(binary: &File, source: &Path) -> Vec<Md5Sum> {
    let cache = ReadCache::new(binary);
    let Ok(elf) = ElfFile64::<object::LittleEndian, _>::parse(&cache) else { return Vec::new() };
    let read = |id: SectionId| {
        let section = elf.section_by_name(id.name())?;
        let range = section.compressed_file_range().ok()?;
        (range.compressed_size.max(range.uncompressed_size) <= MAX_SECTION_BYTES).then_some(())?;
        section.uncompressed_data().ok()
    };
    let [lines, names]: [Cow<'_, [u8]>; 2] =
        [SectionId::DebugLine, SectionId::DebugLineStr].map(|id| read(id).unwrap_or_default());
    let dwarf = Dwarf {
        debug_line: gimli::DebugLine::new(&lines, LittleEndian),
        debug_line_str: gimli::DebugLineStr::new(&names, LittleEndian),
        ..Dwarf::<EndianSlice<'_, LittleEndian>>::default()
    };
    let path =
        |name| Some(Path::new(OsStr::from_bytes(dwarf.attr_line_string(name).ok()?.slice())));
    let (mut sums, mut offset) = (Vec::new(), 0);
    while let Ok(program) = dwarf.debug_line.program(DebugLineOffset(offset), 8, None, None) {
        let header = program.header();
        offset += header.unit_length() + usize::from(header.format().initial_length_size());
        for file in header.file_names().iter().filter(|_| header.file_has_md5()) {
            let Some(name) = path(file.path_name()) else { continue };
            let folders = [header.directory(0), file.directory(header)];
            let whole =
                || PathBuf::from_iter(folders.into_iter().filter_map(|it| path(it?)).chain([name]));
            if name.file_name() == source.file_name() && *file.md5() != [0; 16] && whole() == source
            {
                sums.push(*file.md5());
            }
        }
    }
    sums.sort_unstable();
    sums.dedup();
    sums
}
