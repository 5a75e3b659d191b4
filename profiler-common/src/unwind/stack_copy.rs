//! The top of a stack, which the kernel side sends if it lacks a rule, so that the agent can walk it.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::RecordHeader;
use crate::sample::SMALLEST_PAGE;

/// How many pages a copy spans.
pub const COPIED_PAGES: u32 = 32;
/// A leaf may keep a register this far below the stack pointer.
const RED_ZONE_BYTES: u64 = 128;

/// One page of a copy, which comes before its sample. Pages that are not present are left out.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct StackPage {
    /// The kind and the length of the record.
    pub header: RecordHeader,
    /// The time of the sample.
    pub time_ns: u64,
    /// The thread of the sample.
    pub tid: u32,
    /// The epoch of the sample.
    pub epoch: u32,
    /// Where `bytes` were.
    pub address: u64,
    /// The contents.
    pub bytes: [u8; StackPage::BYTES],
}

impl StackPage {
    /// The size of a page.
    pub const BYTES: usize = SMALLEST_PAGE as usize;

    /// The addresses that a copy spans.
    #[inline(always)]
    pub fn span(stack_pointer: u64) -> Range<u64> {
        let start = stack_pointer.saturating_sub(RED_ZONE_BYTES) & !(SMALLEST_PAGE - 1);
        start..start.saturating_add(u64::from(COPIED_PAGES) * SMALLEST_PAGE)
    }
}
