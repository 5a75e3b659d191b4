//! How a call leaves its return address on x86-64: it pushes it.

use super::frame::Current;
use crate::unwind::Position;
use crate::{Arch, Memory};

pub(super) const ARCH: Arch = Arch::X86_64;
/// The size of a frame at its function's first instruction.
pub(super) const BYTES_ON_ENTRY: u64 = 8;

impl Current {
    /// Finds the caller of a frame that ends at `end`, and has not saved the frame pointer.
    #[inline(always)]
    pub fn leave_frameless(&mut self, memory: &(impl Memory + ?Sized), end: u64) -> Option<()> {
        let instruction = memory.read(end.wrapping_sub(8))?;
        self.caller = Position { instruction, stack_pointer: end, ..self.at };
        Some(())
    }

    /// Finds the caller of a function that has not touched the stack.
    #[inline(always)]
    pub fn leave_on_entry(&mut self, memory: &(impl Memory + ?Sized)) -> Option<()> {
        self.leave_frameless(memory, self.at.stack_pointer.wrapping_add(BYTES_ON_ENTRY))
    }
}
