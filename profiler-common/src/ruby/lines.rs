//! Finds an instruction's line, by the rank of its position in Ruby's `succ_index_table`.

use crate::Memory;

/// The table starts with the ranks of this many positions, in seven bits each and nine to a word.
const IMMEDIATE_POSITIONS: u64 = 54;
/// A `succ_dict_block` follows for each 512 more: its rank, those of its words, and eight words of bits.
const BLOCK_BYTES: u64 = 80;
/// The size of `iseq_insn_info_entry`, which starts with the line.
const ENTRY_BYTES: u64 = 12;

/// `info` is the address of an `insns_info`, and `position` counts words of the bytecode.
#[inline(always)]
pub(super) fn line_at(memory: &impl Memory, info: u64, position: u64) -> Option<u32> {
    let [entries, _, size, table]: [u64; 4] = memory.read(info)?;
    let size = u64::from(size as u32);
    let rank = if size == 1 { 1 } else { rank(memory, table, position)? };
    let index = rank.checked_sub(1).filter(|&index| index < size)?;
    memory.read(entries.wrapping_add(ENTRY_BYTES * index))
}

/// How many entries start at `position` or before it.
#[inline(always)]
fn rank(memory: &impl Memory, table: u64, position: u64) -> Option<u64> {
    let Some(rest) = position.checked_sub(IMMEDIATE_POSITIONS) else {
        let word: u64 = memory.read(table.wrapping_add(8 * (position / 9)))?;
        return Some(word >> (7 * (position % 9)) & 0x7f);
    };
    let block = table.wrapping_add(8 * IMMEDIATE_POSITIONS / 9 + BLOCK_BYTES * (rest / 512));
    let [before_block, word_ranks]: [u64; 2] = memory.read(block)?;
    let word = rest % 512 / 64;
    let before_word = if word == 0 { 0 } else { word_ranks >> (9 * (word - 1)) & 0x1ff };
    let bits: u64 = memory.read(block.wrapping_add(16 + 8 * word))?;
    let in_word = (bits << (63 - rest % 64)).count_ones();
    Some(u64::from(before_block as u32) + before_word + u64::from(in_word))
}
