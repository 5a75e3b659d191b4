//! Keeps the kernel's unwind tables in sync with the files that processes have mapped.

mod chunks;
mod generated;
mod report;
mod rewalk;
pub mod rows;
mod rules;
mod space;
mod tables;

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use foldhash::{HashMap, HashSet};
use profiler_common::SampleDraft;
use profiler_common::unwind::{MAPPINGS_PER_PAGE, MAX_PAGES, Mapping};

pub use self::report::{RepairReport, RepairReports};
pub use self::rewalk::{Miss, Rewalk};
use self::tables::Tables;
use crate::process::{CodeMapping, FileCache, FileId, ProcessCache, Snapshot};
use crate::profile::Note;
use crate::sampler::{ProcessMappings, UnwindMaps};
use crate::text::is_shared_library;

const MAX_MAPPINGS: usize = MAPPINGS_PER_PAGE * MAX_PAGES as usize;

/// What a process's runtimes and its recording ask of a repair.
#[derive(Clone, Copy)]
pub struct Needs {
    /// The walker cannot turn to the agent for a rule, so no table is loaded on demand.
    pub whole_tables: bool,
    /// Gets no table.
    pub left_out: Option<FileId>,
    /// The generated code near this file has
    /// [`Rule::AFTER_THREE_PUSHES`](profiler_common::unwind::Rule::AFTER_THREE_PUSHES).
    pub with_generated_code: Option<FileId>,
}

pub struct Repair {
    tables: Tables,
    processes: HashMap<u32, Repaired>,
    /// Where generated code has a rule. A process's last samples come after its exit.
    generated: ProcessCache<Vec<Range<u64>>>,
    /// The programs whose stacks have been too deep for a copy.
    deep_programs: FileCache<()>,
    /// A process has let go of a table since the last [`Self::reclaim`].
    may_have_room: bool,
    /// The processes that a limit keeps from being repaired in full.
    limited: HashMap<u32, Vec<Note>>,
}

struct Repaired {
    process: Arc<Snapshot>,
    needs: Needs,
    in_kernel: ProcessMappings,
}

impl Repair {
    pub fn new(maps: UnwindMaps) -> Self {
        let (processes, generated, deep_programs, limited) = Default::default();
        Self {
            tables: Tables::new(maps),
            processes,
            generated,
            deep_programs,
            may_have_room: false,
            limited,
        }
    }

    /// The peak of memory so far, and the notes that hold now.
    pub fn report(&self) -> RepairReport {
        RepairReport {
            peak_bytes: self.tables.space.peak_bytes,
            notes: self.limited.values().flatten().cloned().collect(),
        }
    }

    /// `process` is None once the process has exited.
    pub fn update(&mut self, pid: u32, process: Option<&Arc<Snapshot>>, needs: Needs) {
        let before = self.processes.remove(&pid).map(|it| it.in_kernel);
        let process = process.filter(|it| !it.is_kernel_thread);
        let mut notes = Vec::new();
        let now = process.map(|process| self.mappings(process, needs, &mut notes));
        let tables = |mappings: &Option<ProcessMappings>| {
            HashSet::from_iter(mappings.iter().flat_map(|it| &it.list).map(|(_, it)| it.table))
        };
        self.may_have_room |= !self.limited.is_empty() && !tables(&before).is_subset(&tables(&now));

        if now.as_ref().is_some_and(|it| it.list.len() > MAX_MAPPINGS) {
            notes.push(Note::TooManyMappings { pid, limit: MAX_MAPPINGS });
        }
        if (self.waits_for_room(pid) || now != before)
            && let Err(error) =
                self.tables.space.maps.set_process(pid, now.as_ref(), before.as_ref())
        {
            log::debug!("no unwind tables for pid {pid}: {error:#}");
            notes.push(Note::NoRoomForMappings { pid });
        }
        if let Some((process, in_kernel)) = process.cloned().zip(now) {
            self.processes.insert(pid, Repaired { process, needs, in_kernel });
        }
        match notes.is_empty() {
            true => self.limited.remove(&pid),
            false => self.limited.insert(pid, notes),
        };
    }

