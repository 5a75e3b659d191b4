//! What the walker knows about the frames and the registers of HotSpot on x86-64.
//!
//! ```text
//!         compiled                          interpreted
//!         | return address         |        | return address         |
//!         | caller's frame pointer |  fp -> | caller's frame pointer |
//!         | ...                    |        | caller's stack pointer |
//!   sp -> | ...                    |        | stack pointer at a call|
//!                                           | Method                 |
//! ```

mod opcodes;

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

pub(super) use self::opcodes::{CodeWindow, Progress, call_target};
use crate::runtime::frame::Current;
use crate::runtime::isa::BYTES_ON_ENTRY;
use crate::unwind::Position;
use crate::{Memory, Registers};

/// The words that an interpreted frame has right below its frame pointer.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct InterpretedFrame {
    /// The place in the bytecode, as it was saved before the last call.
    pub saved_place: u64,
    pub locals: u64,
    _caches: [u64; 3],
    pub method: u64,
    stack_pointer_at_call: u64,
    pub callers_stack_pointer: u64,
}

impl InterpretedFrame {
    /// None unless the frame at `at` has been built as far as its `Method`.
    #[inline(always)]
    pub fn read(&mut self, memory: &impl Memory, at: &Position) -> Option<()> {
        let start = at.frame_pointer.wrapping_sub(size_of::<Self>() as u64);
        memory.read_into(start, bytemuck::bytes_of_mut(self))?;
        (at.stack_pointer <= at.frame_pointer.wrapping_sub(24)).then_some(())
    }

    /// Whether the thread is just making this frame's call, or has just returned from it.
    #[inline(always)]
    pub fn is_at_call(&self, registers: &Registers, at: &Position) -> bool {
        let saved = self.stack_pointer_at_call;
        // From JDK 22 it is in words from the frame pointer.
        let saved =
            if (saved as i64) < 0 { at.frame_pointer.wrapping_add(saved << 3) } else { saved };
        // For a call, the interpreter passes its stack pointer in the bytecode's register.
        saved == bytecode_register(registers) || saved == at.stack_pointer
    }
}

/// The register in which the interpreter keeps its place in the bytecode.
#[inline(always)]
pub(super) fn bytecode_register(registers: &Registers) -> u64 {
    registers.r13()
}

/// The size that a compiled frame has by now, if its whole size is `whole_bytes`.
#[inline(always)]
pub(super) fn built_bytes(progress: Progress, whole_bytes: u64) -> u64 {
    match progress {
        Progress::NoFrame => BYTES_ON_ENTRY,
        Progress::Pushed => 16,
        Progress::Unsaved | Progress::Whole => whole_bytes,
    }
}

/// Finds the caller of a compiled frame that is taken to have this size.
#[inline(always)]
pub(super) fn leave_compiled(
    memory: &impl Memory,
    current: &mut Current,
    progress: Progress,
    bytes: u64,
) -> Option<()> {
    let end = current.at.stack_pointer.wrapping_add(bytes);
    if bytes == BYTES_ON_ENTRY || progress == Progress::Unsaved {
        current.leave_frameless(memory, end)
    } else {
        current.leave_frame(memory, end)
    }
}

/// Finds the caller of a stub, which may have no frame, a linked one, or one of its recorded size.
/// The caller is the one whose call leads into `blob`.
#[inline(always)]
pub(super) fn leave_stub(
    memory: &impl Memory,
    current: &mut Current,
    blob: Range<u64>,
    frame_bytes: u64,
) -> Option<()> {
    let is_called_from = |caller| call_target(memory, caller).is_some_and(|to| blob.contains(&to));
    let sp = current.at.stack_pointer;
    let (sized, linked) = (sp.wrapping_add(frame_bytes), current.at.frame_pointer.wrapping_add(16));
    // The stub may have been reached by a jump or by a signal, or have changed the call.
    if frame_bytes != 0 && sized == linked {
        return current.leave_frame(memory, sized);
    }
    // The top comes first. Under a stub without a frame, the link is that of an outer call to it.
    current.leave_on_entry(memory)?;
    if current.is_interrupted != 0 && is_called_from(current.caller.instruction) {
        return Some(());
    }
    // The room that a linked stub has made may hold old return addresses.
    if linked > sp
        && current.leave_frame(memory, linked).is_some()
        && is_called_from(current.caller.instruction)
    {
        return Some(());
    }
    current.leave_frame(memory, if frame_bytes == 0 { sp.wrapping_add(16) } else { sized })?;
    is_called_from(current.caller.instruction).then_some(())
}
