//! Code that is not where the kernel's records say. Its bytes decide whether it is a file's.
//!
//! A program may copy its text to huge pages at the same address, which then look like generated
//! code. And the kernel reports neither `munmap` nor `mremap`, so generated code can silently take
//! the place of a library that has been unloaded. V8 maps its built-in functions a second time, beside
//! its generated code, and copies them there if it cannot, as on overlayfs before Linux 6.8.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use profiler_common::unwind::ADDRESS_MASK;

use super::file::MappedFile;
use super::mappings::{FileMapping, Mapping, Mappings};
use super::snapshot::Snapshot;
use super::thread::Thread;
use super::timeline::Timeline;
use crate::sampler::RawSample;
use crate::sys::procfs::{AddressSpace, MappingRecord};

const PROBE_BYTES: usize = 1024;
/// Fewer bytes than this prove nothing.
const MIN_EVIDENCE_BYTES: usize = 8;
/// V8's built-in functions take over twice this. No smaller copy is looked for.
const MIN_COPY_BYTES: u64 = 512 << 10;
/// The most pages that are searched for the original of such a copy.
const MAX_SEARCHED_PAGES: usize = 1 << 16;

impl FileMapping {
    /// Whether the file has `code` at `address`, give or take a breakpoint. None if that is unclear.
    fn has_code(&self, address: u64, code: &[u8]) -> Option<bool> {
        let mut in_file = vec![0; code.len()];
        self.file.source()?.file().read_at(&mut in_file, address.wrapping_sub(self.bias)).ok()?;
        // Zeros are padding, memory that is yet to be filled, or the end of the file.
        let pairs = || in_file.iter().zip(code).filter(|&(&byte, _)| byte != 0);
        let (all, equal) = (pairs().count(), pairs().filter(|(one, other)| one == other).count());
        match 4 * equal / all.max(1) {
            _ if all < MIN_EVIDENCE_BYTES => None,
            0 | 1 => Some(false),
            2 => None,
            _ => Some(true),
        }
    }
}

/// What the parts of a new anonymous `range` are that lie where `before` had a file.
pub fn replacements(
    thread: Thread,
    range: &Range<u64>,
    before: &Mappings,
) -> Vec<(Range<u64>, Mapping)> {
    let replacement = |(part, mapping): (Range<u64>, &Mapping)| {
        let (Mapping::File(old) | Mapping::Generated(Some(old)) | Mapping::Undecided(old)) =
            mapping
        else {
            return None;
        };
        // To take a copy for generated code would hide its missing frames.
        let undecided = Mapping::Undecided(old.clone());
        let code = thread.memory(part.start, PROBE_BYTES).unwrap_or_default();
        Some((part.clone(), correction(&undecided, part.start, &code).unwrap_or(undecided)))
    };
    before.within(range).filter_map(replacement).collect()
}

/// What `record` is, if it holds whole pages of the code of one of the files in `before`. After an
/// error it may be such a copy, and so must not be taken for generated code.
pub fn copy_of_text(
    thread: Thread,
    record: &MappingRecord,
    before: &Mappings,
) -> io::Result<Option<Mapping>> {
    let (start, size) = (record.range.start, record.range.end.saturating_sub(record.range.start));
    // Text on huge pages stays at its own address.
    let is_elsewhere = || before.files().all(|(it, _)| !it.contains(&start));
    if !(record.is_anonymous() && !record.is_writable && size >= MIN_COPY_BYTES && is_elsewhere()) {
        return Ok(None);
    }
    let copy_from = move |source: u64, original: &FileMapping| FileMapping {
        file: original.file.clone(),
        bias: original.bias.wrapping_add(start.wrapping_sub(source)),
    };
    let code = thread.memory(start, PROBE_BYTES).unwrap_or_default();
    // Each worker makes the same copy, and may have exited by now.
    if let Some((earlier, file)) = before.files().find(|(it, _)| it.end - it.start == size) {
        let undecided = Mapping::Undecided(copy_from(earlier.start, file));
        return Ok(Some(correction(&undecided, start, &code).unwrap_or(undecided)));
    }
    let Some(&head) = code.first_chunk::<64>().filter(|it| **it != [0; 64]) else {
        return Ok(None);
    };
    let before = before.clone();
    let search = move || {
        let pages = before.files().flat_map(|(range, file)| {
            let starts = range.start..range.end.saturating_sub(size);
            starts.step_by(rustix::param::page_size()).map(move |page| (page, file))
        });
        let (source, file) = pages.take(MAX_SEARCHED_PAGES).find(|&(page, file)| {
            let mut in_file = [0; 64];
            let offset = page.wrapping_sub(file.bias);
            file.file.source().is_some_and(|it| it.file().read_at(&mut in_file, offset).is_ok())
                && in_file == head
                && file.has_code(page, &code) == Some(true)
        })?;
        Some(Mapping::File(copy_from(source, file)))
    };
    // This way the search counts towards the time that the process may take.
    thread.inspect(move || Ok(search()))
}

