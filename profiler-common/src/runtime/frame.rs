//! One frame of a runtime's walk, and what is found out about it.

use bytemuck::{Pod, Zeroable};

use crate::unwind::{Cursor, Position};
use crate::{Arch, Memory};

/// The size of a frame at its function's first instruction.
///
/// A size always includes the return address. On arm64 that may still be in x30, and as the stack is
/// aligned to 16 bytes, an odd number of words says so.
pub const BYTES_ON_ENTRY: u64 = 8;

/// One entry of the user stack, as it follows a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Frame {
    /// The address, tagged as by the [`Cursor`].
    pub entry: u64,
    /// [`CodeObject::key`](crate::CodeObject::key), or zero if the frame runs no function of the runtime.
    pub function: u64,
    /// How the agent finds the inlined calls and the lines. Each runtime has its own `Detail`.
    pub detail: u64,
}

/// The frame that is being examined.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Current {
    pub frame: Frame,
    /// A hash that no other function of the process ever has. Zero if the frame's function has none.
    pub identity: u64,
    pub at: Position,
    pub is_interrupted: u64,
    /// arm64's x30, or zero unless the frame was interrupted.
    pub link_register: u64,
    /// Non-zero if the return address looks the same in every compilation, as a deoptimized frame's does.
    pub is_deoptimized: u64,
    /// One of the constants of [`Next`].
    pub next: u64,
    pub caller: Position,
}

/// How the walk goes on.
pub(super) struct Next;

impl Next {
    /// The walk goes on as from any native frame.
    pub const NATIVE: u64 = 0;
    /// The walk goes on with the caller that the runtime's records give.
    pub const FOUND: u64 = 1;
    /// The walk goes on with a caller that is right if this native function has not touched the stack.
    pub const ON_ENTRY: u64 = 2;
    /// The walk ends with this frame.
    pub const UNKNOWN: u64 = 3;
    /// The walk ends before this frame, which the last step should not have led to.
    pub const INVALID: u64 = 4;
}

impl Current {
    #[inline(always)]
    pub fn begin(&mut self, entry: u64, cursor: &Cursor) {
        self.frame = Frame { entry, function: 0, detail: 0 };
        (self.at, self.is_interrupted) = (cursor.position(), cursor.is_interrupted().into());
        self.link_register = cursor.link_register() * self.is_interrupted;
        (self.identity, self.is_deoptimized, self.next) = (0, 0, Next::NATIVE);
    }

    /// Finds the caller of a frame that ends at `end`, with a saved frame pointer below its return address.
    #[inline(always)]
    pub fn leave_frame(&mut self, memory: &(impl Memory + ?Sized), end: u64) -> Option<()> {
        let [frame_pointer, instruction] = memory.read(end.wrapping_sub(16))?;
        self.caller = Position { instruction, stack_pointer: end, frame_pointer };
        Some(())
    }

    /// Finds the caller of a frame that ends at `end`, and has not saved the frame pointer.
    #[inline(always)]
    pub fn leave_frameless(&mut self, arch: Arch, memory: &impl Memory, end: u64) -> Option<()> {
        let last_word = end.wrapping_sub(8);
        let (instruction, stack_pointer) = match arch {
            Arch::X86_64 => (memory.read(last_word)?, end),
            Arch::Aarch64 => (Some(self.link_register).filter(|&it| it != 0)?, last_word),
        };
        self.caller = Position { instruction, stack_pointer, ..self.at };
        Some(())
    }

    /// Finds the caller of a function that has not touched the stack.
    #[inline(always)]
    pub fn leave_on_entry(&mut self, arch: Arch, memory: &impl Memory) -> Option<()> {
        self.leave_frameless(arch, memory, self.at.stack_pointer.wrapping_add(BYTES_ON_ENTRY))
    }
}
