//! Finds a binary's separate debug file, by the rules of gdb, in the target's root first.
//!
//! A path that the target has chosen is only followed within its own root, and with its owner's rights.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use foldhash::HashSet;
use indexmap::IndexSet;

use super::SymbolizerOptions;
use super::protocol::DwarfPart;
use crate::binary::{Elf, Layout, Source};
use crate::process::MappedFile;
use crate::sys::confined_dir::ConfinedDir;
use crate::sys::regular_file::path_of;

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";
/// The largest debug file that is checksummed, which only one without a build id needs.
const MAX_CHECKSUM_BYTES: u64 = 1 << 30;

pub struct DebugFile {
    pub elf: Elf,
    /// The file is from a directory of the host's that the target cannot choose, so the paths in it
    /// are not the target's either.
    is_from_host: bool,
}

/// `.gnu_debuglink`
struct DebugLink {
    name: PathBuf,
    checksum: u32,
}

pub fn find(file: &MappedFile, elf: &Elf, options: &mut SymbolizerOptions) -> Option<DebugFile> {
    on_disk(file, elf, &options.debug_directories).or_else(|| {
        let build_id = elf.layout.build_id.as_ref()?;
        let elf = options.debuginfod.as_mut()?.fetch(build_id, |it| accept(it.into(), elf))?;
        Some(DebugFile { elf, is_from_host: false })
    })
}

/// `directories` are absolute, and on the host.
fn on_disk(file: &MappedFile, elf: &Elf, directories: &[PathBuf]) -> Option<DebugFile> {
    let link = DebugLink::of(elf);
    let folder = file.path.parent().unwrap_or(Path::new("/"));
    let by_build_id = elf.layout.build_id.as_deref().and_then(build_id_path);
    let link_name = link.as_ref().map(|link| link.name.as_path());
    let within = |directory: &Path| {
        let mirrored = directory.join(folder.strip_prefix("/").unwrap_or(folder));
        let by_link =
            link_name.into_iter().flat_map(|name| [mirrored.join(name), directory.join(name)]);
        by_build_id.iter().map(|path| directory.join(path)).chain(by_link).collect::<Vec<_>>()
    };
    let beside = link_name
        .into_iter()
        .flat_map(|name| [folder.join(name), folder.join(".debug").join(name)]);
    let system = within(Path::new(SYSTEM_DIRECTORY));
    let standard: Vec<_> = beside.chain(system.iter().cloned()).collect();
    // An unstripped copy under the same name is a debug file too.
    let same_name = |directory: &PathBuf| Some(directory.join(file.path.file_name()?));
    let given: Vec<_> = (directories.iter())
        .flat_map(|directory| within(directory).into_iter().chain(same_name(directory)))
        .collect();

    let host = ConfinedDir::host().ok()?;
    let find_in = |root: &ConfinedDir, paths: &[PathBuf], is_from_host| {
        let found = paths.iter().find_map(|path| accept(root.open(path).ok()?.into(), elf))?;
        Some(DebugFile { elf: found, is_from_host })
    };
    find_in(&host, &given, true)
        .or_else(|| find_in(file.root.as_ref()?, &standard, false))
        .or_else(|| find_in(&host, &system, true))
}

/// Takes `candidate` only if it was made from the same build, and adds something.
fn accept(candidate: Source, elf: &Elf) -> Option<Elf> {
    let debug = Elf::open(candidate).ok()?;
    let is_same_build = match &elf.layout.build_id {
        Some(id) => debug.layout.build_id.as_ref() == Some(id),
        None => Some(DebugLink::of(elf)?.checksum) == checksum(&debug.source),
    };
    let adds_symbols = debug.has_all_symbols() && !elf.has_all_symbols();
    (is_same_build && (debug.has_dwarf() || adds_symbols)).then_some(debug)
}

