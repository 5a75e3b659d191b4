//! What the walker knows about the frames and the registers of HotSpot on x86-64.

mod opcodes;

pub(super) use self::opcodes::{call_target, progress};
use super::frames::{InterpretedFrame, Progress, Stub};
use crate::runtime::frame::{BYTES_ON_ENTRY, Current};
use crate::{Arch, Memory, Registers};

/// Whether the thread is just making the frame's call, or has just returned from it.
#[inline(always)]
pub(super) fn is_at_call(
    frame: &InterpretedFrame,
    registers: &Registers,
    current: &Current,
    _is_in_interpreter: impl Fn(u64) -> bool,
) -> bool {
    let (saved, at) = (frame.stack_pointer_at_call, &current.at);
    // From JDK 22 it is in words from the frame pointer.
    let saved = if (saved as i64) < 0 { at.frame_pointer.wrapping_add(saved << 3) } else { saved };
    // For a call, the interpreter passes its stack pointer in the bytecode's register.
    saved == bytecode_register(registers) || saved == at.stack_pointer
}

/// Whether an interrupted frame has its caller's stack pointer, which is pushed before its `Method`.
#[inline(always)]
pub(super) fn has_callers_stack_pointer(_: &Current) -> bool {
    true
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
        current.leave_frameless(Arch::X86_64, memory, end)
    } else {
        current.leave_frame(memory, end)
    }
}

/// Finds the caller of a stub, which may have no frame, a linked one, or one of its recorded size.
/// The caller is the one whose call leads into its blob.
#[inline(always)]
pub(super) fn leave_stub(
    memory: &impl Memory,
    current: &mut Current,
    stub: &mut Stub,
) -> Option<()> {
    let is_called_from = |caller| call_target(memory, caller).is_some_and(|to| stub.contains(to));
    let frame_bytes = stub.frame_bytes;
    let sp = current.at.stack_pointer;
    let (sized, linked) = (sp.wrapping_add(frame_bytes), current.at.frame_pointer.wrapping_add(16));
    // The stub may have been reached by a jump or by a signal, or have changed the call.
    if frame_bytes != 0 && sized == linked {
        return current.leave_frame(memory, sized);
    }
    // The top comes first. Under a stub without a frame, the link is that of an outer call to it.
    current.leave_on_entry(Arch::X86_64, memory)?;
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
