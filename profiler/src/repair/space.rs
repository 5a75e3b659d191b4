//! The kernel's room for nodes and rules, which all tables share.

use anyhow::Result;
use profiler_common::unwind::{NodeKey, Rule};

use super::rows::RowTree;
use super::rules::SharedRules;
use crate::sampler::UnwindMaps;

pub struct Space {
    pub maps: UnwindMaps,
    rules: SharedRules,
    last_table: u32,
    pub peak_bytes: u64,
}

/// What one tree takes of the space.
pub struct Loaded {
    nodes: Vec<NodeKey>,
    rules: Vec<Rule>,
}

impl Space {
    pub fn new(maps: UnwindMaps) -> Self {
        Self { maps, rules: SharedRules::new(), last_table: 0, peak_bytes: 0 }
    }

    /// A number that no table has had.
    pub fn new_table(&mut self) -> u32 {
        self.last_table += 1;
        self.last_table
    }

    pub fn has_room_for(&self, nodes: usize, rules: &[Rule]) -> bool {
        self.maps.has_room_for(nodes) && self.rules.has_room_for(rules)
    }

    /// The tree's nodes are counted from `first`, and its rows refer to `rules`.
    pub fn load(
        &mut self,
        table: u32,
        first: u32,
        tree: &RowTree,
        rules: &[Rule],
    ) -> Result<Loaded> {
        let nodes = (self.rules.acquire(rules, &mut self.maps))
            .and_then(|numbers| self.maps.insert_nodes(tree.nodes(table, first, &numbers)))
            .inspect_err(|_| self.rules.release(rules))?;
        self.peak_bytes = self.peak_bytes.max(self.maps.bytes());
        Ok(Loaded { nodes, rules: rules.into() })
    }

    pub fn unload(&mut self, loaded: Loaded) {
        self.maps.remove_nodes(&loaded.nodes);
        self.rules.release(&loaded.rules);
    }
}