/// The files that may hold a part of the DWARF of `file`, which is in `debug` if there is one.
/// The symbolizer checks each one's id.
pub fn parts(
    file: &MappedFile,
    debug: Option<&DebugFile>,
    part: &DwarfPart,
    options: &mut SymbolizerOptions,
) -> impl Iterator<Item = Source> {
    let debug_path =
        debug.and_then(|it| fs::read_link(path_of(it.elf.source.file().descriptor())).ok());
    let paths = PartPaths::of(part, &file.path, debug_path.as_deref(), &options.debug_directories);
    let PartPaths { recorded, in_debug_directories } = paths.unwrap_or_default();
    let is_trusted = debug.is_some_and(|debug| debug.is_from_host);
    let on_host =
        recorded.iter().filter(|_| is_trusted).chain(&in_debug_directories).cloned().collect();
    let in_root = recorded.into_iter().chain(in_debug_directories).collect();
    let places: [(_, IndexSet<_>); 2] =
        [(file.root.clone(), in_root), (ConfinedDir::host().ok(), on_host)];
    let mut seen = HashSet::default();
    let on_disk = (places.into_iter())
        .flat_map(|(root, paths)| {
            paths.into_iter().filter_map(move |path| root.as_ref()?.open(&path).ok())
        })
        .filter(move |found| found.metadata().is_ok_and(|it| seen.insert((it.dev(), it.ino()))))
        .map(Source::from)
        .filter(|source| Layout::parse(source).is_ok_and(|layout| has_debug_section(&layout)));
    let download = std::iter::once_with(move || {
        let DwarfPart::Supplement { id, .. } = part else { return None };
        let id = hex::encode(id);
        let has_id = |found: fs::File| {
            let source = Source::from(found);
            Layout::parse(&source).ok()?.build_id.is_none_or(|own| own == id).then_some(source)
        };
        options.debuginfod.as_mut()?.fetch(&id, has_id)
    });
    on_disk.chain(download.flatten())
}

fn has_debug_section(layout: &Layout) -> bool {
    layout
        .sections
        .iter()
        .any(|it| [".debug_", ".zdebug_"].iter().any(|start| it.name.starts_with(start)))
}

#[derive(Default)]
struct PartPaths {
    /// The paths as the DWARF has them, or beside the file that holds it. Such a path can lead
    /// anywhere.
    recorded: Vec<PathBuf>,
    in_debug_directories: Vec<PathBuf>,
}

impl PartPaths {
    fn of(
        part: &DwarfPart,
        binary: &Path,
        debug: Option<&Path>,
        given: &[PathBuf],
    ) -> Option<Self> {
        let path_from = |bytes| Path::new(OsStr::from_bytes(bytes));
        let folders = [binary, debug.unwrap_or(binary)].map(|path| path.parent().unwrap_or(path));
        let (mut paths, names) = match part {
            DwarfPart::Supplement { path, id } => {
                let (path, by_id) = (path_from(path), build_id_path(&hex::encode(id))?);
                let system = Path::new(SYSTEM_DIRECTORY);
                let in_system = path.strip_prefix(system).ok().map(|rest| under(system, rest));
                let roots = given.iter().map(PathBuf::as_path).chain([system]);
                let in_debug_directories =
                    roots.map(|it| it.join(&by_id)).chain(in_system).collect();
                let recorded = vec![folders[1].join(path)];
                (Self { recorded, in_debug_directories }, vec![path.file_name()?.into()])
            }
            DwarfPart::Package => {
                (Self::default(), vec![Path::new(binary.file_name()?).with_added_extension("dwp")])
            }
            DwarfPart::Unit { directory, path } => {
                let path = path_from(path);
                let recorded = vec![path_from(directory).join(path)];
                (Self { recorded, ..Self::default() }, vec![path.into(), path.file_name()?.into()])
            }
        };
        for name in &names {
            paths.recorded.extend(folders.map(|folder| folder.join(name)));
            paths.in_debug_directories.extend(given.iter().map(|directory| under(directory, name)));
        }
        Some(paths)
    }
}

/// Neither a leading `/` nor `..` takes `path` out of `directory`.
fn under(directory: &Path, path: &Path) -> PathBuf {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    directory.components().chain(names).collect()
}

fn build_id_path(id: &str) -> Option<String> {
    let (folder, rest) = id.split_at_checked(2)?;
    Some(format!(".build-id/{folder}/{rest}.debug"))
}

impl DebugLink {
    fn of(elf: &Elf) -> Option<Self> {
        let section = elf.small_section(".gnu_debuglink")?;
        let name = OsStr::from_bytes(CStr::from_bytes_until_nul(&section).ok()?.to_bytes());
        let checksum = u32::from_le_bytes(*section.last_chunk()?);
        Some(Self { name: Path::new(name).file_name()?.into(), checksum })
    }
}

fn checksum(source: &Source) -> Option<u32> {
    const CHUNK_BYTES: u64 = 1 << 20;
    let length = source.len().ok().filter(|&length| length <= MAX_CHECKSUM_BYTES)?;
    let mut hasher = crc32fast::Hasher::new();
    for offset in (0..length).step_by(CHUNK_BYTES as usize) {
        hasher.update(&source.read(offset, CHUNK_BYTES.min(length - offset)).ok()?);
    }
    Some(hasher.finalize())
}
