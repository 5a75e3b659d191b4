//! A leaf that is building its frame, or has taken it down.

use bytemuck::{Pod, Zeroable};

use super::heap::function_beside;
use crate::Memory;

pub(super) struct Transit {
    /// The `JSFunction` that the leaf seems to run. Zero if its frame is of a kind that has none.
    pub function: u64,
    /// How far above the stack pointer the frame ends. Zero if the frame is linked.
    pub frame_bytes: u64,
}

/// The code around the leaf.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct LeafCode {
    pub block: [u8; 64],
    /// Where in `block` something was found. It is kept here so that the verifier forgets it.
    pub found_at: u64,
    /// Non-zero if the leaf is in the prologue that all baseline code shares.
    pub is_in_shared_prologue: u64,
}

/// The function of the frame that was at `frame_pointer` a moment ago.
#[inline(always)]
pub(super) fn in_popped_frame(memory: &impl Memory, frame_pointer: u64) -> Option<u64> {
    let [function, context] = memory.read(frame_pointer.wrapping_sub(16))?;
    function_beside(function, context)
}
