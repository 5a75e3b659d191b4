//! Walks the user stack with the tables of `--repair`.

use core::cell::Cell;

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray};
use profiler_common::unwind::{
    CachedRule, Cursor, MAX_FRAMES, Node, NodeKey, Page, PageKey, Rule, Tables,
};
use profiler_common::{SampleRecord, StackRef};

use crate::helpers::{UserMemory, repeat};
use crate::maps::arch;
use crate::record::Record;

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
#[map]
static CURSOR: PerCpuArray<Cursor> = PerCpuArray::with_max_entries(1, 0);

pub struct TablesOf {
    pub pid: u32,
}

impl Tables for TablesOf {
    #[inline(always)]
    fn page(&self, number: u32) -> Option<&Page> {
        // SAFETY: a deleted value's memory stays with the map. What is read from it is checked later.
        unsafe { UNWIND_PAGES.get([self.pid, number]) }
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

/// Fills in `user`, and appends the entries.
#[inline(always)]
pub fn capture(record: &mut Record) -> Option<()> {
    record.sample.user = StackRef::EMPTY;
    record.sample.flags |= SampleRecord::TAGGED;
    if record.sample.flags & SampleRecord::HAS_REGISTERS == 0 {
        return None;
    }
    // SAFETY: see `Record::slot`.
    let cursor = unsafe { &mut *CURSOR.get_ptr_mut(record.slot())? };
    // A child often waits before the agent has heard of it, and still has its parent's mappings.
    let SampleRecord { pid, parent, .. } = record.sample;
    let is_new = parent != 0 && (TablesOf { pid }).page(0).is_none();
    record.tables_of = if is_new { parent } else { pid }.into();
    let tables = TablesOf { pid: record.tables_of as u32 };
    let leaf = cursor.begin(arch(), &record.sample.registers, &tables)?;
    add(record, leaf)?;
    let limit = record.frame_limit(MAX_FRAMES) - 1;
    let (walking, writing) = (&mut *cursor, &mut *record);
    record.steps += repeat(limit, move || {
        let tables = TablesOf { pid: writing.tables_of as u32 };
        add(writing, walking.step(arch(), &writing.sample.registers, &tables, &UserMemory)?)
    });
    record.end_walk(cursor, limit + 1);
    Some(())
}

#[inline(always)]
fn add(record: &mut Record, entry: u64) -> Option<()> {
    record.push(entry)?;
    record.last_entry = entry;
    record.sample.user.inline_frames += 1;
    Some(())
}
