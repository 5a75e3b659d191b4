//! One frame of a runtime's walk, and what is found out about it.

use bytemuck::{Pod, Zeroable};

use super::hotspot::FrameSize;
use crate::Memory;
use crate::unwind::{Cursor, Position};

/// One entry of the user stack, as it follows a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Frame {
    /// The address, tagged as by the [`Cursor`].
    pub entry: u64,
    /// [`CodeObject::key`](crate::CodeObject::key), or zero if it runs no function of the runtime.
    pub function: u64,
    /// How the agent finds the inlined calls and the lines. Each runtime has its own `Detail`.
    pub detail: u64,
}

/// The functions that the agent has been sent, which need not be read again.
pub trait SentFunctions {
    /// The key of the function that has this identity, which no other of its JVM or isolate ever has.
    fn key_of(&self, identity: u64) -> Option<u64>;

    /// The size that the agent has found a JVM's frame to have at that instruction, if it is unusual.
    fn frame_bytes(&self, _instruction: FrameSize) -> Option<u64> {
        None
    }
}

/// None at all.
impl SentFunctions for () {
    fn key_of(&self, _: u64) -> Option<u64> {
        None
    }
}

/// The frame that is being examined.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Current {
    pub frame: Frame,
    /// That of its function, or zero if it has none.
    pub identity: u64,
    pub at: Position,
    pub is_interrupted: u64,
    /// Non-zero if the return address looks the same in every compilation, as a deoptimized frame's does.
    pub is_deoptimized: u64,
    /// One of the constants of [`Next`].
    pub next: u64,
    pub caller: Position,
}

/// How the walk goes on.
pub(super) struct Next;

impl Next {
    /// As in any native frame.
    pub const NATIVE: u64 = 0;
    /// With the caller that the runtime's records give.
    pub const FOUND: u64 = 1;
    /// With a caller that is right if this native function has not touched the stack.
    pub const ON_ENTRY: u64 = 2;
    /// It ends with this frame.
    pub const UNKNOWN: u64 = 3;
    /// It ends before this frame, which the last step should not have led to.
    pub const INVALID: u64 = 4;
}

impl Current {
    #[inline(always)]
    pub fn begin(&mut self, entry: u64, cursor: &Cursor) {
        self.frame = Frame { entry, function: 0, detail: 0 };
        (self.at, self.is_interrupted) = (cursor.position(), cursor.is_interrupted().into());
        (self.identity, self.is_deoptimized, self.next) = (0, 0, Next::NATIVE);
    }

    /// Finds the caller of a frame that ends at `end`, with a saved frame pointer below its return address.
    #[inline(always)]
    pub fn leave_frame(&mut self, memory: &(impl Memory + ?Sized), end: u64) -> Option<()> {
        let [frame_pointer, instruction] = memory.read(end.wrapping_sub(16))?;
        self.caller = Position { instruction, stack_pointer: end, frame_pointer };
        Some(())
    }

    /// The same for a frame that has not saved the frame pointer.
    #[inline(always)]
    pub fn leave_frameless(&mut self, memory: &(impl Memory + ?Sized), end: u64) -> Option<()> {
        let instruction = memory.read(end.wrapping_sub(8))?;
        self.caller = Position { instruction, stack_pointer: end, ..self.at };
        Some(())
    }
}
