//! Finds the rule of an address: first its mapping, then its row in a tree of fixed-size nodes.
//!
//! A table that is loaded on demand is no tree. It has one node for each chunk of code that has been met.

use core::cell::Cell;
use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use super::Rule;
use crate::code_object::mix;

/// Keeps a node within a 4 KiB allocation, beside the map's own header.
pub const ROWS_PER_NODE: usize = 512;
/// Enough for 134 million rows.
pub const MAX_LEVELS: u32 = 3;
/// The rows of this much code nearly always fit in one node.
pub const CHUNK_BYTES: u32 = 8 << 10;
/// The number that a row has in place of its rule's, if the rows from there on have not fitted.
pub const NO_RULE: u16 = u16::MAX;
/// Keeps a page within a 4 KiB allocation.
pub const MAPPINGS_PER_PAGE: usize = 128;
/// The most pages of one process's mappings.
pub const MAX_PAGES: u32 = 8;
/// Distinct rules over all files. The first is [`Rule::FOLLOW`].
pub const MAX_RULES: u32 = 1 << 14;

/// Some of one process's mappings, in order of address.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Page {
    /// Takes arm64's pointer authentication code off a return address.
    pub address_mask: u64,
    /// A number that no other recent set of mappings, of any process, has had. Zero if there are no tables.
    pub version: u32,
    /// Non-zero if all code that the agent knows of has a mapping, so that any other is new.
    pub has_all_code: u32,
    /// Addresses from here on are in the next page.
    pub end: u64,
    /// Where each mapping starts. Unused places hold `i64::MAX`.
    pub starts: [u64; MAPPINGS_PER_PAGE],
    /// The mappings.
    pub mappings: [Mapping; MAPPINGS_PER_PAGE],
}

/// Code that has a table.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Mapping {
    /// The mapping's length in bytes.
    pub length: u32,
    /// The table's address for the mapping's first byte.
    pub first_address: u32,
    /// The table, which all processes share.
    pub table: u32,
    /// The level of the table's root. Rows are at level zero.
    pub root_level: u16,
    /// One if the table is loaded on demand, and otherwise zero.
    pub is_chunked: u16,
}

/// Rows of a table, or above those the first address of each node of the level below.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Node {
    /// The first address of each row or node, in order. Unused places hold `u32::MAX`.
    pub starts: [u32; ROWS_PER_NODE],
    /// The number of each row's rule. Unused above level zero.
    pub rules: [u16; ROWS_PER_NODE],
}

/// A check and a rule. The check also fails if two CPUs have written to it at once.
pub type CachedRule = [u64; 3];
/// The process, and the number of one of its pages.
pub type PageKey = [u32; 2];
/// The table, the level, and the number of the node within that.
pub type NodeKey = [u32; 3];

/// The tables of the sampled process.
pub trait Tables {
    /// A page of the process's mappings.
    fn page(&self, number: u32) -> Option<&Page>;
    /// A part of a file's table.
    fn node(&self, key: NodeKey) -> Option<&Node>;
    /// A rule that rows refer to.
    fn rule(&self, number: u16) -> Option<&Rule>;
    /// The place in a cache for the rule with this hash of its address and [`Page::version`].
    fn cache(&self, _hash: u64) -> Option<&Cell<CachedRule>> {
        None
    }
    /// The rule of a frame in a process that has no tables.
    fn rule_without_table(&self, _instruction: u64, _is_interrupted: bool) -> Rule {
        Rule::of_kind(Rule::FOLLOW)
    }
}

/// The last two stretches of a process that were found to have no table, each as its start and length.
///
/// A runtime's own file is one and its generated code the other. The many addresses of the two would flood the cache.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Gaps([[u64; 2]; 2]);

impl Gaps {
    #[inline(always)]
    pub(super) fn contains(&self, address: u64) -> bool {
        self.0.iter().any(|&[start, length]| address.wrapping_sub(start) < length)
    }

    #[inline(always)]
    fn add(&mut self, start: u64, end: u64) {
        self.0 = [[start, end.saturating_sub(start)], self.0[0]];
    }
}

/// None if the part of the table that has the rule is not loaded.
///
/// Between two ticks the CPU's caches lose the tables, and a search misses them a dozen times.
#[inline(always)]
pub(super) fn rule_at(
    tables: &impl Tables,
    version: u64,
    gaps: &mut Gaps,
    address: u64,
) -> Option<Rule> {
    const FOLLOW: Option<Rule> = Some(Rule::of_kind(Rule::FOLLOW));
    if gaps.contains(address) {
        return FOLLOW;
    }
    let hash = mix(mix(0, version), address);
    if let Some([check, low, high]) = tables.cache(hash).map(Cell::get)
        && check == hash ^ low ^ high
    {
        return Some(bytemuck::cast([low, high]));
    }
    let Some((mapping, in_table)) = find_mapping(tables, gaps, address) else { return FOLLOW };
    let rule = *find_row(tables, mapping, in_table)?;
    let [low, high] = bytemuck::cast(rule);
    if let Some(cached) = tables.cache(hash) {
        cached.set([hash ^ low ^ high, low, high]);
    }
    Some(rule)
}

