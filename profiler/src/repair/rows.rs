//! From a file's unwind data to the rows of its table, and from those to the tree that holds them.

use std::ops::Range;

use profiler_common::Arch;
use profiler_common::unwind::{CHUNK_BYTES, NO_RULE, Node, NodeKey, ROWS_PER_NODE, Rule};

use crate::address::ElfAddress;
use crate::binary::{Binary, UnwindEntry};
use crate::sys::budget::Charge;

const FOLLOW: Rule = Rule::of_kind(Rule::FOLLOW);
/// The signal trampoline of arm64, for which the vDSO has no unwind entry.
const ARM_SIGNAL_RETURN: &str = "__kernel_rt_sigreturn";
const MAX_VDSO_BYTES: u64 = 64 << 10;
/// Checking every short function for an empty entry is slow. The judge refuses their rules later.
const MIN_DERIVED_BYTES: u64 = 512;
const FUNCTIONS_IN_STEP: usize = 32;
/// A real file has up to four sections of stubs.
const MAX_STUB_SECTIONS: usize = 16;

pub struct Rows<F> {
    origin: ElfAddress,
    /// The rows say nothing about other code.
    range: Range<ElfAddress>,
    /// Each rule, by its number, holds from its address up to the next one.
    rows: Vec<(u32, u16)>,
    charge: Charge,
    /// Gives zero for [`FOLLOW`].
    number_of: F,
}

/// The addresses of a file's table count from here.
pub fn origin(binary: &Binary) -> ElfAddress {
    let code = binary.elf.layout.segments.iter().filter(|segment| segment.executable);
    code.map(|segment| segment.address).min().unwrap_or(ElfAddress(0))
}

impl<F: FnMut(Rule) -> u16> Rows<F> {
    pub fn of_file(binary: &Binary, number_of: F) -> Self {
        Self::of(binary, origin(binary)..ElfAddress(u64::MAX), number_of)
    }

    pub fn of_chunk(binary: &Binary, chunk: u32, number_of: F) -> Self {
        let start = origin(binary) + u64::from(chunk) * u64::from(CHUNK_BYTES);
        Self::of(binary, start..start + CHUNK_BYTES.into(), number_of)
    }

    fn of(binary: &Binary, range: Range<ElfAddress>, number_of: F) -> Self {
        let (arch, origin) = (binary.elf.arch(), origin(binary));
        let mut undescribed = undescribed_code(binary).into_iter().peekable();
        let unwind = binary.unwind.table();
        let described =
            (*unwind).as_ref().map(|it| it.packed_entries(&range)).into_iter().flatten();
        // A file has only one of the two kinds.
        let in_table = binary.runtime.table().into_iter().flat_map(|table| table.unwind_entries());
        let derived = binary.derived.entries(&range).map(|it| it.packed(arch));
        let mut derived = derived.chain(in_table.map(|it| it.packed(arch))).peekable();
        let mut table =
            Self { origin, range, rows: vec![(0, 0)], charge: Charge::default(), number_of };
        let mut described =
            described.filter_map(|entry| derived_if_empty(binary, entry)).peekable();
        let mut next_function = || {
            let limit = described.peek().map(|entry| entry.range.start);
            derived
                .next_if(|entry| limit.is_none_or(|limit| entry.range.start < limit))
                .or_else(|| described.next())
        };
        let (source, mut has_more) = (&binary.elf.source, true);
        // In steps, as the file is set aside once its rules take too much time or memory.
        while has_more && source.trouble().is_none() {
            let before = table.rows.len();
            has_more = source.timed(|| {
                (0..FUNCTIONS_IN_STEP).all(|_| {
                    let Some(entry) = next_function() else { return false };
                    let start = entry.range.start;
                    while let Some((at, rule)) = undescribed.next_if(|&(at, _)| at <= start) {
                        table.push(at, rule);
                    }
                    table.push_function(arch, entry);
                    true
                })
            });
            let added = table.rows.get(before..).unwrap_or_default();
            has_more &= source.grow(&mut table.charge, size_of_val(added) as u64).is_ok();
        }
        undescribed.for_each(|(at, rule)| table.push(at, rule));
        table
    }

    fn push_function(&mut self, arch: Arch, mut entry: UnwindEntry<Rule>) {
        let end = entry.range.end;
        if entry.is_signal_frame {
            self.push(entry.range.start, Rule::of_kind(Rule::SIGNAL));
        } else {
            if arch == Arch::X86_64 {
                leave_out_usual_frame(&mut entry.rows, end);
            }
            let within = entry.rows.iter().filter(|(at, _)| *at < end);
            within.for_each(|&(at, rule)| self.push(at, rule));
        }
        self.push(end, FOLLOW);
    }

    /// Rows that come out of order, as in a corrupt file, are skipped.
    #[inline(always)]
    fn push(&mut self, at: ElfAddress, rule: Rule) {
        let at = Some(at.max(self.range.start)).filter(|&at| at < self.range.end);
        let Some(Ok(at)) = at.map(|at| u32::try_from(at.bytes_after(self.origin))) else { return };
        let rule = (self.number_of)(rule);
        self.rows.pop_if(|(last, _)| *last == at);
        if self.rows.last().is_none_or(|&(last, last_rule)| last < at && last_rule != rule) {
            self.rows.push((at, rule));
        }
    }

