//! Each file's table, whole or in chunks, and which tables give way when room is short.

use anyhow::{Result, ensure};
use profiler_common::unwind::{MAX_RULES, Mapping, Rule};

use super::chunks::ChunkedTables;
use super::rows::{self, RowTree, Rows};
use super::rules::{FileRules, MAX_RULES_PER_FILE};
use super::space::{Loaded, Space};
use crate::address::ElfAddress;
use crate::process::{CodeMapping, FileCache, FileId, MappedFile};
use crate::profile::Note;
use crate::sampler::{MAX_TABLE_BYTES, NODE_BYTES, UnwindMaps};

/// Says whether some process needs a file's table with that number.
pub type IsNeeded<'a> = &'a dyn Fn(FileId, u32) -> bool;

pub struct Tables {
    pub space: Space,
    whole: FileCache<WholeTable>,
    chunked: ChunkedTables,
    /// The number of the table for generated code, which stays once it is in the kernel.
    generated: Option<u32>,
    /// Counts the times that a whole table was needed.
    uses: u64,
}

struct WholeTable {
    /// The value of `uses` when a process last needed the table.
    last_use: u64,
    number: u32,
    rules: Vec<Rule>,
    /// The file has more rules than these.
    is_cut: bool,
    node_count: usize,
    /// None if frame pointers are enough everywhere in the file.
    root_level: Option<u16>,
    /// None until the kernel has room.
    loaded: Option<Loaded>,
}

impl Tables {
    pub fn new(maps: UnwindMaps) -> Self {
        let (whole, chunked) = Default::default();
        Self { space: Space::new(maps), whole, chunked, generated: None, uses: 0 }
    }

    /// Whether the file's whole table has been built, with or without room for it.
    pub fn has_built(&self, file: FileId) -> bool {
        self.whole.get(file).is_some()
    }

    pub fn lacks_room(&self, file: FileId) -> bool {
        self.whole.get(file).is_some_and(|table| table.loaded.is_none())
    }

    /// None if the file needs no table, or the kernel has no room for it.
    pub fn whole_mapping(
        &mut self,
        code: &CodeMapping<'_>,
        is_needed: IsNeeded<'_>,
    ) -> Option<(u64, Mapping)> {
        let table = match self.whole.remove(code.file.id) {
            Some(it)
                if it.loaded.is_some() || !self.make_room(it.node_count, &it.rules, is_needed) =>
            {
                it
            }
            _ => self.build(code, is_needed),
        };
        self.uses += 1;
        let table = self
            .whole
            .get_or_insert_with(code.file, || WholeTable { last_use: self.uses, ..table });
        let root_level = table.root_level.filter(|_| table.loaded.is_some())?;
        mapping(code, table.number).map(|(start, it)| (start, Mapping { root_level, ..it }))
    }

    pub fn chunked_mapping(&mut self, code: &CodeMapping<'_>) -> Option<(u64, Mapping)> {
        let number = self.chunked.number(code.file, &mut self.space);
        mapping(code, number).map(|(start, it)| (start, Mapping { is_chunked: 1, ..it }))
    }

    /// Says whether only the file's whole table can have the rule of `address`.
    pub fn load_chunk(&mut self, file: &MappedFile, address: ElfAddress) -> bool {
        self.chunked.load(file, address, &mut self.space) == Some(true)
    }

    /// The number of the table that has [`Rule::AFTER_THREE_PUSHES`] throughout. None without room.
    pub fn generated(&mut self, is_needed: IsNeeded<'_>) -> Option<u32> {
        if self.generated.is_none() {
            let (number, mut rules) = (self.space.new_table(), FileRules::new());
            let tree = RowTree::uniform(rules.number_of(Rule::AFTER_THREE_PUSHES));
            self.generated = self.load(number, &tree, &rules.rules, is_needed).ok().map(|_| number);
        }
        self.generated
    }

    /// For a file whose whole table has been asked for. None if all of that is in the kernel.
    pub fn note_on(&self, file: &MappedFile) -> Option<Note> {
        let (table, file) = (self.whole.get(file.id)?, file.shown_path.clone());
        match table.loaded {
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

    pub fn remove_closed(&mut self) {
        let closed = self.whole.remove_closed().into_iter().filter_map(|table| table.loaded);
        closed.for_each(|loaded| self.space.unload(loaded));
        self.chunked.remove_closed(&mut self.space);
    }

    fn build(&mut self, code: &CodeMapping<'_>, is_needed: IsNeeded<'_>) -> WholeTable {
        let (path, mut rules) = (&code.file.shown_path, FileRules::new());
        // Most mapped files are never sampled, and their symbols and unwind data would stay for nothing.
        let tree =
            Rows::of_file(&code.binary.clone_without_caches(), |it| rules.number_of(it)).tree();
        let (number, FileRules { rules, is_cut, .. }) = (self.space.new_table(), rules);
        let (node_count, root_level) = (tree.node_count(), tree.root_level());
        let loaded = self.load(number, &tree, &rules, is_needed);
        let kibibytes = node_count as u64 * NODE_BYTES / 1024;
        match &loaded {
            Ok(_) => log::debug!("{path}: {kibibytes} KiB of unwind table, {} rules", rules.len()),
            Err(error) => log::debug!("no unwind table for {path}: {error:#}"),
        }
        WholeTable {
            last_use: 0,
            number,
            rules,
            is_cut,
            node_count,
            root_level,
            loaded: loaded.ok(),
        }
    }

    fn load(
        &mut self,
        number: u32,
        tree: &RowTree,
        rules: &[Rule],
        is_needed: IsNeeded<'_>,
    ) -> Result<Loaded> {
        // Chunks give way only here. A table that never fits would evict them at each later try.
        if !self.make_room(tree.node_count(), rules, is_needed) {
            self.chunked.unload_all(&mut self.space);
        }
        ensure!(
            self.space.has_room_for(tree.node_count(), rules),
            "the tables in use have reached their limit"
        );
        self.space.load(number, 0, tree, rules)
    }

    /// Evicts the whole tables that no process needs, oldest first. Says whether there is room now.
    fn make_room(&mut self, nodes: usize, rules: &[Rule], is_needed: IsNeeded<'_>) -> bool {
        while !self.space.has_room_for(nodes, rules) {
            let unused = self.whole.iter().filter(|&(file, table)| {
                table.loaded.is_some() && table.node_count > 0 && !is_needed(file, table.number)
            });
            let oldest = unused.min_by_key(|(_, table)| table.last_use).map(|(file, _)| file);
            match oldest.and_then(|file| self.whole.remove(file)?.loaded) {
                Some(evicted) => self.space.unload(evicted),
                None => return false,
            }
        }
        true
    }
}

/// A mapping after its start, for a whole table of one level.
fn mapping(code: &CodeMapping<'_>, table: u32) -> Option<(u64, Mapping)> {
    let origin = rows::origin(code.binary).0;
    let start = code.range.start.max(code.load_bias.wrapping_add(origin));
    let length = code.range.end.checked_sub(start)?.try_into().ok()?;
    let first_address = start.wrapping_sub(code.load_bias).checked_sub(origin)?.try_into().ok()?;
    Some((start, Mapping { length, first_address, table, root_level: 0, is_chunked: 0 }))
}
