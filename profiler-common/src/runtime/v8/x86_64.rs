//! What the walker knows about the instructions and the registers of V8 on x86-64.

use core::hint::black_box;

use super::transit::{LeafCode, Transit, in_popped_frame};
use crate::runtime::frame::Current;
use crate::{Arch, Memory, Registers};

/// Generated code starts at a multiple of this.
pub(super) const CODE_ALIGNMENT: u64 = 64;

/// `push %rbp; mov %rsp,%rbp; push %rsi`, with the function in `%rdi`.
const PROLOGUE: u64 = 0x56_e589_4855;
/// `push %rdi`, with which a function's own prologue goes on.
const PUSH_OF_FUNCTION: u8 = 0x57;
/// `pop %r15` or `pop %r11`. The built-in that makes the frames of baseline code first takes its own
/// return address off the stack.
const POPS_OF_RETURN_ADDRESS: [u16; 2] = [0x5f41, 0x5b41];
/// `mov %rbp,%rsp; pop %rbp`, which no C compiler encodes this way.
const EPILOGUE: u32 = 0x5de5_8b48;
/// `call *N(%r13)`, which is all that an exit of optimized code has.
const CALL_OF_DEOPTIMIZER: u64 = 0x55_ff41;
/// `mov (%r15,%r10,8),%rcx; call *%rcx`, by which the interpreter calls a bytecode's handler.
const CALL_OF_HANDLER: u64 = 0xd1ff_d70c_8b4b;
/// `mov -16(%rbp),%rbx` and `mov -32(%rbp),%r12`. Each starts a built-in, after padding, to which the
/// interpreted frames that a deoptimization has made return.
const RESUMPTIONS: [u32; 2] = [0xf05d_8b48, 0xe065_8b4c];
const PADDING: u64 = 0xcc;

/// The register in which the interpreter keeps the running function's bytecode.
#[inline(always)]
pub(super) fn bytecode_register(registers: &Registers) -> u64 {
    registers.r12()
}

/// Whether the interpreter is returned to between these two words of code.
#[inline(always)]
pub(super) fn returns_to_interpreter(before: u64, after: u64) -> bool {
    let resumes = before >> 56 == PADDING && RESUMPTIONS.contains(&(after as u32));
    resumes || before >> 16 == CALL_OF_HANDLER
}

/// Whether an exit of optimized code starts between these two words of code.
#[inline(always)]
pub(super) fn calls_deoptimizer(_before: u64, after: u64) -> bool {
    after & 0xff_ffff == CALL_OF_DEOPTIMIZER
}

/// Where a leaf that has no frame returns to.
#[inline(always)]
pub(super) fn frameless_caller(memory: &impl Memory, current: &Current) -> Option<u64> {
    memory.read(current.at.stack_pointer)
}

/// None unless the leaf is in a prologue or an epilogue.
#[inline(always)]
pub(super) fn transit(
    code: &mut LeafCode,
    registers: &Registers,
    memory: &impl Memory,
    current: &Current,
) -> Option<Transit> {
    let (at, called) = (&current.at, registers.0[Registers::first_argument_index(Arch::X86_64)]);
    let after_prologue = bytes_after_prologue(code, memory, at.instruction);
    let is_shared = black_box(&mut *code).is_in_shared_prologue != 0;
    let (function, frame_bytes) = match after_prologue {
        Some(..0) if is_shared => (called, 16),
        Some(..=0) => (called, 8),
        Some(1) => (called, 16),
        Some(2..6) => (called, 0),
        Some(_) if is_shared => (called, 0),
        _ => match bytes_after_epilogue(memory, at.instruction)? {
            -1 => (in_popped_frame(memory, at.stack_pointer)?, 0),
            _ => (in_popped_frame(memory, at.stack_pointer.wrapping_sub(8))?, 8),
        },
    };
    (function != 0).then_some(Transit { function, frame_bytes })
}

/// How far `at` is from the start of a prologue. None unless one is in the same block of code.
#[inline(always)]
fn bytes_after_prologue(code: &mut LeafCode, memory: &impl Memory, at: u64) -> Option<i64> {
    code.is_in_shared_prologue = 0;
    memory.read_into(at - at % CODE_ALIGNMENT, &mut code.block)?;
    let mut last_eight = 0;
    code.found_at = code.block.iter().position(|&byte| {
        last_eight = last_eight >> 8 | u64::from(byte) << 56;
        last_eight << 8 >> 24 == PROLOGUE
    })? as u64;
    let end = black_box(&mut *code).found_at;
    let is_shared = POPS_OF_RETURN_ADDRESS.contains(&(last_eight as u16));
    code.is_in_shared_prologue = is_shared.into();
    (is_shared || (last_eight >> 56) as u8 == PUSH_OF_FUNCTION)
        .then_some((at % CODE_ALIGNMENT + 5).wrapping_sub(end) as i64)
}

/// How far `at` is past an epilogue, up to the `ret` that follows a comparison of 4 bytes and a jump of 2.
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