    /// A tree of one node, and the address from which on the rows have not fitted in it.
    pub fn first_node(mut self) -> (RowTree, u32) {
        let mut end = u32::MAX;
        if self.rows.len() > ROWS_PER_NODE {
            self.rows.truncate(ROWS_PER_NODE);
            end = self.rows[ROWS_PER_NODE - 1].0;
            self.rows[ROWS_PER_NODE - 1].1 = NO_RULE;
        }
        (RowTree { levels: vec![self.rows] }, end)
    }

    pub fn tree(self) -> RowTree {
        let leaves = Some(self.rows).filter(|rows| *rows != [(0, 0)]);
        let above = |rows: &Vec<_>| {
            let firsts = || rows.iter().step_by(ROWS_PER_NODE).copied().collect();
            (rows.len() > ROWS_PER_NODE).then(firsts)
        };
        RowTree { levels: std::iter::successors(leaves, above).collect() }
    }
}

pub struct RowTree {
    /// The tree's levels, with the root last. Empty if frame pointers are enough everywhere.
    levels: Vec<Vec<(u32, u16)>>,
}

impl RowTree {
    /// Has the rule with that number at every address.
    pub fn uniform(rule: u16) -> Self {
        Self { levels: vec![vec![(0, rule)]] }
    }

    pub fn root_level(&self) -> Option<u16> {
        Some(self.levels.len().checked_sub(1)? as u16)
    }

    pub fn node_count(&self) -> usize {
        self.levels.iter().map(|rows| rows.len().div_ceil(ROWS_PER_NODE)).sum()
    }

    /// Nodes are counted from `first`. `numbers` has the kernel's number for each of the rows' own.
    pub fn nodes(
        &self,
        table: u32,
        first: u32,
        numbers: &[u16],
    ) -> impl Iterator<Item = (NodeKey, Node)> {
        self.levels.iter().zip(0..).flat_map(move |(rows, level)| {
            let parts = rows.chunks(ROWS_PER_NODE).zip(first..);
            parts.map(move |(rows, index)| ([table, level, index], node(rows, numbers)))
        })
    }
}

/// Gives derived rules to a function whose entry is empty although it uses the stack.
fn derived_if_empty(binary: &Binary, entry: UnwindEntry<Rule>) -> Option<UnwindEntry<Rule>> {
    let length = entry.range.end.bytes_after(entry.range.start);
    let is_suspect = entry.rows.len() == 1 && length >= MIN_DERIVED_BYTES;
    let hides = || {
        binary
            .unwind
            .entry_at(entry.range.start)
            .is_some_and(|it| binary.functions.has_empty_entry(&it))
    };
    if is_suspect && hides() {
        Some(binary.derived.entry_at(entry.range.start)?.packed(binary.elf.arch()))
    } else {
        Some(entry)
    }
}

fn node(rows: &[(u32, u16)], numbers: &[u16]) -> Node {
    let mut node = Node { starts: [u32::MAX; _], rules: [0; _] };
    for (place, &(start, rule)) in rows.iter().enumerate() {
        node.starts[place] = start;
        node.rules[place] = numbers.get(usize::from(rule)).copied().unwrap_or(NO_RULE);
    }
    node
}

/// The walker recognizes `push %rbp`, `mov %rsp,%rbp` and `ret` by their opcodes, so they need no rows.
/// Here they are recognized by the row's length.
fn leave_out_usual_frame(rows: &mut [(ElfAddress, Rule)], end: ElfAddress) {
    let on_entry = Rule::on_entry(Arch::X86_64);
    for index in 0..rows.len() {
        let (at, rule) = rows[index];
        let (next_at, next) = rows.get(index + 1).copied().unwrap_or((end, FOLLOW));
        let length = next_at.bytes_after(at);
        let is_push = rule == on_entry && next == Rule::AFTER_PUSH && matches!(length, 1 | 5);
        let is_move = rule == Rule::AFTER_PUSH && next == FOLLOW && length == 3;
        let is_return = rule == on_entry && next == FOLLOW && length == 1;
        // Without the move, leaving out the push would save no row.
        let move_follows = rows.get(index + 2).is_some_and(|&after| after == (next_at + 3, FOLLOW));
        if (is_push && move_follows) || is_move || is_return {
            rows[index].1 = FOLLOW;
        }
    }
}

/// Rows for what linkers and the kernel write without unwind data, in order of address.
fn undescribed_code(binary: &Binary) -> Vec<(ElfAddress, Rule)> {
    let has_no_entry = |at| binary.unwind.entry_at(at).is_none();
    let sections = binary.elf.layout.sections.iter().filter(|it| it.is_plt() && it.extent.size > 0);
    let stubs = sections.take(MAX_STUB_SECTIONS).map(|section| section.extent.addresses());
    let stubs = stubs.filter(|range| has_no_entry(range.start));
    let mut found: Vec<_> = stubs.map(|range| (range, Rule::on_entry(binary.elf.arch()))).collect();
    let is_small = binary.elf.layout.segments.iter().all(|segment| segment.size < MAX_VDSO_BYTES);
    if binary.elf.arch() == Arch::Aarch64 && is_small {
        // A return address is looked up one byte back.
        let range = binary.elf.address_of(ARM_SIGNAL_RETURN).map(|start| start.back(1)..start + 8);
        found.extend(range.map(|range| (range, Rule::of_kind(Rule::SIGNAL))));
    }
    found.sort_by_key(|(range, _)| range.start);
    found.into_iter().flat_map(|(range, rule)| [(range.start, rule), (range.end, FOLLOW)]).collect()
}