/// The mapping, and the address as its table has it. None for code without a table.
#[inline(always)]
fn find_mapping<'a>(
    tables: &'a impl Tables,
    gaps: &mut Gaps,
    address: u64,
) -> Option<(&'a Mapping, u32)> {
    let mut page = tables.page(0)?;
    for number in 1..MAX_PAGES {
        if address < page.end {
            break;
        }
        page = tables.page(number)?;
    }
    let place = last_at_or_below(&page.starts, address);
    let (mapping, start) = (&page.mappings[place], page.starts[place]);
    let within = address.wrapping_sub(start);
    if address < start {
        gaps.add(0, start);
        return None;
    } else if within >= mapping.length.into() {
        let next = page.starts.get(black_box(place) + 1).map_or(page.end, |&it| it.min(page.end));
        gaps.add(start.wrapping_add(mapping.length.into()), next);
        return None;
    }
    Some((mapping, mapping.first_address.wrapping_add(within as u32)))
}

#[inline(always)]
fn find_row<'a>(tables: &'a impl Tables, mapping: &Mapping, address: u32) -> Option<&'a Rule> {
    let mut number = (address / CHUNK_BYTES).wrapping_mul(mapping.is_chunked.into());
    let address = u64::from(address);
    for level in (1..MAX_LEVELS).rev().filter(|&level| level <= mapping.root_level.into()) {
        let node = tables.node([mapping.table, level, number])?;
        number = number * ROWS_PER_NODE as u32 + last_at_or_below(&node.starts, address) as u32;
    }
    let node = tables.node([mapping.table, 0, number])?;
    tables.rule(node.rules[last_at_or_below(&node.starts, address)])
}

/// A binary search without branches, each of which would double the verifier's work.
#[inline(always)]
fn last_at_or_below<T: Copy + Into<u64>, const N: usize>(sorted: &[T; N], wanted: u64) -> usize {
    let (mut found, mut step) = (0, N / 2);
    while step > 0 {
        let is_reached = !wanted.wrapping_sub(sorted[(found + step) % N].into()) >> 63;
        // Knowing that it is one bit, the compiler would put a branch back.
        found += step * black_box(is_reached as usize);
        step /= 2;
    }
    found % N
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::unwind::{Cursor, tag_of};
    use crate::{Arch, Registers};

    /// Has [`Rule::AFTER_PUSH`] throughout 16 bytes from each start.
    struct Uniform(Page, Node);

    impl Uniform {
        fn new(version: u32, starts: &[u64]) -> Self {
            let mut page =
                Page { version, end: u64::MAX, starts: [i64::MAX as u64; _], ..Page::zeroed() };
            page.starts[..starts.len()].copy_from_slice(starts);
            page.mappings[..starts.len()].fill(Mapping { length: 16, ..Mapping::zeroed() });
            Self(page, Node::zeroed())
        }
    }

    impl Tables for Uniform {
        fn page(&self, _: u32) -> Option<&Page> {
            Some(&self.0)
        }

        fn node(&self, _: NodeKey) -> Option<&Node> {
            Some(&self.1)
        }

        fn rule(&self, _: u16) -> Option<&Rule> {
            Some(&Rule::AFTER_PUSH)
        }
    }

    #[test]
    fn a_gap_hides_no_table() {
        let (tables, mut gaps) = (Uniform::new(1, &[16, 48]), Gaps::zeroed());
        for address in (0..80).chain((0..80).rev()) {
            let has_rule = rule_at(&tables, 1, &mut gaps, address) == Some(Rule::AFTER_PUSH);
            assert_eq!(has_rule, matches!(address, 16..32 | 48..64), "{address}");
        }
        assert!(gaps.contains(0) && gaps.contains(64));
    }

    #[test]
    fn a_file_that_is_mapped_into_a_gap_has_its_table() {
        let (mut cursor, mut registers) = (Cursor::zeroed(), Registers::zeroed());
        // The instruction pointer is in the second mapping, and every word a return address.
        registers.0.fill(48);
        let memory: &[u8] = bytemuck::cast_slice(&[1_u64; 16]);
        let tags = [Uniform::new(1, &[16]), Uniform::new(2, &[16, 48])].map(|tables| {
            cursor.begin(Arch::X86_64, &registers, &tables);
            cursor.step(Arch::X86_64, &registers, &tables, memory).map(tag_of)
        });
        assert_eq!(tags, [Some(0), Some(Rule::AFTER_PUSH.tag())]);
    }
}
