//! V8 links all its frames, so only their functions have to be found.
//!
//! ```text
//!         | return address         |
//!   fp -> | caller's frame pointer |
//!         | context, or a marker   |
//!         | JSFunction             | -> SharedFunctionInfo -> name, Script
//! ```
//!
//! A native frame may have the same in those slots. The agent knows whose code each frame runs.

mod heap;
mod stack;

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

pub use self::heap::{Characters, Layout};
use self::stack::{Stack, WithStack};
use super::frame::{Current, Next, SentFunctions};
use crate::code_object::mix;
use crate::unwind::Position;
use crate::{Arch, CodeObject, Memory, Registers};

/// Generated code starts at a multiple of this.
pub const CODE_ALIGNMENT: u64 = 64;
/// `push %rbp; mov %rsp,%rbp; push %rsi; push %rdi`, with the function in `%rdi`.
const PROLOGUE: u64 = 0x5756_e589_4855;
/// `mov %rbp,%rsp; pop %rbp`, which no C compiler encodes this way.
const EPILOGUE: u32 = 0x5de5_8b48;

/// [`Frame::detail`](super::Frame::detail). Without a function, it is the frame's marker instead.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Detail {
    /// The [`fingerprint`] of the frame's own address.
    pub own: u32,
    /// That of the address on top of the stack, where a frameless leaf has its caller.
    pub on_top: u32,
}

/// The code around an address. That of a call reaches back to where its callee is loaded.
pub type Around = [u64; 8];
/// How much of it comes before the address.
pub const BYTES_BEFORE: u64 = 56;

/// Tells whether what the agent reads later is the code that ran.
#[inline(always)]
pub fn fingerprint(function_id: u64, code: &Around) -> u32 {
    code.iter().fold(mix(0, function_id), |hash, &word| mix(hash, word)) as u32
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Walk {
    /// The function of a leaf that is between its frame and its caller's. Otherwise zero.
    in_transit: u64,
    /// The code around the leaf, and where in that a prologue has its last byte.
    block: [u8; CODE_ALIGNMENT as usize],
    prologue_end: u64,
    around: Around,
    /// The last frame's script, and its id.
    script: [u64; 2],
    stack: Stack,
}

impl Walk {
    #[inline(always)]
    pub fn begin(&mut self) {
        (self.in_transit, self.script[0]) = (0, 0);
        self.stack.forget();
    }

    /// Reads the frame that `at` may have. Returns the memory from which to find its caller.
    #[inline(always)]
    pub fn enter<'a>(
        &'a mut self,
        memory: &'a (impl Memory + ?Sized),
        at: &Position,
    ) -> impl Memory {
        if at.frame_pointer >= at.stack_pointer.wrapping_add(16) {
            self.stack.enter(memory, at.frame_pointer);
        } else {
            self.stack.forget();
        }
        WithStack(&black_box(self).stack, memory)
    }

    /// Finds the function and the caller of a leaf that is in its prologue or its epilogue.
    #[inline(always)]
    pub fn examine_leaf(
        &mut self,
        layout: &Layout,
        registers: &Registers,
        memory: &(impl Memory + ?Sized),
        current: &mut Current,
    ) -> Option<()> {
        let (at, sp) = (current.at.instruction, current.at.stack_pointer);
        let in_popped_frame = |frame: u64| {
            let [function, context] = memory.read(frame.wrapping_sub(16))?;
            heap::function_beside(function, context)
        };
        let called = registers.0[Registers::first_argument_index(Arch::X86_64)];
        // The frame ends this far above the stack pointer, unless it is linked.
        let (function, end) = match self.bytes_after_prologue(memory, at) {
            Some(..=0) => (called, 8),
            Some(1) => (called, 16),
            Some(2..6) => (called, 0),
            _ => match bytes_after_epilogue(memory, at)? {
                -1 => (in_popped_frame(sp)?, 0),
                _ => (in_popped_frame(sp.wrapping_sub(8))?, 8),
            },
        };
        layout.script_of(memory, layout.shared_of(memory, function)?)?;
        self.in_transit = function;
        if end != 0 {
            current.leave_frameless(memory, sp.wrapping_add(end))?;
            current.next = Next::FOUND;
        }
        Some(())
    }

    /// `is_left` says that the next frame has another frame pointer.
    #[inline(always)]
    pub fn name(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        (current, is_left): (&mut Current, bool),
        (code, sent): (&mut CodeObject, &impl SentFunctions),
    ) -> Option<()> {
        let (mut function, at) = (core::mem::take(&mut self.in_transit), &current.at);
        if function == 0 {
            let header = self.stack.header().filter(|_| is_left)?;
            current.frame.detail = header.context;
            function = heap::function_beside(header.function, header.context)?;
        }
        // Only a `SharedFunctionInfo` can have the identity of one, so a known one needs no checks.
        let shared = Layout::member(memory, function, layout.function_shared)?;
        let id = layout.function_id(memory, shared, &mut self.script)?;
        current.identity = mix(mix(0, shared), id);
        let key = sent.key_of(current.identity).or_else(|| {
            layout.describe(memory, layout.shared_of(memory, function)?, code).map(|()| code.key)
        })?;
        let mut fingerprint_at = |address: u64| {
            let start = address.wrapping_sub(BYTES_BEFORE);
            let read = memory.read_into(start, bytemuck::bytes_of_mut(&mut self.around));
            read.map_or(0, |()| fingerprint(id, &self.around))
        };
        let top = if current.is_interrupted == 0 { None } else { memory.read(at.stack_pointer) };
        let detail =
            Detail { own: fingerprint_at(at.instruction), on_top: top.map_or(0, fingerprint_at) };
        (current.frame.function, current.frame.detail) = (key, bytemuck::cast(detail));
        Some(())
    }

    /// Negative before it. None unless it is in the same block of code.
    #[inline(always)]
    fn bytes_after_prologue(&mut self, memory: &(impl Memory + ?Sized), at: u64) -> Option<i64> {
        memory.read_into(at - at % CODE_ALIGNMENT, &mut self.block)?;
        let mut last_six = 0;
        let end = self.block.iter().position(|&byte| {
            last_six = last_six >> 8 | u64::from(byte) << 40;
            last_six == PROLOGUE
        })?;
        // Through the map, so that the verifier does not follow each position on its own.
        self.prologue_end = end as u64;
        Some((at % CODE_ALIGNMENT + 5).wrapping_sub(black_box(&mut *self).prologue_end) as i64)
    }
}

/// Up to the `ret`, which follows a comparison of 4 bytes and a jump of 2.
#[inline(always)]
fn bytes_after_epilogue(memory: &(impl Memory + ?Sized), at: u64) -> Option<i64> {
    const COMPARE: u8 = 0x83;
    let before: u128 = memory.read(at.wrapping_sub(15))?;
    let ends = |after: i64| (before >> (8 * (11 - after))) as u32 == EPILOGUE;
    let compares = |after: i64| (before >> (8 * (16 - after))) as u8 == COMPARE;
    match () {
        () if ends(-1) => Some(-1),
        () if ends(0) => Some(0),
        () => ((ends(4) && compares(4)) || (ends(6) && compares(6))).then_some(4),
    }
}