/// What a mapping really is, if the `code` that was sampled at `address` contradicts it.
pub fn correction(mapping: &Mapping, address: u64, code: &[u8]) -> Option<Mapping> {
    match mapping {
        _ if code.iter().all(|&byte| byte == 0) => None,
        Mapping::File(file) if !file.has_code(address, code)? => {
            Some(Mapping::Generated(Some(file.clone())))
        }
        Mapping::Generated(Some(file)) if file.has_code(address, code)? => {
            Some(Mapping::File(file.clone()))
        }
        Mapping::Undecided(file) => Some(match file.has_code(address, code) {
            Some(true) => Mapping::File(file.clone()),
            _ => Mapping::Generated(Some(file.clone())),
        }),
        _ => None,
    }
}

/// Checks the mappings that a sample has frames in against what they hold now, as it brings only its
/// leaf's code. Says whether any was corrected.
///
/// `checked` has the pid and start of each file's mapping that has been read for this batch.
pub fn check_frames(
    timeline: &mut Timeline,
    sample: &RawSample,
    checked: &mut HashSet<(u32, u64)>,
) -> bool {
    let (pid, mut has_corrected) = (sample.record.pid, false);
    let may_be_wrong = |process: &&Arc<Snapshot>| {
        process.mappings.has_had_undecided || process.mappings.has_generated()
    };
    let mut last = 0..0;
    for (depth, entry) in sample.user.entries.iter().enumerate() {
        let address = entry & ADDRESS_MASK;
        if last.contains(&address) {
            continue;
        }
        let Some(process) = timeline.at(sample.time()).filter(may_be_wrong) else { break };
        let Some((range, mapping)) = process.mappings.at(address) else { continue };
        let is_in_doubt = match mapping {
            Mapping::Undecided(_) => true,
            // After a change that the kernel has reported, the memory says nothing of the sample.
            Mapping::File(_) if depth > 0 => {
                last = range.clone();
                checked.insert((pid, range.start))
                    && timeline.current().is_some_and(|now| now.mappings.has(&range, mapping))
            }
            Mapping::File(_) | Mapping::Generated(_) => false,
        };
        if is_in_doubt
            && let Some(code) = Thread::main_of(pid).memory(address & !63, 64)
            && let Some(right) = correction(mapping, address & !63, &code)
        {
            timeline.correct(sample.time(), range, &mapping.clone(), right);
            has_corrected = true;
        }
    }
    has_corrected
}

/// Where the files next to anonymous code had their text, for a process that was found running.
pub fn original_text(
    space: &AddressSpace,
    mut open: impl FnMut(&MappingRecord) -> Option<Arc<MappedFile>>,
) -> Mappings {
    let is_named =
        |record: &MappingRecord| record.path.as_os_str().as_encoded_bytes().starts_with(b"[");
    let is_deleted = |record: &MappingRecord| record.original_path() != record.path;
    let may_be_copy = |record: &MappingRecord| {
        record.is_executable && !is_named(record) && (record.is_anonymous() || is_deleted(record))
    };
    let relevant =
        Vec::from_iter(space.mappings.iter().filter(|it| it.inode != 0 || may_be_copy(it)));
    // A loaded ELF file is mapped privately, in several parts. Other files are left unopened.
    let mut parts = HashMap::<_, u32>::default();
    relevant.iter().for_each(|record| *parts.entry(record.inode).or_default() += 1);
    let is_loaded = |record: &MappingRecord| !record.is_shared && parts[&record.inode] > 1;
    let mut text = Mappings::default();
    for pair in relevant.windows(2) {
        for (copy, neighbour) in [(pair[0], pair[1]), (pair[1], pair[0])] {
            if may_be_copy(copy)
                && !neighbour.is_anonymous()
                && neighbour.inode != copy.inode
                && is_loaded(neighbour)
                && let Some(file) = open(neighbour)
            {
                add_text(&mut text, neighbour, &file);
            }
        }
    }
    text
}

/// `part` is any mapping of the file, which tells where the file was loaded.
fn add_text(text: &mut Mappings, part: &MappingRecord, file: &Arc<MappedFile>) -> Option<()> {
    let (segments, page) =
        (&file.binary().ok()?.elf.layout.segments, rustix::param::page_size() as u64);
    let holding = segments.iter().filter(|segment| {
        segment.offset.0 / page * page <= part.offset
            && part.offset < segment.offset.0.saturating_add(segment.size)
    });
    // Segments may share a page of the file, and then their permissions tell them apart.
    let holder = holding.min_by_key(|segment| segment.executable != part.is_executable)?;
    let load_bias = (part.range.start.wrapping_sub(part.offset))
        .wrapping_sub(holder.address.0.wrapping_sub(holder.offset.0));
    for segment in segments.iter().filter(|segment| segment.executable && segment.size > 0) {
        let start = load_bias.wrapping_add(segment.address.0);
        let mapping =
            FileMapping { file: file.clone(), bias: start.wrapping_sub(segment.offset.0) };
        text.set(start..start.checked_add(segment.size)?, Some(Mapping::File(mapping)));
    }
    Some(())
}
