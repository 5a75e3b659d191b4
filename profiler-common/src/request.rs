//! What a sample says about the HTTP request that its thread is serving.

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use crate::Memory;
use crate::sample::SMALLEST_PAGE;

/// How much of a request's target a sample carries.
pub const TARGET_BYTES: usize = 128;

/// The memory at the start of a request's target, or of its first line. The agent keeps only the path.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RawTarget {
    /// How much of `bytes` was readable.
    pub read_len: u64,
    /// The text ends at a zero byte, unless it is longer.
    pub bytes: [u8; TARGET_BYTES],
}

impl RawTarget {
    /// Copies the text at `address`.
    #[inline(always)]
    pub(crate) fn fill(&mut self, address: u64, memory: &impl Memory) -> Option<()> {
        self.read_len = TARGET_BYTES as u64;
        memory.read_into(address, &mut self.bytes).or_else(|| {
            // A read is all or nothing, and the next page may be missing.
            let length = black_box(SMALLEST_PAGE - address % SMALLEST_PAGE) as usize % TARGET_BYTES;
            self.read_len = length as u64;
            memory.read_into(address, &mut self.bytes[..length])
        })
    }
}