    /// Walks each stack again, and gives the kernel the rules that it has lacked.
    pub fn rewalk(&mut self, misses: &[Miss]) -> Vec<Option<Rewalk>> {
        let mut draft = Box::new(SampleDraft::zeroed());
        // The files of each process that need their whole tables.
        let mut wanted = HashMap::<_, (Arc<Snapshot>, HashSet<_>)>::default();
        let walk = |miss: &Miss| {
            let process = &miss.process;
            let generated = self.generated.get(process).map_or(&[][..], Vec::as_slice);
            let outcome = miss.walk(generated, &mut draft);
            let dense =
                outcome.visited.into_iter().filter(|&(file, at)| self.tables.load_chunk(file, at));
            let mut files = Vec::from_iter(dense.map(|(file, _)| file.id));
            if outcome.is_cut {
                files.extend(process.files().map(|file| file.id));
                let programs = process.files().filter(|file| !is_shared_library(&file.shown_path));
                programs.for_each(|file| *self.deep_programs.get_or_insert_with(file, || ()));
            }
            if !files.is_empty() {
                let (latest, all) = wanted.entry(process.key()).or_default();
                *latest = process.clone();
                all.extend(files);
            }
            outcome.rewalk
        };
        let rewalks = misses.iter().map(walk).collect();
        wanted.values().for_each(|(process, files)| self.load_whole_tables(process, files));
        rewalks
    }

    /// Whether a process of this program needs its tables at once, as no copy would hold its stack.
    pub fn is_deep(&self, file: FileId) -> bool {
        self.deep_programs.get(file).is_some()
    }

    /// Drops the tables of closed files, and gives any room to the processes that wait for it.
    pub fn reclaim(&mut self) {
        self.tables.remove_closed();
        self.generated.remove_ended();
        self.deep_programs.remove_closed();
        if std::mem::take(&mut self.may_have_room) {
            let waiting = self.limited.keys().copied().filter(|&pid| self.waits_for_room(pid));
            Vec::from_iter(waiting).into_iter().for_each(|pid| self.refresh(pid));
        }
    }

    fn waits_for_room(&self, pid: u32) -> bool {
        let mut notes = self.limited.get(&pid).into_iter().flatten();
        notes.any(|it| matches!(it, Note::NoRoomForTable { .. } | Note::NoRoomForMappings { .. }))
    }

    /// The tables serve the files' later processes too.
    fn load_whole_tables(&mut self, process: &Snapshot, files: &HashSet<FileId>) {
        let is_needed = needed_by(&self.processes, process);
        let code = process.code().filter(|code| files.contains(&code.file.id));
        code.for_each(|code| _ = self.tables.whole_mapping(&code, &is_needed));
        drop(is_needed);
        self.refresh(process.key().pid);
    }

    fn refresh(&mut self, pid: u32) {
        if let Some((process, needs)) =
            self.processes.get(&pid).map(|it| (it.process.clone(), it.needs))
        {
            self.update(pid, Some(&process), needs);
        }
    }

    fn mappings(
        &mut self,
        process: &Snapshot,
        needs: Needs,
        notes: &mut Vec<Note>,
    ) -> ProcessMappings {
        let is_needed = needed_by(&self.processes, process);
        let mapping = |code: CodeMapping<'_>| {
            // Go's few rules are found by reading through all of its functions.
            let must_be_whole = needs.whole_tables || code.binary.runtime.table().is_some();
            if must_be_whole || self.tables.has_built(code.file.id) {
                let mapping = self.tables.whole_mapping(&code, &is_needed);
                notes.extend(self.tables.note_on(code.file));
                if must_be_whole || !self.tables.lacks_room(code.file.id) {
                    return mapping;
                }
            }
            self.tables.chunked_mapping(&code)
        };
        let code = process.code().filter(|code| Some(code.file.id) != needs.left_out);
        let mut list = Vec::from_iter(code.filter_map(mapping));
        let has_all_code = list.len() == process.files().count()
            && list.len() <= MAX_MAPPINGS
            && !process.has_generated_code();

        let runtime = process.code().find(|code| Some(code.file.id) == needs.with_generated_code);
        if let Some(runtime) = runtime
            && let Some(table) = self.tables.generated(&is_needed)
        {
            let ranges =
                generated::possible_ranges(process.code().map(|it| it.range), runtime.range.start);
            list.extend(ranges.iter().filter_map(|range| {
                let length = (range.end - range.start).try_into().ok()?;
                Some((range.start, Mapping { length, table, ..Mapping::zeroed() }))
            }));
            list.sort_by_key(|&(start, _)| start);
            *self.generated.get_or_insert_with(process, Vec::new) = ranges;
        }
        ProcessMappings { list, has_all_code, address_mask: process.address_mask() }
    }
}

/// Says whether one of `others` has a file's table with that number, or `process` has the file.
fn needed_by(others: &HashMap<u32, Repaired>, process: &Snapshot) -> impl Fn(FileId, u32) -> bool {
    let mappings = || others.values().flat_map(|it| &it.in_kernel.list);
    let tables = LazyCell::new(move || HashSet::from_iter(mappings().map(|(_, it)| it.table)));
    let files = LazyCell::new(|| HashSet::from_iter(process.files().map(|file| file.id)));
    move |file, table| tables.contains(&table) || files.contains(&file)
}
