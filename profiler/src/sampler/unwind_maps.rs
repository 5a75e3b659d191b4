//! The unwind tables that the kernel holds, and where each process has mapped their files.

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{Array, HashMap, MapData};
use bytemuck::Zeroable;
use profiler_common::unwind::{
    MAPPINGS_PER_PAGE, MAX_PAGES, Mapping, Node, NodeKey, Page, PageKey, Rule,
};

use super::maps::{Plain, take_map};

/// What the kernel's allocator takes for a node, or for a page of mappings.
pub const NODE_BYTES: u64 = 4096;
pub const MAX_TABLE_BYTES: u64 = 64 << 20;
/// The most pages of mappings, over all processes.
pub const MAX_MAPPING_PAGES: u32 = 8192;

/// Where a process has code with tables.
#[derive(PartialEq)]
pub struct ProcessMappings {
    /// Each mapping after its start, in order of address.
    pub list: Vec<(u64, Mapping)>,
    /// The process has no other code.
    pub has_all_code: bool,
    pub address_mask: u64,
}

impl ProcessMappings {
    /// A process without mappings has a page too, so that the kernel does not take it for a new one.
    fn page_count(&self) -> u32 {
        (self.list.len().div_ceil(MAPPINGS_PER_PAGE) as u32).clamp(1, MAX_PAGES)
    }
}

pub struct UnwindMaps {
    pages: HashMap<MapData, PageKey, Plain<Page>>,
    nodes: HashMap<MapData, NodeKey, Plain<Node>>,
    rules: Array<MapData, Plain<Rule>>,
    bytes: u64,
    max_bytes: u64,
    last_version: u32,
}

impl UnwindMaps {
    pub(super) fn take(ebpf: &mut Ebpf, max_bytes: u64) -> Result<Self> {
        Ok(Self {
            pages: take_map(ebpf, "UNWIND_PAGES")?,
            nodes: take_map(ebpf, "UNWIND_NODES")?,
            rules: take_map(ebpf, "UNWIND_RULES")?,
            bytes: 0,
            max_bytes,
            last_version: 0,
        })
    }

    /// The kernel memory that all nodes take.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn has_room_for(&self, nodes: usize) -> bool {
        self.bytes + nodes as u64 * NODE_BYTES <= self.max_bytes
    }

    pub fn set_rule(&mut self, number: u32, rule: &Rule) -> Result<()> {
        Ok(self.rules.set(number, Plain(*rule), 0)?)
    }

    /// Inserts all of the nodes, or none.
    pub fn insert_nodes(
        &mut self,
        nodes: impl Iterator<Item = (NodeKey, Node)>,
    ) -> Result<Vec<NodeKey>> {
        let mut keys = Vec::new();
        for (key, node) in nodes {
            if let Err(error) = self.nodes.insert(key, Plain(node), 0) {
                self.remove_nodes(&keys);
                return Err(error.into());
            }
            self.bytes += NODE_BYTES;
            keys.push(key);
        }
        Ok(keys)
    }

    pub fn remove_nodes(&mut self, keys: &[NodeKey]) {
        self.bytes -= keys.len() as u64 * NODE_BYTES;
        // Removal cannot fail for a node that got there.
        keys.iter().for_each(|key| drop(self.nodes.remove(key)));
    }

    /// Puts `new` in the place of `old`.
    pub fn set_process(
        &mut self,
        pid: u32,
        new: Option<&ProcessMappings>,
        old: Option<&ProcessMappings>,
    ) -> Result<()> {
        let [pages, old_pages] = [new, old].map(|it| it.map_or(0, ProcessMappings::page_count));
        for number in pages..old_pages {
            // The page may have found no room when it was added.
            let _ = self.pages.remove(&[pid, number]);
        }
        let Some(&ProcessMappings { ref list, has_all_code, address_mask }) = new else {
            return Ok(());
        };
        self.last_version = self.last_version.checked_add(1).unwrap_or(1);
        // The first page comes last, as the kernel caches what it finds in any under that one's version.
        for number in (0..pages).rev() {
            let rest = &list[number as usize * MAPPINGS_PER_PAGE..];
            let mut page = Page {
                address_mask,
                version: self.last_version,
                has_all_code: has_all_code.into(),
                end: rest.get(MAPPINGS_PER_PAGE).map_or(u64::MAX, |&(start, _)| start),
                starts: [i64::MAX as u64; _],
                ..Page::zeroed()
            };
            for (place, &mapping) in rest.iter().take(MAPPINGS_PER_PAGE).enumerate() {
                (page.starts[place], page.mappings[place]) = mapping;
            }
            self.pages.insert([pid, number], Plain(page), 0)?;
        }
        Ok(())
    }
}
