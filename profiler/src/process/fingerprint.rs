//! Tells one build of a binary from another.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::quality::FixedState;
use object::elf::{SHT_DYNSYM, SHT_STRTAB, SHT_SYMTAB};

use crate::binary::{Layout, Source};

/// The largest file that is hashed whole. Doing so for all would read big libraries from disk.
const MAX_WHOLE_BYTES: u64 = 1 << 20;
const MAX_HASHED_BYTES: u64 = 64 << 20;
const BYTES_PER_READ: u64 = 64 << 10;
/// Beside the symbols, these sections give names, lines and unwind rules, or lead to a file that does.
const TABLES: [&str; 7] = [
    ".eh_frame",
    ".debug_frame",
    ".debug_line",
    ".debug_str",
    ".gnu_debugdata",
    ".gnu_debuglink",
    ".note.go.buildid",
];

#[derive(PartialEq, Eq)]
pub enum Fingerprint {
    BuildId(String),
    Hash(u64),
}

impl Fingerprint {
    /// None if the file has no build id, and cannot be hashed in little time.
    pub fn of(file: &Source) -> Option<Self> {
        file.timed(|| {
            let layout = Layout::parse(file).ok()?;
            let hashed = || hash(file, &hashed_parts(file, &layout)?).map(Self::Hash);
            layout.build_id.clone().map(Self::BuildId).or_else(hashed)
        })
    }
}

fn hashed_parts(file: &Source, layout: &Layout) -> Option<Vec<Range<u64>>> {
    let size = file.len().ok().filter(|_| file.file().is_local())?;
    if size <= MAX_WHOLE_BYTES {
        return Some(Vec::from_iter(Some(0..size)));
    }
    let tables = layout.sections.iter().filter(|section| {
        matches!(section.kind, SHT_SYMTAB | SHT_DYNSYM | SHT_STRTAB)
            || TABLES.contains(&&*section.name)
            || section.name.ends_with(".gopclntab")
    });
    let parts = Vec::from_iter(
        tables.map(|it| it.extent.offset.0..it.extent.offset.0.saturating_add(it.extent.size)),
    );
    let bytes = parts.iter().map(|it| it.end - it.start).fold(0, u64::saturating_add);
    (1..=MAX_HASHED_BYTES).contains(&bytes).then_some(parts)
}

fn hash(file: &Source, parts: &[Range<u64>]) -> Option<u64> {
    let mut hasher = FixedState::default().build_hasher();
    for part in parts {
        for offset in part.clone().step_by(BYTES_PER_READ as usize) {
            hasher.write(&file.read(offset, BYTES_PER_READ.min(part.end - offset)).ok()?);
        }
    }
    Some(hasher.finish())
}
