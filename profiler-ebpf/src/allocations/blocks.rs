//! The sampled blocks that are live, and the changes of mappings.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_RB_NO_WAKEUP};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, RingBuf};
use profiler_common::allocation::{Block, BlockKey, Remapping};

use super::counts;

#[map]
static BLOCKS: HashMap<BlockKey, Block> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
/// Room for 65,000 records between two polls.
#[map]
static REMAPPINGS: RingBuf = RingBuf::with_byte_size(4 << 20, 0);

#[inline(always)]
pub fn put(key: &BlockKey, block: &Block) {
    let is_in = BLOCKS.insert(key, block, 0).is_ok();
    if let Some(counts) = counts::of_this_cpu() {
        let count = if is_in { &mut counts.live_bytes } else { &mut counts.bytes_left_out };
        *count = count.wrapping_add(block.bytes);
    }
}

/// None for most blocks, which were not sampled, or were allocated before the recording.
#[inline(always)]
pub fn take(key: &BlockKey) -> Option<Block> {
    // SAFETY: the value is copied at once, and only the thread that frees a block removes it.
    let block = *unsafe { BLOCKS.get(key) }?;
    BLOCKS.remove(key).ok()?;
    let counts = counts::of_this_cpu()?;
    counts.live_bytes = counts.live_bytes.wrapping_sub(block.bytes);
    Some(block)
}

/// Leaves word of a block for the agent, under one of the marks of [`BlockKey`].
#[inline(always)]
pub fn mark(mark: u64, block: &Block) {
    let _ = BLOCKS.insert(BlockKey { pid: mark, address: block.id[0] }, block, 0);
}

#[inline(always)]
pub fn remap(remapping: &Remapping) {
    if REMAPPINGS.output::<Remapping>(remapping, BPF_RB_NO_WAKEUP.into()).is_err()
        && let Some(counts) = counts::of_this_cpu()
    {
        counts.lost_remappings += 1;
    }
}
