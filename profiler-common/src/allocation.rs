//! What the probes of `--memory` and the agent agree on.
//!
//! A sampled call sends its stack, and puts its block in a table until that is freed. Only the table
//! says what is live, so a record that is lost can leave bytes unattributed, but cannot fake a leak.

use bytemuck::{Pod, Zeroable};

/// A block of this size or more is always sampled. A smaller one has a chance in proportion to its
/// size, and then stands for this many bytes.
pub const BYTES_PER_SAMPLE: u64 = 4096;
/// The size of the table of live blocks.
pub const MAX_BLOCKS: u32 = 1 << 19;

/// What a probed function does with its arguments. It is the probe's cookie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    /// `free(block)`
    Free,
    /// `munmap(start, bytes)`
    Munmap,
    /// `realloc(block, bytes)`
    Realloc,
    /// `mremap(start, old_bytes, bytes)`
    Mremap,
    /// `malloc(bytes)`
    Malloc,
    /// `calloc(count, bytes)`
    Calloc,
    /// `memalign(alignment, bytes)`
    Memalign,
    /// `posix_memalign(&block, alignment, bytes)`
    PosixMemalign,
    /// `mmap(start, bytes, protection, flags)`
    Mmap,
}

/// A sample's time and its thread, which no other sample shares. All zero for a call without one.
pub type AllocationId = [u64; 2];

/// The section of a sample that was taken as a function was called to allocate.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Allocation {
    /// What the sample stands for.
    pub bytes: u64,
    /// Non-zero for `mmap`.
    pub is_mapping: u64,
}

/// A key of the table of live blocks.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct BlockKey {
    /// The process, or else [`Self::FAILED`] or [`Self::FREED_UNSEEN`].
    pub pid: u64,
    /// Where the block is.
    pub address: u64,
}

impl BlockKey {
    /// Marks a call that has failed, and so has allocated nothing.
    pub const FAILED: u64 = 0;
    /// Marks a block whose address was given out again, although no probe has seen it freed.
    pub const FREED_UNSEEN: u64 = u64::MAX;
}

/// A value of the table of live blocks.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Block {
    /// The sample that has the block's stack.
    pub id: AllocationId,
    /// What the block stands for.
    pub bytes: u64,
}

/// A record of the ring buffer `REMAPPINGS`. A mapping can be unmapped in parts, so the agent keeps those.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Remapping {
    /// The process.
    pub pid: u64,
    /// The start and the length of what is gone.
    pub old: [u64; 2],
    /// The start and the length of what is new.
    pub new: [u64; 2],
    /// The sample of the new range. Without one, the new range is the old one, moved.
    pub id: AllocationId,
}

/// One CPU's counts, since the start.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ProbeCounts {
    /// How often a thread has entered the kernel for a probe.
    pub traps: u64,
    /// The calls for which the time from the entry's probe to the return's was taken, which is that of
    /// one trap and next to nothing else.
    pub timed_calls: u64,
    /// The sum of those times, each at most twice the shortest, as a thread may have been preempted.
    pub timed_ns: u64,
    /// The shortest of those times.
    pub shortest_ns: u64,
    /// The time that walks of stacks have taken.
    pub walk_ns: u64,
    /// The bytes that were put in the table, less those taken out. It wraps.
    pub live_bytes: u64,
    /// The bytes of the blocks for which the table had no room.
    pub bytes_left_out: u64,
    /// The records of [`Remapping`] for which their ring buffer had no room.
    pub lost_remappings: u64,
}
