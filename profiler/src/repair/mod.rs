//! Keeps the kernel's unwind tables in step with the files that processes have mapped.

pub mod rows;

use std::sync::{Arc, Weak};

use anyhow::Result;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use profiler_common::unwind::{MAX_RULES, Mapping, NodeKey, Rule};

use self::rows::{Rows, Tree};
use crate::address::ElfAddress;
use crate::process::{Code, FileId, MappedFile, Snapshot};
use crate::sampler::{NODE_BYTES, UnwindMaps};

pub struct Repair {
    maps: UnwindMaps,
    /// The one that was mapped longest ago comes first.
    tables: IndexMap<FileId, Table, RandomState>,
    /// The number of each, by its bits, which are quicker to hash.
    rules: HashMap<u128, u16>,
    /// What each process has in the kernel.
    mapped: HashMap<u32, Vec<(u64, Mapping)>>,
    last_number: u32,
    pub report: Report,
}

#[derive(Clone, Default)]
pub struct Report {
    /// The most kernel memory that tables have taken.
    pub peak_bytes: u64,
    /// A file whose table found no room.
    pub left_out: Option<Arc<str>>,
}

struct Table {
    file: Weak<MappedFile>,
    number: u32,
    /// Empty if frame pointers do everywhere in the file, or if there was no room.
    nodes: Vec<NodeKey>,
    /// How many nodes found no room.
    refused: usize,
    /// The table's addresses count from here.
    origin: ElfAddress,
}

impl Repair {
    pub fn new(maps: UnwindMaps) -> Self {
        Self {
            maps,
            tables: IndexMap::default(),
            rules: HashMap::from_iter([(bytemuck::cast(Rule::of_kind(Rule::FOLLOW)), 0)]),
            mapped: HashMap::default(),
            last_number: 0,
            report: Report::default(),
        }
    }

    /// `process` is None once it has exited.
    pub fn update(&mut self, pid: u32, process: Option<&Snapshot>) -> Result<()> {
        let code: Vec<_> = process.into_iter().flat_map(Snapshot::code).collect();
        let wanted = code.iter().map(|code| code.file.id).collect();
        let mappings: Vec<_> = code.iter().filter_map(|code| self.mapping(code, &wanted)).collect();
        let before = self.mapped.remove(&pid).unwrap_or_default();
        if mappings != before {
            let address_mask = process.map_or(0, Snapshot::address_mask);
            self.maps.set_process(pid, &mappings, before.len(), address_mask)?;
        }
        if !mappings.is_empty() {
            self.mapped.insert(pid, mappings);
        }
        Ok(())
    }

    pub fn forget_closed(&mut self) {
        let closed = self.tables.extract_if(.., |_, table| table.file.strong_count() == 0);
        closed.for_each(|(_, table)| self.maps.remove_nodes(&table.nodes));
    }

    fn mapping(&mut self, code: &Code<'_>, wanted: &HashSet<FileId>) -> Option<(u64, Mapping)> {
        let stands = |table: &Table| table.refused == 0 || !self.maps.has_room_for(table.refused);
        let table = self
            .tables
            .shift_remove(&code.file.id)
            .filter(stands)
            .unwrap_or_else(|| self.load(code, wanted));
        let table = self.tables.entry(code.file.id).or_insert(table);
        let start = code.range.start.max(code.load_bias.wrapping_add(table.origin.0));
        let first_address = start.wrapping_sub(code.load_bias).checked_sub(table.origin.0)?;
        let mapping = Mapping {
            length: code.range.end.checked_sub(start)?.try_into().ok()?,
            first_address: first_address.try_into().ok()?,
            table: table.number,
            root_level: table.nodes.last()?[1],
        };
        Some((start, mapping))
    }

    fn load(&mut self, code: &Code<'_>, wanted: &HashSet<FileId>) -> Table {
        self.last_number += 1;
        let (file, number) = (Arc::downgrade(code.file), self.last_number);
        let rows = Rows::of(code.binary, |rule| self.number_of(rule));
        let (origin, tree) = (rows.origin, rows.tree());

        let nodes = self.upload(&tree, number, wanted).unwrap_or_else(|error| {
            log::warn!("no unwind table for {}: {error:#}", code.file.shown_path);
            self.report.left_out = Some(code.file.shown_path.clone());
            Vec::new()
        });
        log::debug!(
            "{}: {} KiB of unwind table",
            code.file.shown_path,
            nodes.len() as u64 * NODE_BYTES / 1024
        );
        self.report.peak_bytes = self.report.peak_bytes.max(self.maps.bytes());
        Table { file, number, refused: tree.node_count() - nodes.len(), nodes, origin }
    }

    #[inline(always)]
    fn number_of(&mut self, rule: Rule) -> u16 {
        let known = self.rules.get(&bytemuck::cast::<_, u128>(rule)).copied();
        known.unwrap_or_else(|| self.add_rule(rule))
    }

    /// Past the last number, the walker follows the frame pointer.
    #[cold]
    fn add_rule(&mut self, rule: Rule) -> u16 {
        let number = self.rules.len() as u32;
        if number == MAX_RULES || self.maps.set_rule(number, &rule).is_err() {
            return 0;
        }
        self.rules.insert(bytemuck::cast(rule), number as u16);
        number as u16
    }

    fn upload(
        &mut self,
        tree: &Tree,
        number: u32,
        wanted: &HashSet<FileId>,
    ) -> Result<Vec<NodeKey>> {
        while !self.maps.has_room_for(tree.node_count()) {
            anyhow::ensure!(self.evict_unused(wanted), "the tables in use have reached their cap");
        }
        self.maps.insert_nodes(tree.nodes(number))
    }

    fn evict_unused(&mut self, wanted: &HashSet<FileId>) -> bool {
        let in_use: HashSet<_> = self.mapped.values().flatten().map(|(_, it)| it.table).collect();
        let oldest = self.tables.iter().position(|(file, table)| {
            !table.nodes.is_empty() && !in_use.contains(&table.number) && !wanted.contains(file)
        });
        let evicted = oldest.and_then(|place| self.tables.shift_remove_index(place));
        evicted.map(|(_, table)| self.maps.remove_nodes(&table.nodes)).is_some()
    }
}
