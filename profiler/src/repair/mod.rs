//! Keeps the kernel's unwind tables in sync with the files that processes have mapped.

mod generated;
mod report;
pub mod rows;
mod rules;

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use profiler_common::unwind::{MAPPINGS_PER_PAGE, MAX_PAGES, MAX_RULES, Mapping, NodeKey, Rule};

pub use self::report::{RepairReport, RepairReports};
use self::rows::{RowTree, Rows};
use self::rules::{FileRules, MAX_RULES_PER_FILE, SharedRules};
use crate::address::ElfAddress;
use crate::process::{CodeMapping, FileCache, FileId, Snapshot};
use crate::profile::Note;
use crate::sampler::{MAX_TABLE_BYTES, NODE_BYTES, UnwindMaps};

const MAX_MAPPINGS: usize = MAPPINGS_PER_PAGE * MAX_PAGES as usize;

/// The files of a process whose runtimes need more of a repair, or less.
#[derive(Clone, Copy)]
pub struct RuntimeFiles {
    /// Gets no table.
    pub left_out: Option<FileId>,
    /// The generated code near this file has [`Rule::AFTER_THREE_PUSHES`].
    pub with_generated_code: Option<FileId>,
}

pub struct Repair {
    maps: UnwindMaps,
    tables: FileCache<FileTable>,
    /// The number of the table for generated code, which stays once it is in the kernel.
    generated_table: Option<u32>,
    /// Counts the times that a table was needed.
    uses: u64,
    rules: SharedRules,
    /// What each process has in the kernel.
    mapped: HashMap<u32, Vec<(u64, Mapping)>>,
    /// The processes that lack a table for want of room.
    waiting: HashMap<u32, (Arc<Snapshot>, RuntimeFiles)>,
    may_have_room: bool,
    last_number: u32,
    /// The processes that a limit keeps from being repaired in full.
    limited: HashMap<u32, Vec<Note>>,
    peak_bytes: u64,
}

struct FileTable {
    /// The value of `uses` when a process last needed the table.
    last_use: u64,
    number: u32,
    /// The table's addresses count from here.
    origin: ElfAddress,
    rules: Vec<Rule>,
    /// The file has more rules than these.
    is_cut: bool,
    /// Zero if frame pointers are enough everywhere in the file.
    node_count: usize,
    /// None until the kernel has room for the nodes.
    nodes: Option<Vec<NodeKey>>,
}

impl Repair {
    pub fn new(maps: UnwindMaps) -> Self {
        Self {
            maps,
            tables: FileCache::default(),
            generated_table: None,
            uses: 0,
            rules: SharedRules::new(),
            mapped: HashMap::default(),
            waiting: HashMap::default(),
            may_have_room: false,
            last_number: 0,
            limited: HashMap::default(),
            peak_bytes: 0,
        }
    }

    /// The peak of memory so far, and the notes that hold now.
    pub fn report(&self) -> RepairReport {
        RepairReport {
            peak_bytes: self.peak_bytes,
            notes: self.limited.values().flatten().cloned().collect(),
        }
    }

    /// `process` is None once the process has exited.
    pub fn update(&mut self, pid: u32, process: Option<&Arc<Snapshot>>, runtimes: RuntimeFiles) {
        let code = process.into_iter().flat_map(|process| process.code());
        let code: Vec<_> = code.filter(|code| Some(code.file.id) != runtimes.left_out).collect();
        let wanted: HashSet<_> = code.iter().map(|code| code.file.id).collect();
        let before = self.mapped.remove(&pid).unwrap_or_default();
        let mut mappings: Vec<_> =
            code.iter().filter_map(|code| self.mapping(code, &wanted)).collect();
        let runtime = code.iter().find(|code| Some(code.file.id) == runtimes.with_generated_code);
        if let Some((process, runtime)) = process.zip(runtime) {
            mappings.extend(self.generated_mappings(process, runtime.range.start));
            mappings.sort_by_key(|&(start, _)| start);
        }
        let tables = HashSet::from_iter(mappings.iter().map(|(_, new)| new.table));
        let is_kept = |(_, old): &(_, Mapping)| tables.contains(&old.table);
        self.may_have_room |= !self.waiting.is_empty() && !before.iter().all(is_kept);

        let mut lacks_room =
            wanted.iter().any(|&file| self.tables.get(file).is_some_and(|it| it.nodes.is_none()));
        let mut notes = Vec::from_iter(code.iter().filter_map(|code| self.note_on(code)));
        if mappings.len() > MAX_MAPPINGS {
            notes.push(Note::TooManyMappings { pid, limit: MAX_MAPPINGS });
        }
        let address_mask = process.map_or(0, |process| process.address_mask());
        let is_stale = mappings != before || self.waiting.contains_key(&pid);
        if is_stale
            && let Err(error) = self.maps.set_process(pid, &mappings, before.len(), address_mask)
        {
            log::debug!("no unwind tables for pid {pid}: {error:#}");
            notes.push(Note::NoRoomForMappings { pid });
            lacks_room = true;
        }
        match process.filter(|_| lacks_room) {
            Some(process) => self.waiting.insert(pid, (process.clone(), runtimes)),
            None => self.waiting.remove(&pid),
        };
        if !mappings.is_empty() {
            self.mapped.insert(pid, mappings);
        }
        match process.is_some() && !notes.is_empty() {
            true => self.limited.insert(pid, notes),
            false => self.limited.remove(&pid),
        };
    }

