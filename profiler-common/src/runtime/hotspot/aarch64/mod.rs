//! What the walker knows about the frames and the registers of HotSpot on arm64.

mod opcodes;

use core::hint::black_box;

pub(super) use self::opcodes::{call_target, progress};
use super::frames::{InterpretedFrame, Progress, Stub};
use crate::aarch64::{Flow, Instruction};
use crate::runtime::frame::{BYTES_ON_ENTRY, Current};
use crate::{Arch, Memory, Registers};

/// The part of an interpreted frame that is made at once, below its frame pointer.
const FIXED_FRAME_BYTES: u64 = 80;
/// How much of a stub without a frame is followed.
const MAX_STUB_INSTRUCTIONS: u32 = 512;

/// Whether the thread is just making the frame's call, or has just returned from it.
#[inline(always)]
pub(super) fn is_at_call(
    frame: &InterpretedFrame,
    _: &Registers,
    current: &Current,
    is_in_interpreter: impl Fn(u64) -> bool,
) -> bool {
    frame.stack_pointer_at_call != 0 && is_in_interpreter(current.link_register)
}

/// Whether an interrupted frame has its caller's stack pointer, which is stored after the frame is
/// linked and before it grows.
#[inline(always)]
pub(super) fn has_callers_stack_pointer(Current { at, .. }: &Current) -> bool {
    at.frame_pointer.wrapping_sub(at.stack_pointer) > FIXED_FRAME_BYTES
}

/// The register in which the interpreter keeps its place in the bytecode.
#[inline(always)]
pub(super) fn bytecode_register(registers: &Registers) -> u64 {
    registers.x(22)
}

/// The size that a compiled frame has by now, if its whole size is `whole_bytes`.
#[inline(always)]
pub(super) fn built_bytes(progress: Progress, whole_bytes: u64) -> u64 {
    match progress {
        Progress::NoFrame => BYTES_ON_ENTRY,
        Progress::Pushed => 16,
        Progress::Unsaved => whole_bytes + BYTES_ON_ENTRY,
        Progress::Whole => whole_bytes,
    }
}

/// Finds the caller of a compiled frame that is taken to have this size.
#[inline(always)]
pub(super) fn leave_compiled(
    memory: &impl Memory,
    current: &mut Current,
    _: Progress,
    bytes: u64,
) -> Option<()> {
    let end = current.at.stack_pointer.wrapping_add(bytes);
    match bytes % 16 {
        0 => current.leave_frame(memory, end),
        _ => current.leave_frameless(Arch::Aarch64, memory, end),
    }
}

/// Finds the caller of a stub, which may have no frame, a linked one, or one of its recorded size.
#[inline(always)]
pub(super) fn leave_stub(
    memory: &impl Memory,
    current: &mut Current,
    stub: &mut Stub,
) -> Option<()> {
    let sp = current.at.stack_pointer;
    if current.is_interrupted != 0
        && (follow_to_return(memory, current, stub).is_some()
            || follow_from_entry(memory, current, stub).is_some())
    {
        let end = sp.wrapping_add(black_box(&mut *stub).pushed).wrapping_add(BYTES_ON_ENTRY);
        return current.leave_frameless(Arch::Aarch64, memory, end);
    }
    let stub = black_box(stub);
    let (sized, linked) =
        (sp.wrapping_add(stub.frame_bytes), current.at.frame_pointer.wrapping_add(16));
    // The stub may have been reached by a jump or by a signal, or have changed the call.
    if stub.frame_bytes != 0 && sized == linked {
        return current.leave_frame(memory, sized);
    }
    // Under a stub without a frame, the link may be that of an outer call into the same blob.
    let entry = (linked > sp).then(|| entry_of_frame(memory, current, stub, linked)).flatten();
    if entry.is_some_and(|entry| memory.read(entry) == Some(Instruction::PUSH_RECORD)) {
        return Some(());
    }
    // At a call a frame has its recorded size. Anywhere else it may be half built.
    (stub.frame_bytes != 0 && current.is_interrupted == 0).then_some(())?;
    entry_of_frame(memory, current, stub, sized).map(drop)
}

/// Takes the frame to end at `end`. None unless its caller's call leads into the stub's blob.
#[inline(always)]
fn entry_of_frame(
    memory: &impl Memory,
    current: &mut Current,
    stub: &Stub,
    end: u64,
) -> Option<u64> {
    current.leave_frame(memory, end)?;
    call_target(memory, current.caller.instruction).filter(|&to| stub.contains(to))
}

/// Fills in [`Stub::pushed`], if the stub can get to a `ret` without touching x29 or x30.
#[inline(always)]
fn follow_to_return<M: Memory>(memory: &M, current: &Current, stub: &mut Stub) -> Option<()> {
    (stub.next, stub.pushed) = (current.at.instruction, 0);
    let code = &mut *stub;
    M::repeat(MAX_STUB_INSTRUCTIONS, move || {
        let it: Instruction = memory.read(code.next)?;
        let distance = match it.flow() {
            Flow::Jump(distance) => distance.cast_unsigned(),
            Flow::Branch(_) => Instruction::BYTES,
            Flow::Next if !it.may_change_record() => Instruction::BYTES,
            _ => return None,
        };
        code.pushed = code.pushed.wrapping_add_signed(it.bytes_popped()?);
        code.next = code.next.wrapping_add(distance);
        Some(())
    });
    (memory.read(black_box(stub).next) == Some(Instruction::RETURN)).then_some(())
}

/// Fills in [`Stub::pushed`], if x30 has called the stub and that has made no frame since.
///
/// x30 alone does not tell, as it stays the same when a frame is made, and after a call has returned.
#[inline(always)]
fn follow_from_entry<M: Memory>(memory: &M, current: &Current, stub: &mut Stub) -> Option<()> {
    let (at, caller) = (&current.at.instruction, current.link_register);
    stub.next = call_target(memory, caller).filter(|&to| stub.contains(to))?;
    stub.pushed = 0;
    let has_returned = stub.next < caller && caller <= *at;
    (!has_returned && stub.next <= *at).then_some(())?;
    let code = &mut *stub;
    M::repeat(MAX_STUB_INSTRUCTIONS, move || {
        let it: Instruction = memory.read(Some(code.next).filter(|next| next != at)?)?;
        let popped = it.bytes_popped().filter(|_| it != Instruction::LINK)?;
        // What follows a pop or an exit may be reached by a jump, from where the stack is deeper.
        let exits = matches!(it.flow(), Flow::Jump(_) | Flow::ComputedJump | Flow::Return);
        (popped <= 0 && (code.pushed == 0 || !exits)).then_some(())?;
        code.pushed = code.pushed.wrapping_sub(popped.cast_unsigned());
        code.next = code.next.wrapping_add(Instruction::BYTES);
        Some(())
    });
    (black_box(stub).next == *at).then_some(())
}
