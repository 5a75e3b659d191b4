//! The unwind tables that the agent has loaded.

use core::cell::Cell;

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use profiler_common::unwind::{CachedRule, Node, NodeKey, Page, PageKey, Rule, Tables};

use crate::scratch::Scratch;

const CACHED_RULES: u32 = 4096;

// These two only take memory for what they hold, which perf event programs may rely on from 6.1.
#[map]
static UNWIND_PAGES: HashMap<PageKey, Page> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
static UNWIND_NODES: HashMap<NodeKey, Node> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
static UNWIND_RULES: Array<Rule> = Array::with_max_entries(1, 0);
#[map]
static RULE_CACHE: Array<CachedRule> = Array::with_max_entries(CACHED_RULES, 0);

/// Whether the agent has loaded the process's mappings.
#[inline(always)]
pub fn has_mappings(pid: u32) -> bool {
    UNWIND_PAGES.get_ptr([pid, 0]).is_some()
}

impl Tables for Scratch {
    #[inline(always)]
    fn page(&self, number: u32) -> Option<&Page> {
        // SAFETY: a deleted value's memory stays with the map. What is read from it is checked later.
        unsafe { UNWIND_PAGES.get([self.tables_of as u32, number]) }
    }

    #[inline(always)]
    fn node(&self, key: NodeKey) -> Option<&Node> {
        // SAFETY: as for a page.
        unsafe { UNWIND_NODES.get(key) }
    }

    #[inline(always)]
    fn rule(&self, number: u16) -> Option<&Rule> {
        UNWIND_RULES.get(number.into())
    }

    #[inline(always)]
    fn cache(&self, hash: u64) -> Option<&Cell<CachedRule>> {
        let slot = RULE_CACHE.get_ptr_mut((hash >> 32) as u32 % CACHED_RULES)?;
        // SAFETY: the pointer is into the map, and a cell is laid out as its contents.
        Some(unsafe { &*slot.cast() })
    }
}