    /// None if the file's whole table is in the kernel.
    fn note_on(&self, code: &CodeMapping<'_>) -> Option<Note> {
        let (table, file) = (self.tables.get(code.file.id)?, code.file.shown_path.clone());
        match table.nodes {
            None => Some(Note::NoRoomForTable {
                file,
                max_bytes: MAX_TABLE_BYTES,
                max_rules: MAX_RULES,
            }),
            Some(_) => {
                table.is_cut.then_some(Note::TooManyRules { file, limit: MAX_RULES_PER_FILE })
            }
        }
    }

    /// Drops the tables of closed files, and gives any room to the processes that wait for it.
    pub fn reclaim(&mut self) {
        self.tables.remove_closed().into_iter().for_each(|table| self.unload(table));
        if std::mem::take(&mut self.may_have_room) {
            self.waiting
                .clone()
                .into_iter()
                .for_each(|(pid, (it, runtimes))| self.update(pid, Some(&it), runtimes));
        }
    }

    fn mapping(
        &mut self,
        code: &CodeMapping<'_>,
        wanted: &HashSet<FileId>,
    ) -> Option<(u64, Mapping)> {
        let table = match self.tables.remove(code.file.id) {
            Some(table) if table.nodes.is_some() || !self.make_room(&table, wanted) => table,
            _ => self.load(code, wanted),
        };
        self.uses += 1;
        let table = self
            .tables
            .get_or_insert_with(code.file, || FileTable { last_use: self.uses, ..table });
        let start = code.range.start.max(code.load_bias.wrapping_add(table.origin.0));
        let first_address = start.wrapping_sub(code.load_bias).checked_sub(table.origin.0)?;
        let mapping = Mapping {
            length: code.range.end.checked_sub(start)?.try_into().ok()?,
            first_address: first_address.try_into().ok()?,
            table: table.number,
            root_level: table.nodes.as_ref()?.last()?[1],
        };
        Some((start, mapping))
    }

    /// Empty if the kernel has no room for the table.
    fn generated_mappings(&mut self, process: &Snapshot, runtime: u64) -> Vec<(u64, Mapping)> {
        if self.generated_table.is_none() {
            let mut rules = FileRules::new();
            let tree = RowTree::uniform(rules.number_of(Rule::AFTER_THREE_PUSHES));
            let table = self.new_table(ElfAddress(0), rules, &tree);
            let in_process = process.code().map(|code| code.file.id).collect();
            self.generated_table =
                self.upload(&table, &tree, &in_process).ok().map(|_| table.number);
        }
        let ranges = generated::possible_ranges(process.code().map(|code| code.range), runtime);
        let mapping = |range: Range<u64>| {
            let (length, table) =
                ((range.end - range.start).try_into().ok()?, self.generated_table?);
            Some((range.start, Mapping { length, first_address: 0, table, root_level: 0 }))
        };
        ranges.into_iter().filter_map(mapping).collect()
    }

    fn new_table(&mut self, origin: ElfAddress, rules: FileRules, tree: &RowTree) -> FileTable {
        self.last_number += 1;
        FileTable {
            last_use: 0,
            number: self.last_number,
            origin,
            is_cut: rules.is_cut,
            rules: rules.rules,
            node_count: tree.node_count(),
            nodes: None,
        }
    }

    fn load(&mut self, code: &CodeMapping<'_>, wanted: &HashSet<FileId>) -> FileTable {
        let (path, mut rules) = (&code.file.shown_path, FileRules::new());
        // Most mapped files are never sampled, and their symbols and unwind data would stay for nothing.
        let rows = Rows::of(&code.binary.clone_without_caches(), |rule| rules.number_of(rule));
        let (origin, tree) = (rows.origin, rows.tree());
        let mut table = self.new_table(origin, rules, &tree);
        match self.upload(&table, &tree, wanted) {
            Ok(nodes) => {
                let kibibytes = nodes.len() as u64 * NODE_BYTES / 1024;
                log::debug!("{path}: {kibibytes} KiB of unwind table, {} rules", table.rules.len());
                table.nodes = Some(nodes);
            }
            Err(error) => log::debug!("no unwind table for {path}: {error:#}"),
        }
        self.peak_bytes = self.peak_bytes.max(self.maps.bytes());
        table
    }

    fn upload(
        &mut self,
        table: &FileTable,
        tree: &RowTree,
        wanted: &HashSet<FileId>,
    ) -> Result<Vec<NodeKey>> {
        ensure!(self.make_room(table, wanted), "the tables in use have reached their limit");
        (self.rules.acquire(&table.rules, &mut self.maps))
            .and_then(|numbers| self.maps.insert_nodes(tree.nodes(table.number, &numbers)))
            .inspect_err(|_| self.rules.release(&table.rules))
    }

    fn unload(&mut self, table: FileTable) {
        if let Some(nodes) = &table.nodes {
            self.maps.remove_nodes(nodes);
            self.rules.release(&table.rules);
        }
    }

    /// Evicts tables that no process uses, oldest first, until `table` fits. Returns whether there
    /// is room now.
    fn make_room(&mut self, table: &FileTable, wanted: &HashSet<FileId>) -> bool {
        while !(self.maps.has_room_for(table.node_count) && self.rules.has_room_for(&table.rules)) {
            let in_use: HashSet<_> =
                self.mapped.values().flatten().map(|(_, it)| it.table).collect();
            let unused = self.tables.iter().filter(|(file, table)| {
                table.nodes.as_ref().is_some_and(|nodes| !nodes.is_empty())
                    && !in_use.contains(&table.number)
                    && !wanted.contains(file)
            });
            let oldest = unused.min_by_key(|(_, table)| table.last_use).map(|(file, _)| file);
            match oldest.and_then(|file| self.tables.remove(file)) {
                Some(evicted) => self.unload(evicted),
                None => return false,
            }
        }
        true
    }
}
