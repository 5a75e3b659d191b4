//! What the walker knows about the instructions and the registers of V8 on arm64.

use core::hint::black_box;

use super::transit::{LeafCode, Transit, in_popped_frame};
use crate::aarch64::Instruction;
use crate::runtime::frame::{BYTES_ON_ENTRY, Current};
use crate::{Memory, Registers};

/// Generated code starts at a multiple of this.
pub(super) const CODE_ALIGNMENT: u64 = 32;

/// The leaf's place among the instructions of a [`LeafCode`].
const AT: usize = 8;
/// The [`Transit::frame_bytes`] of an instruction that the native walker recognizes by itself.
const BY_OPCODE: u64 = 0;
/// The register that has the called function.
const FUNCTION: u64 = 1;
/// `stp xzr, x0, [sp, #-32]!` and `stp x1, x27, [sp, #-16]!`, by which a function's prologue goes on.
const PUSHES_OF_FUNCTION: [Instruction; 2] = [Instruction(0xa9be_03ff), Instruction(0xa9bf_6fe1)];
/// `stp x29, x30, [sp, #16]; add x29, sp, #16`, by which a frame with a marker is linked.
const MARKED_LINK: [Instruction; 2] = [Instruction(0xa901_7bfd), Instruction(0x9100_43fd)];
/// `ldr x2, [x21, x1]; blr x2`, by which the interpreter calls a bytecode's handler.
const CALL_OF_HANDLER: u64 = 0xd63f_0040_f861_6aa2;
/// `ldur x20, [x29, #-32]`, which follows that call.
const LOAD_OF_BYTECODE: u32 = 0xf85e_03b4;
/// `ldur x1, [x29, #-16]` and the load above. Each starts a built-in, after padding, to which the
/// interpreted frames that a deoptimization has made return.
const RESUMPTIONS: [u32; 2] = [0xf85f_03a1, LOAD_OF_BYTECODE];
const PADDING: u64 = 0xcccc_cccc;

/// The register in which the interpreter keeps the running function's bytecode.
#[inline(always)]
pub(super) fn bytecode_register(registers: &Registers) -> u64 {
    registers.x(20)
}

/// Whether the interpreter is returned to between these two words of code.
#[inline(always)]
pub(super) fn returns_to_interpreter(before: u64, after: u64) -> bool {
    let resumes = before >> 32 == PADDING && RESUMPTIONS.contains(&(after as u32));
    // A handler that is entered after a deoptimization returns behind `blr x17`.
    let is_reentered = before == 0xd63f_0220_aa02_03f1;
    resumes || is_reentered || before == CALL_OF_HANDLER
}

/// Whether an exit of optimized code starts between these two words of code. The exits are a row
/// of `bl`, which each lead back to a `br x16` before the first.
#[inline(always)]
pub(super) fn calls_deoptimizer(before: u64, after: u64) -> bool {
    let calls_back = |it: Instruction| it.is(0x97ff_0000, 0xffff_0000);
    let last = Instruction((before >> 32) as u32);
    calls_back(Instruction(after as u32)) && (calls_back(last) || last.0 == 0xd61f_0200)
}

/// Where a leaf that has no frame returns to.
#[inline(always)]
pub(super) fn frameless_caller(_: &impl Memory, current: &Current) -> Option<u64> {
    Some(current.link_register)
}

/// None unless the leaf is in a prologue or an epilogue.
#[inline(always)]
pub(super) fn transit(
    code: &mut LeafCode,
    registers: &Registers,
    memory: &impl Memory,
    current: &Current,
) -> Option<Transit> {
    let (at, called) = (&current.at, registers.x(FUNCTION));
    code.is_in_shared_prologue = 0;
    let start = at.instruction.wrapping_sub(AT as u64 * Instruction::BYTES);
    memory.read_into(start, &mut code.block)?;
    in_prologue(code, called).or_else(|| in_marked_prologue(code)).or_else(|| {
        match instruction(code, AT) != Instruction::POP_RECORD && is_filling_frame(memory, current)
        {
            true => {
                code.is_in_shared_prologue = 1;
                Some(Transit { function: called, frame_bytes: 0 })
            }
            false => in_epilogue(code, registers, memory, at.stack_pointer),
        }
    })
}

#[inline(always)]
fn instruction(code: &LeafCode, index: usize) -> Instruction {
    let words: &[[u8; 4]; 16] = bytemuck::cast_ref(&code.block);
    Instruction(u32::from_le_bytes(words[index % 16]))
}

