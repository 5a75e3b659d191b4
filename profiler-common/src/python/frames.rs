//! Follows a thread's frames from the innermost one.

use bytemuck::{Pod, Zeroable};

use super::Layout;
use crate::interpreted::Frame;
use crate::{CodeObject, Memory};

/// From 3.12 an evaluation begins by pushing a frame with this owner or a higher one, on its C stack.
pub(super) const FIRST_SHIM_OWNER: u8 = 3;
/// `FRAME_OWNED_BY_GENERATOR`
const GENERATOR_OWNER: u8 = 1;
/// How far before its frame a generator has `gi_exc_state.previous_item`, which is null unless it runs.
const OUTER_EXCEPTION_STATE: u64 = 24;
/// No frame has this address.
pub(super) const ANY_FRAME: u64 = 1;
/// From 3.14 the low bits of a reference say how it is counted.
pub const REFERENCE_TAG: u64 = 3;

/// A position among the frames.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FrameWalk {
    next: u64,
    /// See [`Walked`](crate::interpreted::Walked). Zero until it is known.
    pub innermost_evaluation: u64,
    /// The last frame's code object. Recursion is common, and no code object is freed while it has a frame.
    last_code: u64,
    /// Which copy of that code's bytecode the last frame ran.
    last_bytecode: Bytecode,
    /// Frames that are known to exist, less those that have been walked.
    owed: i64,
    /// Non-zero if the last frame ran code, and so its evaluation's entry is yet to come.
    lacks_entry: u64,
    /// The frame that the next entry must lead to, or [`ANY_FRAME`].
    entry_caller: u64,
}

impl FrameWalk {
    #[inline(always)]
    pub(super) fn from_innermost(
        frame: u64,
        c_frame: u64,
        least_depth: i64,
        entry_caller: u64,
    ) -> Self {
        Self {
            next: frame,
            innermost_evaluation: c_frame,
            owed: least_depth,
            entry_caller,
            ..Self::zeroed()
        }
    }

    /// The frame that is next.
    #[inline(always)]
    pub(super) fn frame(&self) -> u64 {
        self.next
    }

    /// Whether the walk has come to the end, and missed no frame.
    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        self.is_over() && self.owed <= 0
    }

    /// Whether there is no frame left.
    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.next == 0
    }

    /// The next frame. `code` then describes what it runs, and must be the same for all steps.
    #[inline(always)]
    pub fn step(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        code: &mut CodeObject,
        with_lines: bool,
    ) -> Option<Frame> {
        let address = self.next;
        let caller = memory.field(address, layout.previous_frame)?;
        // A greenlet's frames end at their entry, without the thread's base frame.
        if caller == 0 && layout.has_base_frame != 0 && self.lacks_entry == 0 {
            self.next = 0;
            return None;
        }
        let mut frame = Frame { code: 0, instruction: 0, is_entry: 1, kind: Frame::EVALUATED };
        let owner: u8 = memory.field(address, layout.frame_owner)?;
        if owner < FIRST_SHIM_OWNER {
            let object = memory.field::<u64>(address, layout.frame_code)? & !REFERENCE_TAG;
            if object != self.last_code || object == 0 {
                code.describe(layout, memory, object, with_lines)?;
                (self.last_code, self.last_bytecode.address) = (object, 0);
            }
            frame.code = code.key;
            self.owed = self.owed.wrapping_sub(1);
            frame.is_entry = match layout.frame_is_entry {
                0 => 0,
                offset => memory.field::<u8>(address, offset)?.into(),
            };
            if owner == GENERATOR_OWNER
                && memory.read::<u64>(address.wrapping_sub(OUTER_EXCEPTION_STATE))? == 0
            {
                (frame.is_entry, frame.kind) = (0, Frame::DELEGATING);
            }
            if with_lines {
                let position = Position::in_code(layout, memory, address, object)?;
                frame.instruction = self.last_bytecode.instruction(layout, memory, position)?;
            }
        } else if self.innermost_evaluation == 0 {
            self.innermost_evaluation = address;
        }
        (self.next, self.lacks_entry) = (caller, frame.code);
        if frame.is_entry != 0 {
            let expected = core::mem::replace(&mut self.entry_caller, ANY_FRAME);
            if expected != ANY_FRAME && expected != caller {
                (self.next, self.owed) = (0, 1);
            }
        }
        Some(frame)
    }
}

/// Where a frame is in its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// The address of the code object.
    pub code: u64,
    instruction: u64,
    /// Which copy of the bytecode `instruction` points into.
    copy: u32,
}

impl Position {
    /// Reads the position from the frame at that address.
    pub fn of(layout: &Layout, memory: &(impl Memory + ?Sized), frame: u64) -> Option<Self> {
        let code = memory.field::<u64>(frame, layout.frame_code)? & !REFERENCE_TAG;
        Self::in_code(layout, memory, frame, code)
    }

    /// The frame of a coroutine that is suspended here. `code` then describes what it runs.
    pub fn suspended_frame(
        self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        code: &mut CodeObject,
        with_lines: bool,
    ) -> Option<Frame> {
        code.describe(layout, memory, self.code, with_lines)?;
        let instruction =
            if with_lines { Bytecode::zeroed().instruction(layout, memory, self)? } else { 0 };
        Some(Frame { code: code.key, instruction, ..Frame::zeroed() })
    }

    #[inline(always)]
    fn in_code(
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        frame: u64,
        code: u64,
    ) -> Option<Self> {
        let copy = match layout.frame_bytecode_index {
            0 => 0,
            offset => memory.field(frame, offset)?,
        };
        Some(Self { code, instruction: memory.field(frame, layout.frame_instruction)?, copy })
    }
}

/// In a free-threaded build, each thread specializes its own copy of a code object's bytecode.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Bytecode {
    index: u64,
    /// Where that copy starts. Zero until that is known.
    address: u64,
}

impl Bytecode {
    #[inline(always)]
    fn instruction(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        Position { code, instruction, copy }: Position,
    ) -> Option<u32> {
        if layout.frame_bytecode_index == 0 {
            self.address = code.wrapping_add(layout.code_bytecode.into());
        } else {
            let index = u64::from(copy);
            if self.address == 0 || self.index != index {
                // The copies are listed after their count.
                let copies: u64 = memory.field(code, layout.code_bytecode)?;
                *self = Self { index, address: memory.read(copies.wrapping_add(8 + 8 * index))? };
            }
        }
        // A frame that has not begun points before its bytecode.
        Some(instruction.saturating_sub(self.address) as u32)
    }
}
