//! Follows arm64 code from one instruction.
//!
//! A function that returns without loading x30 still has its caller there. Any other has saved x30,
//! and is linked only if its prologue has also saved x29 and pointed it at the pair.

use foldhash::HashSet;
use profiler_common::Arch;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand};

use crate::address::{ElfAddress, StackEntry};
use crate::binary::unwind::rule::{Cfa, FrameRule, Slot};

/// How much code is looked at on each side of the instruction.
pub const REACH_BYTES: u64 = 16 << 10;

/// `code` begins at `start`.
pub fn rule_at(code: &[u8], start: ElfAddress, entry: StackEntry<ElfAddress>) -> FrameRule {
    let decoder = InstDecoder::default();
    let step_at = |index: usize| {
        let word = code.get(index.checked_mul(4)?..)?.first_chunk::<4>()?;
        Some(decoder.decode(&mut U8Reader::new(word)).map_or(Step::Other, |it| Step::of(&it)))
    };
    let index = (entry.address().bytes_after(start) / 4) as usize;
    let in_x30 = match entry {
        StackEntry::InstructionPointer(_) => has_caller_in_x30(index, step_at),
        StackEntry::ReturnAddress(_) => Some(false),
    };
    let (frame_pointer, return_address) = match in_x30 {
        Some(true) => (Slot::Unchanged, Slot::Unchanged),
        Some(false) if is_linked((0..index).rev().map_while(step_at)) => {
            (Slot::AtCfa(-16), Slot::AtCfa(-8))
        }
        _ => (Slot::Elsewhere, Slot::Elsewhere),
    };
    FrameRule::new(Arch::Aarch64, Cfa::Expression, frame_pointer, return_address)
}

/// Whether some path returns, or saves x30, before anything changes that register. None if no path tells.
fn has_caller_in_x30(index: usize, step_at: impl Fn(usize) -> Option<Step>) -> Option<bool> {
    let (mut ahead, mut seen, mut answer) = (vec![index], HashSet::default(), None);
    while let Some(index) = ahead.pop() {
        let by = |bytes: i64| index.wrapping_add_signed(bytes as isize / 4);
        match step_at(index).filter(|_| seen.insert(index)) {
            Some(Step::Returns | Step::SavesX30 { .. }) => return Some(true),
            Some(Step::ChangesX30) => answer = Some(false),
            Some(Step::Jumps(bytes)) => ahead.push(by(bytes)),
            Some(Step::MayJump(bytes)) => ahead.extend([by(bytes), index + 1]),
            Some(Step::Other) => ahead.push(index + 1),
            Some(Step::Links | Step::Leaves) | None => {}
        }
    }
    answer
}

/// `behind` is the code before the instruction, nearest first.
fn is_linked(behind: impl Iterator<Item = Step>) -> bool {
    let mut prologue = behind.filter(|step| matches!(step, Step::Links | Step::SavesX30 { .. }));
    prologue.next() == Some(Step::Links)
        && prologue.next() == Some(Step::SavesX30 { with_x29: true })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    SavesX30 {
        with_x29: bool,
    },
    /// Points x29 at the stack.
    Links,
    Returns,
    /// Jumps by this many bytes.
    Jumps(i64),
    MayJump(i64),
    ChangesX30,
    /// Traps, or goes where a register says.
    Leaves,
    Other,
}

impl Step {
    fn of(instruction: &Instruction) -> Self {
        use Opcode::*;
        use Operand::{PCOffset, Register as X, RegisterOrSP as XSp};

        match (instruction.opcode, instruction.operands) {
            (STP, [X(_, 29), X(_, 30), ..]) => Self::SavesX30 { with_x29: true },
            (STP | STR, [X(_, 30), ..] | [_, X(_, 30), ..]) => Self::SavesX30 { with_x29: false },
            (ADD | SUB, [XSp(_, 29), XSp(_, 31), ..]) => Self::Links,
            (RET | RETAA | RETAB, _) => Self::Returns,
            (B, [PCOffset(by), ..]) => Self::Jumps(by),
            (Bcc(_), [PCOffset(by), ..])
            | (CBZ | CBNZ, [_, PCOffset(by), ..])
            | (TBZ | TBNZ, [_, _, PCOffset(by), _]) => Self::MayJump(by),
            (BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ, _)
            | (_, [X(_, 30) | XSp(_, 30), ..] | [_, X(_, 30), ..]) => Self::ChangesX30,
            (BR | BRAA | BRAAZ | BRAB | BRABZ | BRK | UDF, _) => Self::Leaves,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::unwind::rule::Link;

    const SAVE_PAIR: u32 = 0xa9bf_7bfd;
    const SAVE_X30: u32 = 0xf81f_0ffe;
    const LINK: u32 = 0x9100_03fd;
    const CALL: u32 = 0xd63f_0000;
    const LOAD_PAIR: u32 = 0xa8c1_7bfd;
    const LOAD_X30: u32 = 0xf841_07fe;
    const RET: u32 = 0xd65f_03c0;
    /// `cbz x0, .+8` and `b .-4`.
    const LOOP: [u32; 2] = [0xb400_0040, 0x17ff_ffff];

    fn link(
        entry: fn(ElfAddress) -> StackEntry<ElfAddress>,
        before: &[u32],
        after: &[u32],
    ) -> Link {
        let (code, at) = ([before, after].concat(), ElfAddress(4 * before.len() as u64));
        rule_at(bytemuck::cast_slice(&code), ElfAddress(0), entry(at)).link
    }

    #[test]
    fn a_leaf_has_its_caller_in_x30_until_it_saves_it() {
        let leaf = |before, after| link(StackEntry::InstructionPointer, before, after);
        let neighbour = &[SAVE_PAIR, LINK, LOAD_PAIR, RET][..];
        assert_eq!(leaf(neighbour, &[LOOP[0], LOOP[1], RET]), Link::Untouched);
        assert_eq!(leaf(neighbour, neighbour), Link::Untouched);
        assert_eq!(leaf(&[SAVE_PAIR], &[LINK, LOAD_PAIR, RET]), Link::Clobbered);
        assert_eq!(leaf(&[SAVE_PAIR, LINK], &[LOAD_PAIR, RET]), Link::Linked);
    }

    #[test]
    fn a_caller_is_linked_only_by_its_own_prologue() {
        let caller = |before| link(StackEntry::ReturnAddress, before, &[LOAD_X30, RET]);
        assert_eq!(caller(&[SAVE_PAIR, LINK, CALL]), Link::Linked);
        assert_eq!(caller(&[SAVE_PAIR, LINK, RET, SAVE_PAIR, CALL]), Link::Clobbered);
        assert_eq!(caller(&[SAVE_PAIR, LINK, RET, SAVE_X30, CALL]), Link::Clobbered);
    }
}
