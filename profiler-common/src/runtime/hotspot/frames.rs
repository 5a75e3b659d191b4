//! HotSpot's two kinds of frame, which are nearly the same on both architectures.
//!
//! ```text
//!         compiled                          interpreted
//!         | return address         |        | return address         |
//!         | caller's frame pointer |  fp -> | caller's frame pointer |
//!         | ...                    |        | caller's stack pointer |
//!   sp -> | ...                    |        | stack pointer at a call|
//!                                           | Method                 |
//! ```

use bytemuck::{Pod, Zeroable};

use crate::unwind::Position;
use crate::{Arch, Memory};

/// The words that an interpreted frame has right below its frame pointer.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct InterpretedFrame {
    /// The place in the bytecode, the locals, and caches, of which arm64 has one more.
    lowest: [u64; 6],
    pub method: u64,
    pub stack_pointer_at_call: u64,
    pub callers_stack_pointer: u64,
}

impl InterpretedFrame {
    /// None unless the frame at `at` has been built as far as its `Method`.
    #[inline(always)]
    pub fn read(&mut self, arch: Arch, memory: &impl Memory, at: &Position) -> Option<()> {
        let bytes = &mut bytemuck::bytes_of_mut(self)[8 * Self::first_word(arch)..];
        memory.read_into(at.frame_pointer.wrapping_sub(bytes.len() as u64), bytes)?;
        (at.stack_pointer <= at.frame_pointer.wrapping_sub(24)).then_some(())
    }

    /// The place in the bytecode, as it was saved before the last call.
    #[inline(always)]
    pub fn saved_place(&self, arch: Arch) -> u64 {
        self.lowest[Self::first_word(arch)]
    }

    #[inline(always)]
    pub fn locals(&self, arch: Arch) -> u64 {
        self.lowest[Self::first_word(arch) + 1]
    }

    #[inline(always)]
    fn first_word(arch: Arch) -> usize {
        (arch == Arch::X86_64).into()
    }
}

/// How far an interrupted method has got with its frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// There is only the return address.
    NoFrame,
    /// The stack has the return address and the saved frame pointer.
    Pushed,
    /// The frame has its full size, but the frame pointer is in its register.
    Unsaved,
    Whole,
}

/// The code around an interrupted instruction.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub(super) struct CodeWindow(pub [u8; 32]);

impl CodeWindow {
    /// Where in the window its instruction starts.
    pub const AT: usize = 16;

    #[inline(always)]
    pub fn read(&mut self, memory: &impl Memory, instruction: u64) -> Option<()> {
        memory.read_into(instruction.wrapping_sub(Self::AT as u64), &mut self.0)
    }
}

/// The code of a stub, and room to follow it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Stub {
    pub blob_start: u64,
    pub blob_bytes: u64,
    /// Zero unless the JVM has recorded a size.
    pub frame_bytes: u64,
    /// The instruction that is read next, and what the stub has on the stack.
    pub next: u64,
    pub pushed: u64,
}

impl Stub {
    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.blob_start) < self.blob_bytes
    }
}