/// Baseline code links its frame, loads its bytecode, and then calls a built-in to fill the frame.
#[inline(always)]
fn is_filling_frame(memory: &impl Memory, current: &Current) -> bool {
    let is_empty = current.at.stack_pointer == current.at.frame_pointer;
    let before = is_empty.then(|| memory.read(current.link_register.wrapping_sub(12)));
    let before: Option<[Instruction; 2]> = before.flatten();
    before.is_some_and(|[far, near]| loads_bytecode(far) || loads_bytecode(near))
}

/// `ldr x20, literal`
#[inline(always)]
fn loads_bytecode(it: Instruction) -> bool {
    it.is(0x5800_0014, 0xff00_001f)
}

/// Up to V8 12, five instructions that check for a deoptimization come first.
#[inline(always)]
fn in_prologue(code: &mut LeafCode, called: u64) -> Option<Transit> {
    let links_at = |&index: &usize| instruction(code, index) == Instruction::PUSH_RECORD;
    code.found_at = (AT - 5..=AT + 5).find(links_at)? as u64;
    let start = black_box(&mut *code).found_at as usize;
    let [second, third, fourth] = [1, 2, 3].map(|index| instruction(code, start + index));
    (second == Instruction::LINK).then_some(())?;
    // WebAssembly goes on with `movz x16, marker`.
    let (function, length) = match third {
        _ if PUSHES_OF_FUNCTION.contains(&third) => (called, 4),
        _ if start < AT + 5 && loads_bytecode(fourth) => (called, 6),
        _ if third.is(0xd280_0010, 0xffe0_001f) => (0, 2),
        _ => return None,
    };
    // The end of another function may be that close too.
    let has_check = instruction(code, start.wrapping_sub(1)).0 == 0xd61f_0220;
    let frame_bytes = match AT as i64 - start as i64 {
        ..0 if has_check && function != 0 => BYTES_ON_ENTRY,
        0 => BY_OPCODE,
        1 => 16 + BYTES_ON_ENTRY,
        done if (2..length).contains(&done) => 0,
        _ => return None,
    };
    Some(Transit { function, frame_bytes })
}

/// `stp xzr, marker, [sp, #-32]!` and [`MARKED_LINK`] start a regular expression.
#[inline(always)]
fn in_marked_prologue(code: &mut LeafCode) -> Option<Transit> {
    let links_at = |&index: &usize| instruction(code, index) == MARKED_LINK[1];
    code.found_at = (AT..=AT + 2).find(links_at)? as u64;
    let end = black_box(&mut *code).found_at as usize;
    let is_marked = instruction(code, end.wrapping_sub(1)) == MARKED_LINK[0]
        && instruction(code, end.wrapping_sub(2)).is(0xa9be_03ff, 0xffff_83ff);
    let frame_bytes = if end < AT + 2 { 32 + BYTES_ON_ENTRY } else { BYTES_ON_ENTRY };
    is_marked.then_some(Transit { function: 0, frame_bytes })
}

/// After its frame, a function drops its arguments by the instruction before `ret`.
#[inline(always)]
fn in_epilogue(
    code: &mut LeafCode,
    registers: &Registers,
    memory: &impl Memory,
    stack_pointer: u64,
) -> Option<Transit> {
    // A built-in goes on after a frame that only some of its paths have made.
    let leaves_at = |&index: &usize| instruction(code, index).0 >> 24 == 0xd6;
    code.found_at = (AT..=AT + 7).find(leaves_at)? as u64;
    let exit = black_box(&mut *code).found_at as usize;
    (instruction(code, exit) == Instruction::RETURN).then_some(())?;
    (instruction(code, exit.wrapping_sub(1)).bytes_popped() != Some(0)).then_some(())?;
    let ends_at = |&index: &usize| {
        let it = instruction(code, index);
        it == Instruction::POP_RECORD || (index < AT && it.0 >> 24 == 0xd6)
    };
    code.found_at = (1..=AT).rev().find(ends_at)? as u64;
    let end = black_box(&mut *code).found_at as usize;
    (instruction(code, end) == Instruction::POP_RECORD).then_some(())?;
    (instruction(code, end.wrapping_sub(1)) == Instruction::UNLINK).then_some(())?;
    if end == AT {
        return Some(Transit { function: in_popped_frame(memory, stack_pointer)?, frame_bytes: 0 });
    }
    let last = instruction(code, AT - 1);
    let dropped = match last.is(0x8b20_6fff, 0xffe0_ffff) {
        // `add sp, sp, xN, lsl #3`
        true => registers.x(last.field(16, 5)) << 3,
        false if end == AT - 1 => 0,
        false => last.bytes_popped()?.cast_unsigned(),
    };
    let function = in_popped_frame(memory, stack_pointer.wrapping_sub(dropped).wrapping_sub(16))?;
    Some(Transit { function, frame_bytes: if exit == AT { BY_OPCODE } else { BYTES_ON_ENTRY } })
}
